// Records one dispatch: its views, its constants and the barriers around it.
//
// Halide's runtime takes every buffer to be in the UNORDERED_ACCESS state between command lists. Each list here starts
// from that state and returns to it.
#pragma once

#include "frames.h"
#include "programs.h"

namespace {

constexpr auto writable_state = D3D12_RESOURCE_STATE_UNORDERED_ACCESS;
constexpr auto read_only_state = D3D12_RESOURCE_STATE_NON_PIXEL_SHADER_RESOURCE;

uint64_t round_up(uint64_t bytes, uint64_t multiple) {
    return (bytes + multiple - 1) / multiple * multiple;
}

class Dispatch {
public:
    Dispatch(ID3D12Device *device, Frame &frame, const Table &table, const Program &program, const Launch &launch,
             Reason &reason)
        : device(device), frame(frame), commands(frame.commands), program(program), kernel(*program.kernel),
          bindings(table[kernel.bindings]), constants(table[kernel.constants]), launch(launch), reason(reason) {}

    bool record() {
        if (!hold_arguments()) return false;
        for (uint32_t i = 0; i < bindings.count; i++) {
            if (needs_copy(i) && !copy_in(i)) return false;
            if (!describe_argument(i)) return false;
        }
        if (kernel.scratch_words_per_thread && !add_scratch()) return false;

        // An earlier dispatch may have written any of the buffers.
        D3D12_RESOURCE_BARRIER earlier_writes = {D3D12_RESOURCE_BARRIER_TYPE_UAV};
        commands->ResourceBarrier(1, &earlier_writes);
        transition_read_only_arguments(writable_state, read_only_state);

        commands->SetDescriptorHeaps(1, &frame.descriptors);
        commands->SetComputeRootSignature(program.root_signature);
        commands->SetPipelineState(program.pipeline_state);
        UINT parameter = 0;
        if (bindings.count || kernel.scratch_words_per_thread) {
            commands->SetComputeRootDescriptorTable(parameter++, frame.descriptors->GetGPUDescriptorHandleForHeapStart());
        }
        if (constant_words() && !set_constants(parameter)) return false;
        commands->Dispatch(launch.blocks[0], launch.blocks[1], launch.blocks[2]);

        transition_read_only_arguments(read_only_state, writable_state);
        for (uint32_t i = 0; i < bindings.count; i++) {
            if (frame.slots[i].temporary && bindings.first[i].is_writable) copy_out(frame.slots[i]);
        }
        return true;
    }

private:
    ID3D12Device *const device;
    Frame &frame;
    ID3D12GraphicsCommandList *const commands;
    const Program &program;
    const Kernel &kernel;
    const Items<Binding> bindings;
    const Items<Constant> constants;
    const Launch &launch;
    Reason &reason;

    const HalideBuffer &halide_buffer(uint32_t index) const {
        return *static_cast<const HalideBuffer *>(launch.arguments[bindings.first[index].argument]);
    }

    bool hold_arguments() {
        for (uint32_t i = 0; i < bindings.count; i++) {
            const DeviceBuffer *buffer = device_buffer_of(halide_buffer(i), reason);
            if (!buffer) return false;
            buffer->resource->AddRef();
            frame.slots[i] = {buffer->resource, buffer->first_byte, buffer->bytes};
        }
        return true;
    }

    // Whether the kernel must see a copy of an argument, because Direct3D cannot give it the view that it needs.
    bool needs_copy(uint32_t index) const {
        const Binding &binding = bindings.first[index];
        const Slot &slot = frame.slots[index];
        if (binding.view == View::Raw) {
            bool is_aligned = slot.first_byte % D3D12_RAW_UAV_SRV_BYTE_ALIGNMENT == 0;
            bool has_last_word = slot.first_byte + round_up(slot.bytes, 4) <= slot.argument->GetDesc().Width;
            if (!is_aligned || !has_last_word) return true;
        }
        // A resource has one state, though several crops of it may be arguments.
        for (uint32_t other = 0; other < bindings.count && !binding.is_writable; other++) {
            if (bindings.first[other].is_writable && frame.slots[other].argument == slot.argument) return true;
        }
        return false;
    }

    bool overlaps_a_writable_view(uint32_t index) const {
        const Slot &slot = frame.slots[index];
        for (uint32_t i = 0; i < bindings.count; i++) {
            const Slot &other = frame.slots[i];
            if (i == index || !bindings.first[i].is_writable || other.argument != slot.argument) continue;
            if (other.first_byte < slot.first_byte + slot.bytes && slot.first_byte < other.first_byte + other.bytes) return true;
        }
        return false;
    }

