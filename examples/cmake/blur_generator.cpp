// An ordinary generator, which knows nothing of Sylvite.
#include <Halide.h>

class Blur : public Halide::Generator<Blur> {
public:
    Input<Buffer<uint8_t, 2>> image{"image"};
    Output<Buffer<uint8_t, 2>> blurred{"blurred"};

    void generate() {
        Var x("x"), y("y"), xi("xi"), yi("yi");
        Func padded = Halide::BoundaryConditions::repeat_edge(image);
        Expr sum = cast<uint16_t>(padded(x - 1, y)) + padded(x, y) + padded(x + 1, y);
        blurred(x, y) = cast<uint8_t>(sum / 3);
        blurred.gpu_tile(x, y, xi, yi, 16, 8);
    }
};

HALIDE_REGISTER_GENERATOR(Blur, blur)
