// Times the first call of one Halide pipeline, named `pipeline`, on a device that is already open.
// Like the yardstick's host, it reads N.shape and N.bin for argument N. The last is the output.
// It prints the seconds in the launch path, and the seconds until the result is on the host.
#include <chrono>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "HalideBuffer.h"

extern "C" {
int _fltused = 0;
int pipeline_argv(void **);
const halide_filter_metadata_t *pipeline_metadata();
int __real_halide_d3d12compute_initialize_kernels(void *, void **, const char *, int);
int __real_halide_d3d12compute_run(void *, void *, const char *, int, int, int, int, int, int, int, void *, void *, void *);
int __real_halide_d3d12compute_acquire_context(void *, void **, void **, bool);
int __real_halide_d3d12compute_release_context(void *);
}

static double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Neither launch path's time includes the wait for the kernels to finish.
static double launch_seconds = 0;

// Halide's launch path is these two functions.
extern "C" int __wrap_halide_d3d12compute_initialize_kernels(void *context, void **state, const char *hlsl, int size) {
    double start = now();
    int error = __real_halide_d3d12compute_initialize_kernels(context, state, hlsl, size);
    launch_seconds += now() - start;
    return error;
}

extern "C" int __wrap_halide_d3d12compute_run(void *context, void *state, const char *entry, int bx, int by, int bz, int tx,
                                              int ty, int tz, int shared_bytes, void *types, void *args, void *is_buffer) {
    double start = now();
    int error = __real_halide_d3d12compute_run(context, state, entry, bx, by, bz, tx, ty, tz, shared_bytes, types, args,
                                               is_buffer);
    launch_seconds += now() - start;
    return error;
}

// Sylvite's launcher is inside the pipeline's object, and works while it holds the context. It asks for one to be created
// except when it is only waiting. The runtime's own calls to these two are not wrapped.
static double acquired_at = 0;
static bool is_launching = false;

extern "C" int __wrap_halide_d3d12compute_acquire_context(void *context, void **device, void **queue, bool create) {
    acquired_at = now();
    is_launching = create;
    return __real_halide_d3d12compute_acquire_context(context, device, queue, create);
}

extern "C" int __wrap_halide_d3d12compute_release_context(void *context) {
    if (is_launching) launch_seconds += now() - acquired_at;
    is_launching = false;
    return __real_halide_d3d12compute_release_context(context);
}

int main() {
    const halide_filter_metadata_t *metadata = pipeline_metadata();
    std::list<std::string> storage;
    std::map<int, Halide::Runtime::Buffer<>> buffers;
    std::vector<void *> arguments;
    for (int i = 0; i < metadata->num_arguments; i++) {
        const halide_filter_argument_t &argument = metadata->arguments[i];
        std::ifstream data(std::to_string(i) + ".bin", std::ios::binary);
        storage.emplace_back(std::istreambuf_iterator<char>(data), std::istreambuf_iterator<char>());
        if (argument.kind == halide_argument_kind_input_scalar) {
            arguments.push_back(storage.back().data());
            continue;
        }
        std::ifstream shape(std::to_string(i) + ".shape");
        std::vector<int> extents{std::istream_iterator<int>(shape), {}};
        buffers[i] = Halide::Runtime::Buffer<>(argument.type, storage.back().data(), extents);
        buffers[i].set_host_dirty(argument.kind == halide_argument_kind_input_buffer);
        arguments.push_back(buffers[i].raw_buffer());
    }
    void *device, *queue;
    if (__real_halide_d3d12compute_acquire_context(nullptr, &device, &queue, true)) return 1;
    __real_halide_d3d12compute_release_context(nullptr);

    Halide::Runtime::Buffer<> &output = buffers[metadata->num_arguments - 1];
    double start = now();
    if (pipeline_argv(arguments.data()) || output.copy_to_host()) return 1;
    printf("%f %f\n", launch_seconds, now() - start);
    return 0;
}
