// Computes operations on Halide's CPU back end, through its JIT.
//
// Each line of standard input is one probe: an operation's name in Sylvite's IR, the result's type, the number of
// operands, their types, and then rows of operands, lane by lane, as bits in hexadecimal. A type is three words: a code
// (0 signed, 1 unsigned, 2 float, 4 bfloat), its bits and its lanes. Each line of output has the rows of results,
// or `refused: ` and Halide's message.

#include <Halide.h>

#include <iostream>
#include <sstream>

using namespace Halide;
using namespace Halide::Internal;

namespace {

// A pipeline has a fixed cost, and the time to lower one grows faster than its size.
constexpr size_t probes_per_pipeline = 24;

struct Probe {
    std::string name;
    Type result;
    std::vector<Type> operands;
    std::vector<uint64_t> bits;

    int row_length() const {
        int lanes = 0;
        for (Type type : operands) {
            lanes += type.lanes();
        }
        return lanes;
    }

    int rows() const {
        return bits.size() / row_length();
    }
};

Type read_type(std::istream &words) {
    int code, bits, lanes;
    words >> code >> bits >> lanes;
    return Type(halide_type_code_t(code), bits, lanes);
}

Probe read_probe(const std::string &line) {
    std::istringstream words(line);
    Probe probe;
    int operand_count;
    words >> probe.name;
    probe.result = read_type(words);
    words >> operand_count;
    for (int i = 0; i < operand_count; i++) {
        probe.operands.push_back(read_type(words));
    }
    for (uint64_t bits; words >> std::hex >> bits;) {
        probe.bits.push_back(bits);
    }
    return probe;
}

// The operation as a user writes it, or as Halide's own node where the front end would convert its operands.
Expr operation(const std::string &name, Type type, const std::vector<Expr> &operands) {
    const Expr &a = operands[0];
    const Expr &b = operands[operands.size() > 1];
    // clang-format off
    if (name == "add") return Add::make(a, b);
    if (name == "sub") return Sub::make(a, b);
    if (name == "mul") return Mul::make(a, b);
    if (name == "div") return Div::make(a, b);
    if (name == "mod") return Mod::make(a, b);
    if (name == "min") return Min::make(a, b);
    if (name == "max") return Max::make(a, b);
    if (name == "eq") return a == b;
    if (name == "ne") return a != b;
    if (name == "lt") return a < b;
    if (name == "le") return a <= b;
    if (name == "and") return type.is_bool() ? a && b : a & b;
    if (name == "or") return type.is_bool() ? a || b : a | b;
    if (name == "xor") return a ^ b;
    if (name == "not") return type.is_bool() ? !a : ~a;
    if (name == "shl" || name == "shift_left") return a << b;
    if (name == "shr" || name == "shift_right") return a >> b;
    if (name == "select") return select(a, b, operands[2]);
    if (name == "cast") return cast(type, a);
    if (name == "reinterpret") return reinterpret(type, a);
    if (name == "saturating_cast") return saturating_cast(type, a);
    if (name == "lerp") return lerp(a, b, operands[2]);

    if (name == "ramp") return Ramp::make(a, b, type.lanes() / a.type().lanes());
    if (name == "broadcast") return Broadcast::make(a, type.lanes() / a.type().lanes());
    if (name == "concat") return Shuffle::make_concat(operands);
    if (name == "shuffle") return Shuffle::make({a}, {3, 0, 0});
    if (name == "reduce_add") return VectorReduce::make(VectorReduce::Add, a, type.lanes());
    if (name == "reduce_saturating_add") return VectorReduce::make(VectorReduce::SaturatingAdd, a, type.lanes());
    if (name == "reduce_mul") return VectorReduce::make(VectorReduce::Mul, a, type.lanes());
    if (name == "reduce_min") return VectorReduce::make(VectorReduce::Min, a, type.lanes());
    if (name == "reduce_max") return VectorReduce::make(VectorReduce::Max, a, type.lanes());
    if (name == "reduce_and") return VectorReduce::make(VectorReduce::And, a, type.lanes());
    if (name == "reduce_or") return VectorReduce::make(VectorReduce::Or, a, type.lanes());

    if (name == "floor") return floor(a);
    if (name == "ceil") return ceil(a);
    if (name == "round") return round(a);
    if (name == "trunc") return trunc(a);
    if (name == "sqrt") return sqrt(a);
    if (name == "sin") return sin(a);
    if (name == "cos") return cos(a);
    if (name == "tan") return tan(a);
    if (name == "asin") return asin(a);
    if (name == "acos") return acos(a);
    if (name == "atan") return atan(a);
    if (name == "atan2") return atan2(a, b);
    if (name == "sinh") return sinh(a);
    if (name == "cosh") return cosh(a);
    if (name == "tanh") return tanh(a);
    if (name == "asinh") return asinh(a);
    if (name == "acosh") return acosh(a);
    if (name == "atanh") return atanh(a);
    if (name == "exp") return exp(a);
    if (name == "log") return log(a);
    if (name == "pow") return pow(a, b);
    if (name == "fast_inverse") return fast_inverse(a);
    if (name == "fast_inverse_sqrt") return fast_inverse_sqrt(a);
    if (name == "is_nan") return is_nan(a);
    if (name == "is_inf") return is_inf(a);
    if (name == "is_finite") return is_finite(a);
    // clang-format on

    // The other intrinsics have Halide's names. Its code generator refuses one that it does not know.
    return Call::make(type, name, operands, Call::PureIntrinsic);
}

Expr from_bits(Type type, const Expr &bits) {
    return type.is_bool() ? bits != 0 : reinterpret(type, cast(UInt(type.bits()), bits));
}

Expr to_bits(const Expr &value) {
    return cast<uint64_t>(reinterpret(UInt(value.type().bits()), value));
}

// The lanes of a probe's result, in the row `row`. Rows past its last repeat the first ones.
std::vector<Expr> result_lanes(const Probe &probe, const Var &row) {
    Buffer<uint64_t> table(probe.row_length(), probe.rows());
    std::copy(probe.bits.begin(), probe.bits.end(), table.data());
    int column = 0;
    std::vector<Expr> operands;
    for (Type type : probe.operands) {
        std::vector<Expr> lanes;
        for (int lane = 0; lane < type.lanes(); lane++) {
            lanes.push_back(from_bits(type.element_of(), table(column++, row % probe.rows())));
        }
        operands.push_back(Shuffle::make_concat(lanes));
    }

    Expr result = operation(probe.name, probe.result, operands);
    _halide_user_assert(result.type() == probe.result) << "its result is " << result.type();
    std::vector<Expr> lanes;
    for (int lane = 0; lane < probe.result.lanes(); lane++) {
        lanes.push_back(to_bits(probe.result.is_vector() ? Shuffle::make_extract_element(result, lane) : result));
    }
    return lanes;
}

void answer(const std::vector<Probe> &probes) {
    Var row;
    std::vector<Expr> columns;
    int rows = 0;
    for (const Probe &probe : probes) {
        for (const Expr &lane : result_lanes(probe, row)) {
            columns.push_back(lane);
        }
        rows = std::max(rows, probe.rows());
    }
    Func results;
    results(row) = Tuple(columns);
    // Fixed features give the same answers on every machine. Without SSE4.1 and F16C, Halide 21 emulates `round` and
    // every conversion to float16, and gets large numbers wrong in the first and NaN in the second.
    Target target("x86-64-linux-sse41-f16c-avx-strict_float-no_asserts");
    Realization computed = results.realize({rows}, target);

    int first_column = 0;
    for (const Probe &probe : probes) {
        for (int y = 0; y < probe.rows(); y++) {
            for (int lane = 0; lane < probe.result.lanes(); lane++) {
                std::cout << std::hex << computed[first_column + lane].as<uint64_t>()(y) << ' ';
            }
        }
        std::cout << '\n';
        first_column += probe.result.lanes();
    }
}

void answer_or_refuse(const std::vector<Probe> &probes) {
    try {
        answer(probes);
    } catch (const Halide::Error &error) {
        if (probes.size() > 1) {
            for (const Probe &probe : probes) {
                answer_or_refuse({probe});
            }
            return;
        }
        std::string message = error.what();
        std::replace(message.begin(), message.end(), '\n', ' ');
        std::cout << "refused: " << message << '\n';
    }
}

}  // namespace

int main() {
    std::vector<Probe> probes;
    for (std::string line; std::getline(std::cin, line);) {
        probes.push_back(read_probe(line));
        if (probes.size() == probes_per_pipeline || std::cin.peek() == EOF) {
            answer_or_refuse(probes);
            probes.clear();
        }
    }
}
