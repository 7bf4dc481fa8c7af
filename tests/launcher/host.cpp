// Runs the pipelines of pipelines.py through the launcher. Usage: host.exe with-compilers | without-compilers
#include "spy.h"

#include <string>
#include <thread>

#include "HalideBuffer.h"
#include "HalideRuntimeD3D12Compute.h"

extern "C" {
int _fltused = 0;
using Pipeline = int(void **);
// With `--bindings native --precompile`.
Pipeline many_buffers_argv, many_scalars_argv, wide_scalars_argv, window_argv, tally_argv, chain_argv, spilled_argv;
Pipeline one_block_argv;
// `window` again: on Halide's launch path, and for Shader Model 6 as source and as bytecode.
Pipeline window_halide_argv, window_dxc_argv, window_dxil_argv;
}

using Bytes = Halide::Runtime::Buffer<uint8_t>;
using Ints = Halide::Runtime::Buffer<int32_t>;

std::string last_error;
std::string launch_log;

bool contains(const std::string &text, const char *part) {
    if (text.find(part) != text.npos) return true;
    printf("no `%s` in: %s\n", part, text.c_str());
    return false;
}

template <typename Buffer>
Buffer counting(int extent) {
    Buffer buffer(extent);
    for (int x = 0; x < extent; x++) buffer(x) = x * 7 % 251;
    buffer.set_host_dirty();
    return buffer;
}

// Whether the pipeline succeeded. Its output is then on the host.
template <typename Buffer>
bool call(Pipeline *pipeline, std::vector<void *> arguments, Buffer &out) {
    last_error.clear();
    arguments.push_back(out.raw_buffer());
    return pipeline(arguments.data()) == 0 && out.copy_to_host() == 0;
}

template <typename Buffer, typename Formula>
bool holds(const Buffer &buffer, Formula expected) {
    bool is_right = true;
    buffer.for_each_element([&](int x) { is_right &= buffer(x) == typename Buffer::ElemType(expected(x)); });
    return is_right;
}

// A part of a buffer that shares its device memory, and starts at 0.
Bytes crop(Bytes &whole, int start, int extent) {
    whole.copy_to_device(halide_d3d12compute_device_interface());
    Bytes part = whole.cropped(0, start, extent);
    // `translate` would let go of the device memory.
    part.raw_buffer()->dim[0].min = 0;
    return part;
}

auto window_over(int start) {
    return [=](int x) {
        int sum = 0;
        for (int tap = 0; tap < 4; tap++) sum += (start + x + tap) * 7 % 251;
        return sum;
    };
}

void run_window(Pipeline *pipeline) {
    Bytes source = counting<Bytes>(64), out(61);
    EXPECT(call(pipeline, {source.raw_buffer()}, out) && holds(out, window_over(0)));
}

void run_chain() {
    Ints source = counting<Ints>(100), out(100);
    auto expected = [&](int x) {
        uint32_t value = source(x);
        for (int stage = 0; stage < 20; stage++) value = value * 3 + 1;
        return value;
    };
    void *arguments[] = {source.raw_buffer(), out.raw_buffer()};
    EXPECT(chain_argv(arguments) == 0 && out.copy_to_host() == 0 && holds(out, expected));
}

void test_twenty_buffers_of_which_half_are_one() {
    Ints shared = counting<Ints>(40), out(40);
    std::vector<Ints> own;
    for (int i = 0; i < 10; i++) own.push_back(counting<Ints>(40));
    std::vector<void *> arguments(10, shared.raw_buffer());
    for (Ints &buffer : own) arguments.push_back(buffer.raw_buffer());
    EXPECT(call(many_buffers_argv, arguments, out) && holds(out, [&](int x) { return shared(x) * 210; }));
}

void test_more_scalars_than_root_constants() {
    Ints scalars = counting<Ints>(70), out(300);
    std::vector<void *> arguments;
    for (int i = 0; i < 70; i++) arguments.push_back(&scalars(i));
    auto expected = [&](int x) {
        int sum = 0;
        for (int i = 0; i < 70; i++) sum += std::min(scalars(i), x) * (i + 1);
        return sum;
    };
    EXPECT(call(many_scalars_argv, arguments, out) && holds(out, expected));
}

void test_scalars_of_every_width() {
    int64_t wide = -0x123456789abcdef;
    uint64_t unsigned_wide = 0xfedcba9876543210;
    double real = 1000000000.5;
    int8_t byte = -100;
    uint16_t word = 65000, two_and_a_half = 0x4100;
    bool flag = false;
    std::vector<void *> arguments = {&wide, &unsigned_wide, &real, &byte, &word, &flag, &two_and_a_half};
    int64_t expected[] = {wide >> 30, int64_t(unsigned_wide >> 31), 2000000001, -400, 65004, -5, 15};
    Ints out(7);

    spy::denies_doubles = true;
    EXPECT(!call(wide_scalars_argv, arguments, out) && contains(last_error, "float64 arithmetic, which the device lacks"));
    spy::denies_doubles = false;
    EXPECT(call(wide_scalars_argv, arguments, out) && holds(out, [&](int x) { return expected[x]; }));
}

