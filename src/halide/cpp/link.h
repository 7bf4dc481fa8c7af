// Makes a pipeline launch its kernels through Sylvite's launcher, and links that into the pipeline's own LLVM module.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "compile.h"
#include "writer.h"

namespace sylvite::detail {

// The launcher's LLVM bitcode. It is empty if the options do not ask for the launcher.
struct Launcher {
    std::vector<uint8_t> for_objects, for_jit;

    bool is_wanted() const { return !for_objects.empty(); }

    // Takes off the line `// link HEX HEX`, if the program's answer ends with one.
    static Launcher take_from(std::vector<char> &source) {
        const std::string marker = "\n// link ";
        std::string text = source.data();
        size_t found = text.rfind(marker);
        if (found == std::string::npos) return {};
        std::string object_digits, jit_digits;
        std::istringstream(text.substr(found + marker.size())) >> object_digits >> jit_digits;
        source.resize(found + 1);
        source.push_back('\0');
        return {from_hex(object_digits), from_hex(jit_digits)};
    }

private:
    static std::vector<uint8_t> from_hex(const std::string &digits) {
        auto value_of = [](char digit) { return digit <= '9' ? digit - '0' : digit - 'a' + 10; };
        std::vector<uint8_t> bytes;
        for (size_t i = 0; i + 1 < digits.size(); i += 2) {
            bytes.push_back(uint8_t(value_of(digits[i]) * 16 + value_of(digits[i + 1])));
        }
        return bytes;
    }
};

#if HALIDE_VERSION_MAJOR <= 21 && (defined(__GXX_RTTI) || defined(_CPPRTTI))

// A statement that does nothing, but links the launcher when Halide's code generator comes to it.
struct LinkLauncher : hl::Evaluate {
    Launcher launcher;

    static hl::Stmt make(Launcher launcher) {
        auto *statement = new LinkLauncher;
        statement->value = 0;
        statement->launcher = std::move(launcher);
        return statement;
    }

    void accept(hl::IRVisitor *visitor) const override {
        if (auto *generator = dynamic_cast<hl::CodeGen_LLVM *>(visitor)) Generator::link(*generator, launcher);
        hl::Evaluate::accept(visitor);
    }

private:
    // Only a class derived from the code generator may name its module.
    struct Generator : hl::CodeGen_LLVM {
        static void link(hl::CodeGen_LLVM &generator, const Launcher &launcher) {
            const Halide::Target &target = generator.get_target();
            if (target.arch != Halide::Target::X86 || target.bits != 64 || target.os != Halide::Target::Windows) {
                fail("Sylvite's launcher is for x86-64-windows. Leave out `--precompile` and `--bindings native`.");
            }
            const auto &bitcode = target.has_feature(Halide::Target::JIT) ? launcher.for_jit : launcher.for_objects;
            hl::add_bitcode_to_module(generator.*&Generator::context, *(generator.*&Generator::module), bitcode, "sylvite");
        }
    };
};

#else

struct LinkLauncher {
    static hl::Stmt make(const Launcher &) {
        fail("Sylvite's launcher needs Halide 21 or earlier, and RTTI. Leave out `--precompile` and `--bindings native`.");
        return {};
    }
};

#endif

class LaunchRedirector : private hl::IRMutator {
public:
    static hl::Stmt apply(const hl::Stmt &pipeline, Launcher launcher) {
        return LaunchRedirector(LinkLauncher::make(std::move(launcher))).mutate(pipeline);
    }

private:
    hl::Stmt link;

    explicit LaunchRedirector(hl::Stmt link) : link(std::move(link)) {}

    // The launcher's name for a function of Halide's launch path. Any other name stays as it is.
    static std::string redirected(const std::string &name) {
        for (const std::string step : {"initialize_kernels", "run", "finalize_kernels"}) {
            if (name == "halide_d3d12compute_" + step) return "halide_error_sylvite_" + step;
        }
        return name;
    }

    using hl::IRMutator::visit;

    // Halide must have the launcher before it comes to a call. Any call may be the first, since it compiles the bodies
    // of parallel loops apart. Each is `let result = ...` around a check of the result.
    hl::Stmt visit(const hl::LetStmt *let) override {
        const hl::Call *call = let->value.as<hl::Call>();
        hl::Stmt mutated = hl::IRMutator::visit(let);
        return call && redirected(call->name) != call->name ? hl::Block::make(link, mutated) : mutated;
    }

    Halide::Expr visit(const hl::Call *call) override {
        std::vector<Halide::Expr> arguments = call->args;
        if (call->is_intrinsic(hl::Call::register_destructor)) {
            arguments[0] = redirected(arguments[0].as<hl::StringImm>()->value);
        } else if (redirected(call->name) == call->name) {
            return hl::IRMutator::visit(call);
        }
        return hl::Call::make(call->type, redirected(call->name), arguments, call->call_type);
    }
};

}  // namespace sylvite::detail
