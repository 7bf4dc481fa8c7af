// Writes kernels for the sylvite program: Halide's own syntax, less what Halide's printer loses. Every load and call
// has its type, floats are given by their bits, scopes have braces, and a header fixes the order of the arguments.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <locale>
#include <set>
#include <sstream>
#include <string>
#include <vector>

namespace sylvite::detail {

namespace hl = Halide::Internal;

// Up to Halide 21 a loop holds its extent; later it computes it. The int overload is preferred where it compiles.
template <typename Loop>
auto extent_of(const Loop *loop, int) -> decltype(loop->extent()) {
    return hl::simplify(loop->extent());
}
template <typename Loop>
Halide::Expr extent_of(const Loop *loop, long) {
    return loop->extent;
}

// A name in backquotes if it is not plain. Odd bytes become %XX, which keeps distinct names distinct.
inline std::string spelled(const std::string &name, bool always_quoted = false) {
    std::string text;
    bool plain = !always_quoted && !name.empty() && !(name[0] >= '0' && name[0] <= '9');
    for (unsigned char c : name) {
        bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
        plain &= is_letter || (c >= '0' && c <= '9') || c == '_' || c == '.' || c == '$';
        if (c < ' ' || c > '~' || c == '`' || c == '%') {
            text += {'%', "0123456789ABCDEF"[c >> 4], "0123456789ABCDEF"[c & 15]};
        } else {
            text += char(c);
        }
    }
    return plain ? text : "`" + text + "`";
}

inline std::string type_name(Halide::Type type) {
    if (type.is_handle()) return "(void *)";
    std::string kind = type.is_bfloat() ? "bfloat" : type.is_float() ? "float" : type.is_int() ? "int" : "uint";
    return kind + std::to_string(type.bits()) + (type.is_vector() ? "x" + std::to_string(type.lanes()) : "");
}

class KernelWriter : private hl::IRVisitor {
public:
    KernelWriter() { out.imbue(std::locale::classic()); }

    // Returns the entry name: `name`, unless that is taken, or too long for the runtime's 255-byte cache key.
    std::string add(const hl::Stmt &kernel, const std::string &name, const std::vector<hl::DeviceArgument> &arguments) {
        std::string entry = name.substr(0, 180);
        while (!entries.insert(entry).second) entry += "_" + std::to_string(entries.size());
        write("kernel ", spelled(entry), " (\n");
        for (const hl::DeviceArgument &argument : arguments) {
            bool is_texture = argument.memory_type == Halide::MemoryType::GPUTexture;
            const char *kind = !argument.is_buffer ? " scalar " : is_texture ? " texture " : " buffer ";
            write(kind, type_name(argument.type.element_of()), " ", spelled(argument.name));
            if (argument.alignment.modulus > 1) {
                write(" aligned(", argument.alignment.modulus, ", ", argument.alignment.remainder, ")");
            }
            write(",\n");
        }
        write(") {\n", kernel, "}\n");
        return entry;
    }

    std::string text() const { return out.str(); }

private:
    std::ostringstream out;
    std::set<std::string> entries;

    template <typename... Parts>
    void write(const Parts &...parts) {
        (put(parts), ...);
    }
    template <typename T>
    void put(const T &part) {
        out << part;
    }
    void put(const Halide::Expr &expr) { expr.accept(this); }
    void put(const hl::Stmt &stmt) { stmt.accept(this); }
    void put(const std::vector<Halide::Expr> &list) {
        for (size_t i = 0; i < list.size(); i++) write(i ? ", " : "", list[i]);
    }
    static std::string annotation(Halide::Type type) {
        return type.is_handle() ? type_name(type) : "(" + type_name(type) + ")";
    }

    using hl::IRVisitor::visit;

    void visit(const hl::IntImm *op) override { write(op->type.bits() == 32 ? "" : annotation(op->type), op->value); }
    void visit(const hl::UIntImm *op) override { write(annotation(op->type), op->value); }
    void visit(const hl::StringImm *op) override { write("(void *)", spelled(op->value)); }
    void visit(const hl::FloatImm *op) override {
        uint64_t bits = 0;
        if (op->type.is_bfloat()) {
            bits = Halide::bfloat16_t(op->value).to_bits();
        } else if (op->type.bits() == 16) {
            bits = Halide::float16_t(op->value).to_bits();
        } else if (op->type.bits() == 32) {
            bits = hl::reinterpret_bits<uint32_t>(float(op->value));
        } else {
            bits = hl::reinterpret_bits<uint64_t>(op->value);
        }
        write("reinterpret<", type_name(op->type), ">((uint", op->type.bits(), ")", bits, ")");
    }

