// Runs the pipeline of generator.cpp on Direct3D 12, and compares it with the same sum in plain C++.
#include <cstdio>

#include "HalideBuffer.h"
#include "tally.h"

extern "C" {
int _fltused = 0;  // Halide's Windows objects refer to this marker of Microsoft's C library.
}

int main() {
    const int reach = 5, bias = 7;
    Halide::Runtime::Buffer<uint8_t> input(80);
    Halide::Runtime::Buffer<int32_t> output(8);
    for (int x = 0; x < 80; x++) input(x) = uint8_t(x * x * 7 + x / 3);
    input.set_host_dirty();
    if (tally(input, reach, bias, output) || output.copy_to_host()) return 1;

    auto staged = [&](int x) { return (input(x) + input(x + 1)) % 256; };
    for (int x = 0; x < 64; x++) {
        int sum = 100 * (staged(x) % 4) - 150 + staged(x + reach);
        output(x % 8) -= sum / bias - (sum % bias < 0);
    }
    for (int x = 0; x < 8; x++) {
        if (output(x)) return std::printf("output(%d) is off by %d\n", x, output(x));
    }
    std::puts("correct");
}