void test_raw_views_are_copied_only_if_they_must_be() {
    const struct {
        int start, extent, copies;
    } crops[] = {{0, 100, 0}, {16, 50, 0}, {4, 50, 1}, {3, 50, 1}, {0, 103, 1}};
    Bytes whole = counting<Bytes>(103);
    for (auto [start, extent, copies] : crops) {
        Bytes source = crop(whole, start, extent), out(extent - 3);
        spy::copies = 0;
        EXPECT(call(window_argv, {source.raw_buffer()}, out) && holds(out, window_over(start)));
        EXPECT(spy::copies == copies);
    }
}

void test_input_and_output_in_one_resource() {
    Bytes whole = counting<Bytes>(128);
    Bytes source = crop(whole, 0, 64), out = crop(whole, 65, 61);
    EXPECT(call(window_argv, {source.raw_buffer()}, out) && holds(out, window_over(0)));
}

void test_atomics_on_a_crop_spare_its_neighbours() {
    Ints source(64);
    for (int x = 0; x < 64; x++) source(x) = x % 8;
    source.set_host_dirty();
    Bytes whole = counting<Bytes>(20);
    Bytes out = crop(whole, 5, 7);
    EXPECT(call(tally_argv, {source.raw_buffer()}, out));
    whole.set_device_dirty();
    whole.copy_to_host();
    EXPECT(holds(whole, [](int x) { return x < 5 || x > 11 ? x * 7 % 251 : x == 11 ? 16 : 8; }));
}

void test_scratch() {
    Ints source = counting<Ints>(40), out(40);
    EXPECT(call(spilled_argv, {source.raw_buffer()}, out) && holds(out, [&](int x) { return source(x) * x; }));
    Ints large_source = counting<Ints>(30000), large_out(30000);
    EXPECT(!call(spilled_argv, {large_source.raw_buffer()}, large_out) && contains(last_error, "scratch buffer of over"));
}

void test_too_many_blocks() {
    Bytes source = counting<Bytes>(65536 * 16 + 3), out(65536 * 16);
    EXPECT(!call(window_argv, {source.raw_buffer()}, out) && contains(last_error, "65536 blocks on x"));
}

void test_threads_and_a_new_device() {
    std::thread other(run_chain);
    run_chain();
    other.join();
    halide_device_release(nullptr, halide_d3d12compute_device_interface());
    run_chain();
}

bool run_one_block(int threads, int reach) {
    Ints source = counting<Ints>(threads + reach), out(threads);
    auto expected = [&](int x) { return 2 * source(x) + 2 * source(x + reach); };
    return call(one_block_argv, {source.raw_buffer(), &reach}, out) && holds(out, expected);
}

void test_sizes_known_only_at_launch() {
    launch_log.clear();
    EXPECT(run_one_block(10, 3) && contains(launch_log, "compiled at launch"));
    EXPECT(run_one_block(20, 100));
    EXPECT(run_one_block(1500, 3));
    launch_log.clear();
    EXPECT(run_one_block(10, 3) && launch_log.empty());
    EXPECT(!run_one_block(10, 9000) && contains(last_error, "36040 bytes of shared memory"));
}

// This Wine takes no DXIL, so the launcher gets as far as offering it, and then falls back.
void test_shader_model_6() {
    spy::claims_shader_model_6 = true;
    launch_log.clear();
    run_window(window_dxc_argv);
    EXPECT(contains(launch_log, "for Shader Model 6.0, CreateComputePipelineState failed"));
    EXPECT(spy::dxil_shaders == 1);
}

int main(int, char **arguments) {
    setvbuf(stdout, nullptr, _IONBF, 0);
    _putenv("SYLVITE_LAUNCH_LOG=1");
    halide_set_error_handler([](void *, const char *message) { last_error += message; });
    halide_set_custom_print([](void *, const char *message) { launch_log += message; });

    // The launcher opens the device, as the runtime cannot by itself without FXC.
    run_chain();
    EXPECT(contains(launch_log, "precompiled") && last_error.empty());
    halide_d3d12compute_device *device;
    halide_d3d12compute_command_queue *queue;
    halide_d3d12compute_acquire_context(nullptr, &device, &queue, false);
    halide_d3d12compute_release_context(nullptr);
    spy::install(device);

    if (std::string(arguments[1]) == "with-compilers") {
        test_sizes_known_only_at_launch();
        test_shader_model_6();
        run_window(window_halide_argv);
    } else {
        EXPECT(!LoadLibraryA("d3dcompiler_47.dll"));
        test_twenty_buffers_of_which_half_are_one();
        test_more_scalars_than_root_constants();
        test_scalars_of_every_width();
        test_raw_views_are_copied_only_if_they_must_be();
        test_input_and_output_in_one_resource();
        test_atomics_on_a_crop_spare_its_neighbours();
        test_scratch();
        test_too_many_blocks();
        EXPECT(!run_one_block(10, 3) && contains(last_error, "D3DCompiler_47.dll cannot be loaded"));
        run_window(window_dxil_argv);
        EXPECT(contains(launch_log, "for Shader Model 6.0, the device lacks that model; for Shader Model 5.1, precompiled"));
        test_threads_and_a_new_device();
    }
    printf("%d failures\n", failures);
    return failures != 0;
}