    bool create_buffer(D3D12_HEAP_TYPE heap_type, uint64_t bytes, D3D12_RESOURCE_STATES state, ID3D12Resource **buffer) {
        D3D12_HEAP_PROPERTIES heap = {heap_type};
        D3D12_RESOURCE_DESC description = {D3D12_RESOURCE_DIMENSION_BUFFER};
        description.Width = bytes;
        description.Height = description.DepthOrArraySize = description.MipLevels = description.SampleDesc.Count = 1;
        description.Layout = D3D12_TEXTURE_LAYOUT_ROW_MAJOR;
        if (heap_type == D3D12_HEAP_TYPE_DEFAULT) description.Flags = D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS;
        HRESULT status = device->CreateCommittedResource(&heap, D3D12_HEAP_FLAG_NONE, &description, state, nullptr,
                                                         IID_PPV_ARGS(buffer));
        return check(status, "allocating a temporary buffer", reason);
    }

    // A buffer in the default heap starts in the COMMON state, whichever is asked for.
    bool create_temporary(Slot &slot, uint64_t bytes, D3D12_RESOURCE_STATES state) {
        if (!create_buffer(D3D12_HEAP_TYPE_DEFAULT, bytes, D3D12_RESOURCE_STATE_COMMON, &slot.temporary)) return false;
        transition(slot.temporary, D3D12_RESOURCE_STATE_COMMON, state);
        return true;
    }

    void transition(ID3D12Resource *resource, D3D12_RESOURCE_STATES before, D3D12_RESOURCE_STATES after) {
        D3D12_RESOURCE_BARRIER barrier = {D3D12_RESOURCE_BARRIER_TYPE_TRANSITION};
        barrier.Transition = {resource, D3D12_RESOURCE_BARRIER_ALL_SUBRESOURCES, before, after};
        commands->ResourceBarrier(1, &barrier);
    }

    bool is_read_in_place(uint32_t index) const {
        return !bindings.first[index].is_writable && !frame.slots[index].temporary;
    }

    // Each resource changes state once, however many arguments lie in it.
    void transition_read_only_arguments(D3D12_RESOURCE_STATES before, D3D12_RESOURCE_STATES after) {
        for (uint32_t i = 0; i < bindings.count; i++) {
            bool is_first_use = is_read_in_place(i);
            for (uint32_t earlier = 0; earlier < i && is_first_use; earlier++) {
                is_first_use = !is_read_in_place(earlier) || frame.slots[earlier].argument != frame.slots[i].argument;
            }
            if (is_first_use) transition(frame.slots[i].argument, before, after);
        }
    }

    bool copy_in(uint32_t index) {
        Slot &slot = frame.slots[index];
        bool is_writable = bindings.first[index].is_writable;
        if (is_writable && overlaps_a_writable_view(index)) {
            return fail(reason, "a buffer that it updates atomically overlaps another, and is not aligned to 16 bytes");
        }
        if (!create_temporary(slot, round_up(slot.bytes, 4), D3D12_RESOURCE_STATE_COPY_DEST)) return false;
        transition(slot.argument, writable_state, D3D12_RESOURCE_STATE_COPY_SOURCE);
        commands->CopyBufferRegion(slot.temporary, 0, slot.argument, slot.first_byte, slot.bytes);
        transition(slot.argument, D3D12_RESOURCE_STATE_COPY_SOURCE, writable_state);
        transition(slot.temporary, D3D12_RESOURCE_STATE_COPY_DEST, is_writable ? writable_state : read_only_state);
        return true;
    }

    void copy_out(const Slot &slot) {
        transition(slot.temporary, writable_state, D3D12_RESOURCE_STATE_COPY_SOURCE);
        transition(slot.argument, writable_state, D3D12_RESOURCE_STATE_COPY_DEST);
        commands->CopyBufferRegion(slot.argument, slot.first_byte, slot.temporary, 0, slot.bytes);
        transition(slot.argument, D3D12_RESOURCE_STATE_COPY_DEST, writable_state);
    }

