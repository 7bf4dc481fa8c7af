#include "sylvite.h"

using namespace Halide;

// Two kernels with shared memory of dynamic size, atomics and an embedded table. main.cpp checks the result.
class Tally : public Generator<Tally> {
public:
    GeneratorParam<std::string> sylvite{"sylvite", ""};  // The program, to go through the header.

    Input<Buffer<uint8_t, 1>> input{"input"};
    Input<int32_t> reach{"reach"};
    Input<int8_t> bias{"bias"};
    Output<Buffer<int32_t, 1>> output{"output"};

    void generate() {
        Buffer<int16_t> table(4, "table");
        for (int i = 0; i < 4; i++) table(i) = int16_t(100 * i - 150);

        Var x("x"), xi("xi");
        RDom r(0, 64);
        Func staged("staged"), spread("spread");
        staged(x) = input(x) + input(x + 1);
        spread(x) = (table(staged(x) % 4) + staged(x + clamp(reach, 0, 8))) / bias;
        output(x) = 0;
        output(r % 8) += spread(r);

        RVar ro("ro"), ri("ri");
        spread.compute_root().gpu_tile(x, xi, 16);
        staged.compute_at(spread, x).gpu_threads(x);
        output.update().atomic().gpu_tile(r, ro, ri, 32);

        if (!sylvite.value().empty()) sylvite::use(*this, {sylvite.value(), {"--save-ir", "saved \"by\" header"}});
    }
};

HALIDE_REGISTER_GENERATOR(Tally, tally)

// More arguments than a sort keeps in order, lanes, and constants that decimals would round. It is only compiled.
class Blend : public Generator<Blend> {
public:
    GeneratorParam<std::string> sylvite{"sylvite", ""};

    Input<Buffer<uint8_t, 2>> input{"input"};
    Input<float[20]> weights{"weights"};
    Output<Buffer<float, 2>> output{"output"};

    void generate() {
        Var x("x"), y("y"), xi("xi"), yi("yi");
        Func held("held");
        held(x, y) = input(x, y) / 255.0f;
        Expr sum = 0.0f;
        for (int i = 0; i < 20; i++) sum += held(x + i % 3, y) * weights[i];
        output(x, y) = sum;

        output.gpu_tile(x, y, xi, yi, 14, 2).gpu_lanes(xi);
        held.compute_at(output, yi).gpu_lanes(x);

        if (!sylvite.value().empty()) sylvite::use(*this, {sylvite.value(), {}});
    }
};

HALIDE_REGISTER_GENERATOR(Blend, blend)

// Gives the header a Func, whose passes the pipeline around it does not take.
class Astray : public Generator<Astray> {
public:
    GeneratorParam<std::string> sylvite{"sylvite", ""};
    GeneratorParam<bool> is_required{"require", false};

    Output<Buffer<int32_t, 1>> output{"output"};

    void generate() {
        Var x("x"), xi("xi");
        inner(x) = x;
        output(x) = inner(x);
        output.gpu_tile(x, xi, 8);
        sylvite::use(inner, {sylvite.value(), {is_required ? "--require" : "-O2"}});
    }

private:
    Func inner{"inner"};
};

HALIDE_REGISTER_GENERATOR(Astray, astray)
