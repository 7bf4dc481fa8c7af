// Stands between every caller and Direct3D 12, by replacing methods in its tables. It holds command lists to rules that
// Windows enforces and Wine does not, and can misreport what the device supports.
#pragma once

#define CINTERFACE
#include <d3d12.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <string_view>
#include <vector>

inline int failures = 0;

#define EXPECT(condition) ((condition) ? 0 : (failures++, printf("FAILED at %s:%d: %s\n", __FILE__, __LINE__, #condition)))

namespace spy {

inline bool claims_shader_model_6 = false;
inline bool denies_doubles = false;
inline int dxil_shaders = 0;
inline int copies = 0;

constexpr auto resting_state = D3D12_RESOURCE_STATE_UNORDERED_ACCESS;

// The resources that the open list has moved from the resting state, or that were made in another state for it.
inline std::map<ID3D12Resource *, D3D12_RESOURCE_STATES> states;
inline std::map<ID3D12Resource *, bool> is_temporary;
// The state that each view made for the next dispatch needs.
inline std::vector<std::pair<ID3D12Resource *, D3D12_RESOURCE_STATES>> views;
inline bool has_uav_barrier = false;

inline ID3D12DeviceVtbl real_device;
inline ID3D12GraphicsCommandListVtbl real_list;

inline D3D12_RESOURCE_STATES state_of(ID3D12Resource *resource) {
    return states.count(resource) ? states[resource] : resting_state;
}

inline D3D12_RESOURCE_DESC description_of(ID3D12Resource *resource) {
    D3D12_RESOURCE_DESC description;
    return *resource->lpVtbl->GetDesc(resource, &description);
}

// Upload and readback buffers never change state.
inline bool can_change_state(ID3D12Resource *resource) {
    return description_of(resource).Flags & D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS;
}

template <typename View>
void note_view(ID3D12Resource *resource, const View &view, D3D12_RESOURCE_STATES state) {
    if (!resource) return;
    bool is_byte = view.Format == DXGI_FORMAT_R8_UINT;
    UINT64 element_bytes = is_byte ? 1 : 4;
    EXPECT((view.Buffer.FirstElement + view.Buffer.NumElements) * element_bytes <= description_of(resource).Width);
    if (view.Format == DXGI_FORMAT_R32_TYPELESS) EXPECT(view.Buffer.FirstElement % 4 == 0);
    views.emplace_back(resource, state);
}

template <typename Table>
Table &writable(const Table *table) {
    DWORD old_protection;
    VirtualProtect(const_cast<Table *>(table), sizeof *table, PAGE_READWRITE, &old_protection);
    return *const_cast<Table *>(table);
}

inline void watch_lists(ID3D12GraphicsCommandListVtbl &table) {
    real_list = table;
    table.ResourceBarrier = [](auto *list, UINT count, const D3D12_RESOURCE_BARRIER *barriers) {
        for (UINT i = 0; i < count; i++) {
            has_uav_barrier |= barriers[i].Type == D3D12_RESOURCE_BARRIER_TYPE_UAV;
            if (barriers[i].Type != D3D12_RESOURCE_BARRIER_TYPE_TRANSITION) continue;
            const auto &transition = barriers[i].Transition;
            EXPECT(transition.StateBefore == state_of(transition.pResource));
            EXPECT(transition.StateBefore != transition.StateAfter);
            states[transition.pResource] = transition.StateAfter;
        }
        real_list.ResourceBarrier(list, count, barriers);
    };
    table.CopyBufferRegion = [](auto *list, auto *to, UINT64 to_offset, auto *from, UINT64 from_offset, UINT64 bytes) {
        EXPECT(!can_change_state(to) || state_of(to) == D3D12_RESOURCE_STATE_COPY_DEST);
        EXPECT(!can_change_state(from) || state_of(from) == D3D12_RESOURCE_STATE_COPY_SOURCE);
        EXPECT(to_offset + bytes <= description_of(to).Width && from_offset + bytes <= description_of(from).Width);
        copies += can_change_state(to) && can_change_state(from);
        real_list.CopyBufferRegion(list, to, to_offset, from, from_offset, bytes);
    };
    table.Dispatch = [](auto *list, UINT x, UINT y, UINT z) {
        EXPECT(has_uav_barrier);
        for (auto [resource, state] : views) EXPECT(state_of(resource) == state);
        real_list.Dispatch(list, x, y, z);
    };
    table.Close = [](auto *list) {
        for (auto [resource, state] : states) EXPECT(is_temporary[resource] || state == resting_state);
        states.clear();
        views.clear();
        has_uav_barrier = false;
        return real_list.Close(list);
    };
}

inline void watch_device(ID3D12DeviceVtbl &table) {
    real_device = table;
    table.CreateCommandList = [](auto *device, UINT node, auto type, auto *allocator, auto *state, REFIID id, void **list) {
        HRESULT status = real_device.CreateCommandList(device, node, type, allocator, state, id, list);
        if (!real_list.Close) watch_lists(writable(static_cast<ID3D12GraphicsCommandList *>(*list)->lpVtbl));
        return status;
    };
    table.CreateCommittedResource = [](auto *device, auto *heap, auto flags, auto *description, auto state, auto *clear,
                                       REFIID id, void **made) {
        HRESULT status = real_device.CreateCommittedResource(device, heap, flags, description, state, clear, id, made);
        auto *resource = static_cast<ID3D12Resource *>(*made);
        is_temporary[resource] = state == D3D12_RESOURCE_STATE_COMMON;
        if (is_temporary[resource]) states[resource] = state;
        return status;
    };
    table.CreateShaderResourceView = [](auto *device, auto *resource, auto *view, auto place) {
        note_view(resource, *view, D3D12_RESOURCE_STATE_NON_PIXEL_SHADER_RESOURCE);
        real_device.CreateShaderResourceView(device, resource, view, place);
    };
    table.CreateUnorderedAccessView = [](auto *device, auto *resource, auto *counter, auto *view, auto place) {
        note_view(resource, *view, D3D12_RESOURCE_STATE_UNORDERED_ACCESS);
        real_device.CreateUnorderedAccessView(device, resource, counter, view, place);
    };
    table.CreateComputePipelineState = [](auto *device, auto *description, REFIID id, void **made) {
        std::string_view bytecode(static_cast<const char *>(description->CS.pShaderBytecode), description->CS.BytecodeLength);
        dxil_shaders += bytecode.find("DXIL") != bytecode.npos;
        return real_device.CreateComputePipelineState(device, description, id, made);
    };
    table.CheckFeatureSupport = [](auto *device, auto feature, void *data, UINT bytes) -> HRESULT {
        // The caller has put the model that it asks about in `data`.
        if (feature == D3D12_FEATURE_SHADER_MODEL && claims_shader_model_6) return S_OK;
        HRESULT status = real_device.CheckFeatureSupport(device, feature, data, bytes);
        if (feature == D3D12_FEATURE_D3D12_OPTIONS && denies_doubles) {
            static_cast<D3D12_FEATURE_DATA_D3D12_OPTIONS *>(data)->DoublePrecisionFloatShaderOps = FALSE;
        }
        return status;
    };
}

inline void install(void *device) {
    watch_device(writable(static_cast<ID3D12Device *>(device)->lpVtbl));
}

}  // namespace spy
