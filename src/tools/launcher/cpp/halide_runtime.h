// All that the launcher takes from Halide's runtime. Only `DeviceBuffer` is private to Halide.
#pragma once

#include "support.h"

extern "C" {
using LoadLibraryHandler = void *(*)(const char *name);
using GetSymbolHandler = void *(*)(void *library, const char *name);

void halide_error(void *user_context, const char *message);
void halide_print(void *user_context, const char *message);
void *halide_load_library(const char *name);
void *halide_get_library_symbol(void *library, const char *name);
LoadLibraryHandler halide_set_custom_load_library(LoadLibraryHandler handler);
GetSymbolHandler halide_set_custom_get_library_symbol(GetSymbolHandler handler);
int halide_d3d12compute_acquire_context(void *user_context, void **device, void **queue, bool create);
int halide_d3d12compute_release_context(void *user_context);
}

namespace {

// Values of halide_error_code_t.
constexpr int out_of_memory = -11;
constexpr int device_run_failed = -23;

// The start of halide_buffer_t.
struct HalideBuffer {
    uint64_t device;
    const void *device_interface;
    uint8_t *host;
    uint64_t flags;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
};

// The start of what `HalideBuffer::device` points to, in Halide 19 to 21. A crop shares its parent's resource.
struct DeviceBuffer {
    ID3D12Resource *resource;
    uint32_t capacity;
    uint32_t bytes;
    uint32_t first_element;
    uint32_t elements;
    uint32_t first_byte;
    DXGI_FORMAT format;
    D3D12_RESOURCE_STATES state;
    uint32_t usage;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
};

// The runtime may be of another release than the compiler, so fields that must agree are compared before any is used.
const DeviceBuffer *device_buffer_of(const HalideBuffer &buffer, Reason &reason) {
    const auto *record = reinterpret_cast<const DeviceBuffer *>(buffer.device);
    if (!record) {
        reason << "a buffer has no device allocation";
        return nullptr;
    }
    uint32_t element_bytes = (buffer.type_bits + 7) / 8;
    bool types_agree = record->type_code == buffer.type_code && record->type_bits == buffer.type_bits &&
                       record->type_lanes == buffer.type_lanes;
    bool offsets_agree = record->first_byte == record->first_element * element_bytes;
    if (!types_agree || !offsets_agree || record->state != D3D12_RESOURCE_STATE_UNORDERED_ACCESS) {
        reason << "a buffer's device handle is not laid out as in Halide 19 to 21; link the runtime of such a release";
        return nullptr;
    }
    return record;
}

// Halide's device and queue, with the lock that keeps every other pipeline and copy off them.
class Context {
public:
    Context(void *user_context, bool create) : user_context(user_context) {
        void *acquired_device = nullptr;
        void *acquired_queue = nullptr;
        error = halide_d3d12compute_acquire_context(user_context, &acquired_device, &acquired_queue, create);
        device = static_cast<ID3D12Device *>(acquired_device);
        queue = static_cast<ID3D12CommandQueue *>(acquired_queue);
    }
    ~Context() {
        if (!error) halide_d3d12compute_release_context(user_context);
    }

    void *const user_context;
    int error;
    ID3D12Device *device;
    ID3D12CommandQueue *queue;
};

constexpr const char *fxc_library = "D3DCompiler_47.dll";

// Halide's runtime will not open a device unless it finds D3DCompile. Where FXC is missing, this gives it a stand-in,
// through the runtime's public hooks and only while it opens the device.
class FxcStandIn {
public:
    static int open_device(void *user_context) {
        if (Context(user_context, false).device) return 0;
        if (halide_load_library(fxc_library)) return Context(user_context, true).error;

        while (__atomic_test_and_set(&is_installed, __ATOMIC_ACQUIRE)) {
        }
        usual_load_library = halide_set_custom_load_library(load_library);
        usual_get_symbol = halide_set_custom_get_library_symbol(get_symbol);
        int error = Context(user_context, true).error;
        halide_set_custom_get_library_symbol(usual_get_symbol);
        halide_set_custom_load_library(usual_load_library);
        __atomic_clear(&is_installed, __ATOMIC_RELEASE);
        return error;
    }

private:
    static inline bool is_installed;
    static inline LoadLibraryHandler usual_load_library;
    static inline GetSymbolHandler usual_get_symbol;

    static void *load_library(const char *name) {
        return usual_load_library(strcmp(name, fxc_library) == 0 ? "d3d12.dll" : name);
    }

    static void *get_symbol(void *library, const char *name) {
        if (strcmp(name, "D3DCompile") == 0) return reinterpret_cast<void *>(refuse_to_compile);
        return usual_get_symbol(library, name);
    }

    static HRESULT refuse_to_compile() { return E_NOTIMPL; }
};

}  // namespace
