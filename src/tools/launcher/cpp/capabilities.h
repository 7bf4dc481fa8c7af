// Checks a kernel against what the device can do. Direct3D itself gives at most E_INVALIDARG.
#pragma once

#include "table.h"

namespace {

// Direct3D 12's limits, which are the same on every device.
constexpr int max_blocks = 65535;
constexpr int max_threads = 1024;
constexpr int max_threads_z = 64;
constexpr int max_shared_bytes = 32 << 10;
constexpr uint64_t max_view_elements = 1 << 27;

// What the device reports for a feature. One that this version of Windows does not know is all false.
template <typename Data>
Data ask(ID3D12Device *device, D3D12_FEATURE feature) {
    Data data = {};
    return SUCCEEDED(device->CheckFeatureSupport(feature, &data, sizeof data)) ? data : Data{};
}

// D3D12_FEATURE_DATA_D3D12_OPTIONS9, which MinGW's header lacks.
struct Options9 {
    static constexpr D3D12_FEATURE feature = D3D12_FEATURE(37);
    BOOL mesh_statistics, mesh_render_targets, typed_int64_atomics, shared_int64_atomics, mesh_derivatives;
    UINT wave_matrix_tier;
};

bool check_shader_model(ID3D12Device *device, const Kernel &kernel, Reason &reason) {
    if (kernel.shader_model < 60) return true;
    auto wanted = D3D_SHADER_MODEL(kernel.shader_model / 10 * 16 + kernel.shader_model % 10);
    D3D12_FEATURE_DATA_SHADER_MODEL highest = {wanted};
    HRESULT status = device->CheckFeatureSupport(D3D12_FEATURE_SHADER_MODEL, &highest, sizeof highest);
    return (SUCCEEDED(status) && highest.HighestShaderModel >= wanted) || fail(reason, "the device lacks that model");
}

bool check_binding_tier(ID3D12Device *device, const Table &table, const Kernel &kernel, Reason &reason) {
    uint32_t read_only = 0;
    uint32_t writable = kernel.scratch_words_per_thread ? 1 : 0;
    for (const Binding &binding : table[kernel.bindings]) (binding.is_writable ? writable : read_only) += 1;

    // Beyond eight writable views, the bytecode itself asks for feature level 11.1.
    auto tier = ask<D3D12_FEATURE_DATA_D3D12_OPTIONS>(device, D3D12_FEATURE_D3D12_OPTIONS).ResourceBindingTier;
    if (writable > 64 && tier < D3D12_RESOURCE_BINDING_TIER_3) {
        reason << "it has " << writable << " writable buffers, and the device binds 64";
        return false;
    }
    if (read_only > 128 && tier < D3D12_RESOURCE_BINDING_TIER_2) {
        reason << "it has " << read_only << " read-only buffers, and the device binds 128";
        return false;
    }
    return true;
}

// The D3D_SHADER_REQUIRES flags that a compiler has recorded. DXBC and DXIL share a container, which lists its parts
// from word 8 on. Each part starts with a name and a size.
uint32_t required_features(Items<uint8_t> bytecode) {
    const auto *header = reinterpret_cast<const uint32_t *>(bytecode.first);
    uint32_t part_count = header[7];
    for (uint32_t i = 0; i < part_count; i++) {
        const uint8_t *part = bytecode.first + header[8 + i];
        if (memcmp(part, "SFI0", 4) != 0) continue;
        uint32_t flags;
        memcpy(&flags, part + 8, sizeof flags);
        return flags;
    }
    return 0;
}

bool has_feature_level_11_1(ID3D12Device *device) {
    const D3D_FEATURE_LEVEL wanted = D3D_FEATURE_LEVEL_11_1;
    D3D12_FEATURE_DATA_FEATURE_LEVELS levels = {1, &wanted};
    HRESULT status = device->CheckFeatureSupport(D3D12_FEATURE_FEATURE_LEVELS, &levels, sizeof levels);
    return SUCCEEDED(status) && levels.MaxSupportedFeatureLevel >= wanted;
}

bool check_features(ID3D12Device *device, Items<uint8_t> bytecode, Reason &reason) {
    auto options = ask<D3D12_FEATURE_DATA_D3D12_OPTIONS>(device, D3D12_FEATURE_D3D12_OPTIONS);
    auto options1 = ask<D3D12_FEATURE_DATA_D3D12_OPTIONS1>(device, D3D12_FEATURE_D3D12_OPTIONS1);
    auto options4 = ask<D3D12_FEATURE_DATA_D3D12_OPTIONS4>(device, D3D12_FEATURE_D3D12_OPTIONS4);
    auto options9 = ask<Options9>(device, Options9::feature);
    bool has_many_views = options.ResourceBindingTier >= D3D12_RESOURCE_BINDING_TIER_2 || has_feature_level_11_1(device);

    const struct {
        uint32_t flag;
        BOOL is_present;
        const char *name;
    } features[] = {
        {0x000001, options.DoublePrecisionFloatShaderOps, "float64 arithmetic"},
        {0x000008, has_many_views, "more than 8 writable buffers"},
        {0x000800, options.TypedUAVLoadAdditionalFormats, "loads from writable buffers of 8 or 16 bits"},
        {0x004000, options1.WaveOps, "wave operations"},
        {0x008000, options1.Int64ShaderOps, "64-bit integers"},
        {0x040000, options4.Native16BitShaderOpsSupported, "16-bit arithmetic"},
        {0x400000, options9.typed_int64_atomics, "64-bit atomics on typed buffers"},
        {0x800000, options9.shared_int64_atomics, "64-bit atomics on shared memory"},
    };
    uint32_t required = required_features(bytecode);
    for (const auto &feature : features) {
        if ((required & feature.flag) && !feature.is_present) {
            reason << "it needs " << feature.name << ", which the device lacks";
            return false;
        }
    }
    return true;
}

}  // namespace