    bool describe_argument(uint32_t index) {
        const Binding &binding = bindings.first[index];
        const Slot &slot = frame.slots[index];
        uint32_t element_bytes = binding.view == View::Typed ? (halide_buffer(index).type_bits + 7) / 8 : 4;
        uint64_t elements = round_up(slot.bytes, element_bytes) / element_bytes;
        if (binding.view == View::Typed && elements > max_view_elements) {
            reason << "a buffer has " << elements << " elements, and Direct3D 12 allows a typed view " << max_view_elements;
            return false;
        }
        ID3D12Resource *resource = slot.temporary ? slot.temporary : slot.argument;
        uint32_t first_element = slot.temporary ? 0 : slot.first_byte / element_bytes;
        describe(index, binding, resource, first_element, UINT(elements));
        return true;
    }

    void describe(uint32_t index, const Binding &binding, ID3D12Resource *resource, UINT first_element, UINT elements) {
        D3D12_CPU_DESCRIPTOR_HANDLE place = frame.descriptors->GetCPUDescriptorHandleForHeapStart();
        place.ptr += index * device->GetDescriptorHandleIncrementSize(D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV);
        UINT stride = binding.view == View::Structured ? 4 : 0;
        bool is_raw = binding.view == View::Raw;
        if (binding.is_writable) {
            D3D12_UNORDERED_ACCESS_VIEW_DESC view = {binding.format, D3D12_UAV_DIMENSION_BUFFER};
            view.Buffer = {first_element, elements, stride, 0, is_raw ? D3D12_BUFFER_UAV_FLAG_RAW : D3D12_BUFFER_UAV_FLAG_NONE};
            device->CreateUnorderedAccessView(resource, nullptr, &view, place);
        } else {
            D3D12_SHADER_RESOURCE_VIEW_DESC view = {binding.format, D3D12_SRV_DIMENSION_BUFFER,
                                                    D3D12_DEFAULT_SHADER_4_COMPONENT_MAPPING};
            view.Buffer = {first_element, elements, stride, is_raw ? D3D12_BUFFER_SRV_FLAG_RAW : D3D12_BUFFER_SRV_FLAG_NONE};
            device->CreateShaderResourceView(resource, &view, place);
        }
    }

    bool add_scratch() {
        // A block that is too large runs on a group of up to 1,024 threads.
        const int *threads = launch.threads;
        uint64_t words = fits_one_group(threads) ? threads[0] * threads[1] * threads[2] : max_threads;
        words *= kernel.scratch_words_per_thread;
        for (int axis = 0; axis < 3 && words <= max_view_elements; axis++) words *= launch.blocks[axis];
        if (words > max_view_elements) {
            return fail(reason, "its threads' arrays need a scratch buffer of over 512 MiB; launch fewer at a time");
        }
        Slot &slot = frame.slots[bindings.count];
        if (!create_temporary(slot, 4 * words, writable_state)) return false;
        describe(bindings.count, {0, View::Typed, DXGI_FORMAT_R32_UINT, true}, slot.temporary, 0, UINT(words));
        return true;
    }

    uint32_t constant_words() const { return constants.count + (kernel.scratch_words_per_thread ? 2 : 0); }

    void write_constants(uint32_t *words) const {
        for (const Constant &constant : constants) {
            uint32_t bits = 0;
            memcpy(&bits, static_cast<const char *>(launch.arguments[constant.argument]) + constant.first_byte, constant.bytes);
            int unused_bits = 32 - 8 * constant.bytes;
            *words++ = constant.is_signed ? int32_t(bits << unused_bits) >> unused_bits : bits;
        }
        if (kernel.scratch_words_per_thread) memcpy(words, launch.blocks, 2 * sizeof launch.blocks[0]);
    }

    bool set_constants(UINT parameter) {
        if (kernel.has_root_constants) {
            uint32_t words[D3D12_MAX_ROOT_COST];
            write_constants(words);
            commands->SetComputeRoot32BitConstants(parameter, constant_words(), words, 0);
            return true;
        }
        uint64_t bytes = round_up(4 * constant_words(), D3D12_CONSTANT_BUFFER_DATA_PLACEMENT_ALIGNMENT);
        if (!create_buffer(D3D12_HEAP_TYPE_UPLOAD, bytes, D3D12_RESOURCE_STATE_GENERIC_READ, &frame.constants)) return false;
        const D3D12_RANGE nothing_read = {};
        void *mapped;
        if (!check(frame.constants->Map(0, &nothing_read, &mapped), "Map", reason)) return false;
        write_constants(static_cast<uint32_t *>(mapped));
        frame.constants->Unmap(0, nullptr);
        commands->SetComputeRootConstantBufferView(parameter, frame.constants->GetGPUVirtualAddress());
        return true;
    }
};

}  // namespace
