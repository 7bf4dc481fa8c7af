// Runs a pipeline's host code with no GPU behind it, and prints every launch as a line of JSON.
//
//     record SOURCE-FILE ARGUMENT...
//
// A buffer argument is its extents, as in `640,480`; a scalar is its bits, in decimal. The device code goes to
// SOURCE-FILE. The runtime's symbols are weak, so the ones defined here replace its device layer.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "HalideBuffer.h"

namespace {

const char *source_file;
// A device handle is one more than the buffer's number. The pipeline's own arguments take the first numbers.
uint64_t buffers_made = 0;
uint64_t argument_buffers = 0;

int cannot_replay(const char *reason) {
    fprintf(stderr, "the launches cannot be replayed: %s\n", reason);
    exit(1);
}

int keep_source(const char *source, int size) {
    std::ofstream(source_file, std::ios::binary).write(source, strnlen(source, size));
    return 0;
}

struct Grid {
    int groups[3], threads[3], shared_bytes;
};

template<typename Describe>
int print_launch(const char *entry, Grid grid, void **arguments, const int8_t *is_buffer, Describe type_of) {
    printf(R"({"entry":"%s","groups":[%d,%d,%d],"threads":[%d,%d,%d],"shared_bytes":%d,"arguments":[)", entry,
           grid.groups[0], grid.groups[1], grid.groups[2], grid.threads[0], grid.threads[1], grid.threads[2],
           grid.shared_bytes);
    for (int i = 0; arguments[i]; i++) {
        const auto *buffer = static_cast<const halide_buffer_t *>(arguments[i]);
        const halide_type_t type = is_buffer[i] ? buffer->type : type_of(i);
        const char *kinds[] = {"int", "uint", "float", "handle", "bfloat"};
        printf(R"(%s{"kind":"%s","size":%d,)", i ? "," : "", kinds[type.code], type.bytes());
        if (is_buffer[i]) {
            printf(R"("buffer":%lu,"bytes":%zu})", buffer->device - 1, buffer->size_in_bytes());
        } else {
            uint64_t bits = 0;
            memcpy(&bits, arguments[i], type.bytes());
            printf(R"("bits":%lu})", bits);
        }
    }
    puts("]}");
    return 0;
}

}  // namespace

extern "C" {

int pipeline_argv(void **);
const halide_filter_metadata_t *pipeline_metadata();

int halide_device_malloc(void *, halide_buffer_t *buffer, const halide_device_interface_t *) {
    if (!buffer->device) buffer->device = ++buffers_made;
    return 0;
}

int halide_copy_to_device(void *context, halide_buffer_t *buffer, const halide_device_interface_t *interface) {
    halide_device_malloc(context, buffer, interface);
    return buffer->host_dirty() && buffer->device > argument_buffers ? cannot_replay("a stage runs on the CPU") : 0;
}

int halide_copy_to_host(void *, halide_buffer_t *) { return cannot_replay("the CPU reads a stage"); }
int halide_device_free(void *, halide_buffer_t *) { return 0; }
void halide_device_free_as_destructor(void *, void *) {}

const halide_device_interface_t *halide_d3d12compute_device_interface() { return nullptr; }
int halide_d3d12compute_initialize_kernels(void *, void **, const char *hlsl, int size) { return keep_source(hlsl, size); }
void halide_d3d12compute_finalize_kernels(void *, void *) {}

int halide_d3d12compute_run(void *, void *, const char *entry, int gx, int gy, int gz, int tx, int ty, int tz,
                            int shared_bytes, halide_type_t *types, void **arguments, int8_t *is_buffer) {
    auto type_of = [&](int i) { return types[i]; };
    return print_launch(entry, {{gx, gy, gz}, {tx, ty, tz}, shared_bytes}, arguments, is_buffer, type_of);
}

const halide_device_interface_t *halide_cuda_device_interface() { return nullptr; }
int halide_cuda_initialize_kernels(void *, void **, const char *ptx, int size) { return keep_source(ptx, size); }
void halide_cuda_finalize_kernels(void *, void *) {}

int halide_cuda_run(void *, void *, const char *entry, int gx, int gy, int gz, int tx, int ty, int tz, int shared_bytes,
                    size_t *sizes, void **arguments, int8_t *is_buffer) {
    auto type_of = [&](int i) { return halide_type_t(halide_type_uint, 8 * sizes[i]); };
    return print_launch(entry, {{gx, gy, gz}, {tx, ty, tz}, shared_bytes}, arguments, is_buffer, type_of);
}
}

int main(int count, char **words) {
    const halide_filter_metadata_t *metadata = pipeline_metadata();
    if (count != metadata->num_arguments + 2) return cannot_replay("wrong number of arguments");
    source_file = words[1];
    std::deque<uint64_t> scalars;
    std::deque<Halide::Runtime::Buffer<>> memory;
    std::deque<halide_buffer_t> buffers;
    std::vector<void *> arguments;
    for (int i = 0; i < metadata->num_arguments; i++) {
        if (metadata->arguments[i].kind == halide_argument_kind_input_scalar) {
            arguments.push_back(&scalars.emplace_back(std::stoull(words[i + 2])));
            continue;
        }
        std::vector<int> extents;
        std::istringstream list(words[i + 2]);
        for (std::string extent; std::getline(list, extent, ',');) extents.push_back(std::stoi(extent));
        // A copy of the description, so that the owner of the memory never sees the invented handle.
        halide_buffer_t &buffer = buffers.emplace_back(*memory.emplace_back(metadata->arguments[i].type, extents).raw_buffer());
        buffer.device = argument_buffers = ++buffers_made;
        arguments.push_back(&buffer);
    }
    return pipeline_argv(arguments.data()) != 0;
}