    void visit(const hl::Variable *op) override {
        // Most names are int32s, and saying so would double the tokens. Backquotes keep them from passing for syntax.
        bool is_bare = op->type == Halide::Int(32);
        write(is_bare ? "" : annotation(op->type), spelled(op->name, is_bare));
    }
    void visit(const hl::Cast *op) override { write(type_name(op->type), "(", op->value, ")"); }
    void visit(const hl::Reinterpret *op) override { write("reinterpret<", type_name(op->type), ">(", op->value, ")"); }
    void visit(const hl::Add *op) override { write("(", op->a, " + ", op->b, ")"); }
    void visit(const hl::Sub *op) override { write("(", op->a, " - ", op->b, ")"); }
    void visit(const hl::Mul *op) override { write("(", op->a, "*", op->b, ")"); }
    void visit(const hl::Div *op) override { write("(", op->a, "/", op->b, ")"); }
    void visit(const hl::Mod *op) override { write("(", op->a, " % ", op->b, ")"); }
    void visit(const hl::EQ *op) override { write("(", op->a, " == ", op->b, ")"); }
    void visit(const hl::NE *op) override { write("(", op->a, " != ", op->b, ")"); }
    void visit(const hl::LT *op) override { write("(", op->a, " < ", op->b, ")"); }
    void visit(const hl::LE *op) override { write("(", op->a, " <= ", op->b, ")"); }
    void visit(const hl::GT *op) override { write("(", op->a, " > ", op->b, ")"); }
    void visit(const hl::GE *op) override { write("(", op->a, " >= ", op->b, ")"); }
    void visit(const hl::And *op) override { write("(", op->a, " && ", op->b, ")"); }
    void visit(const hl::Or *op) override { write("(", op->a, " || ", op->b, ")"); }
    void visit(const hl::Not *op) override { write("!", op->a); }
    void visit(const hl::Min *op) override { write("min(", op->a, ", ", op->b, ")"); }
    void visit(const hl::Max *op) override { write("max(", op->a, ", ", op->b, ")"); }
    void visit(const hl::Ramp *op) override { write("ramp(", op->base, ", ", op->stride, ", ", op->lanes, ")"); }
    void visit(const hl::Broadcast *op) override { write("x", op->lanes, "(", op->value, ")"); }
    void visit(const hl::Let *op) override {
        write("(let ", spelled(op->name), " = ", op->value, " in ", op->body, ")");
    }
    void visit(const hl::Select *op) override {
        write("select(", op->condition, ", ", op->true_value, ", ", op->false_value, ")");
    }
    void visit(const hl::Load *op) override {
        write("(", annotation(op->type), spelled(op->name), "[", op->index, "]");
        if (!hl::is_const_one(op->predicate)) write(" if ", op->predicate);
        write(")");
    }
    void visit(const hl::Call *op) override {
        // The prefix keeps a user's function from passing for an intrinsic of the same name.
        bool is_math = false;
        for (const char *suffix : {"_f16", "_f32", "_f64"}) is_math |= hl::ends_with(op->name, suffix);
        write(annotation(op->type), spelled(op->is_intrinsic() || is_math ? op->name : "extern:" + op->name));
        write("(", op->args, ")");
    }
    void visit(const hl::Shuffle *op) override {
        write("shuffle(concat_vectors(", op->vectors, ")");
        for (int index : op->indices) write(", ", index);
        write(")");
    }
    void visit(const hl::VectorReduce *op) override {
        write(annotation(op->type), "vector_reduce(", reduction_name(op->op), ", ", op->value, ")");
    }
    static const char *reduction_name(hl::VectorReduce::Operator op) {
        switch (op) {
        case hl::VectorReduce::Add: return "Add";
        case hl::VectorReduce::SaturatingAdd: return "SaturatingAdd";
        case hl::VectorReduce::Mul: return "Mul";
        case hl::VectorReduce::Min: return "Min";
        case hl::VectorReduce::Max: return "Max";
        case hl::VectorReduce::And: return "And";
        case hl::VectorReduce::Or: return "Or";
        }
        return "Unknown";
    }

    void visit(const hl::LetStmt *op) override { write("let ", spelled(op->name), " = ", op->value, "\n", op->body); }
    void visit(const hl::AssertStmt *op) override { write("assert(", op->condition, ", ", op->message, ")\n"); }
    void visit(const hl::Evaluate *op) override { write(op->value, "\n"); }
    void visit(const hl::Free *) override {}
    void visit(const hl::Prefetch *op) override { write(op->body); }
    void visit(const hl::ProducerConsumer *op) override {
        write(op->is_producer ? "produce " : "consume ", spelled(op->name), " {\n", op->body, "}\n");
    }
    void visit(const hl::Block *op) override {
        bool binds_a_name = op->first.as<hl::LetStmt>() || op->first.as<hl::Allocate>() || op->first.as<hl::Prefetch>();
        write(binds_a_name ? "{\n" : "", op->first, binds_a_name ? "}\n" : "", op->rest);
    }
    void visit(const hl::Store *op) override {
        if (!hl::is_const_one(op->predicate)) write("predicate (", op->predicate, ")\n");
        write(spelled(op->name), "[", op->index, "] = ", op->value, "\n");
    }
    void visit(const hl::IfThenElse *op) override {
        write("if (", op->condition, ") {\n", op->then_case, "}");
        if (op->else_case.defined()) write(" else {\n", op->else_case, "}");
        write("\n");
    }
    void visit(const hl::For *op) override {
        hl::operator<<(out, op->for_type);
        write(" (", spelled(op->name), ", ", op->min, ", ", extent_of(op, 0), ") {\n", op->body, "}\n");
    }
    void visit(const hl::Allocate *op) override {
        write("allocate ", spelled(op->name), "[", type_name(op->type));
        if (op->padding) {
            write(" * (1");
            for (const Halide::Expr &extent : op->extents) write("*", extent);
            write(" + ", op->padding, ")");
        } else {
            for (const Halide::Expr &extent : op->extents) write(" * ", extent);
        }
        write("] in ", op->memory_type, "\n");
        if (op->new_expr.defined()) write("custom_new { ", op->new_expr, " }\n");
        write(op->body);
    }
    void visit(const hl::Atomic *op) override {
        std::string mutex = op->mutex_name.empty() ? "" : ", " + spelled(op->mutex_name);
        write("atomic (", spelled(op->producer_name), mutex, ") {\n", op->body, "}\n");
    }

    // Sylvite refuses these two, and says why.
    void visit(const hl::Fork *op) override { write("fork {\n", op->first, "} {\n", op->rest, "}\n"); }
    void visit(const hl::Acquire *op) override {
        write("acquire (", op->semaphore, ", ", op->count, ") {\n", op->body, "}\n");
    }
};

}  // namespace sylvite::detail
