import halide as hl


@hl.generator(name="ramp")
class Ramp:
    output = hl.OutputBuffer(hl.Int(32), 1)

    def generate(self):
        x, xi = hl.Var("x"), hl.Var("xi")
        self.output[x] = x / 3
        self.output.gpu_tile(x, xi, 8)


if __name__ == "__main__":
    hl.main()
