// Two kernels with shared memory of dynamic size, atomics and an embedded table. main.cpp checks the result.
#include "sylvite.h"

using namespace Halide;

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
