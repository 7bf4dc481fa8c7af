// What a dispatch uses until the device has finished it, and the fence that says when that is.
#pragma once

#include "halide_runtime.h"

namespace {

// The place of one descriptor.
struct Slot {
    // Halide's resource. Halide frees it without regard to the launcher's fence, so a reference is held.
    ID3D12Resource *argument;
    // The part of it that is the argument.
    uint32_t first_byte;
    uint32_t bytes;
    // A buffer that the kernel sees in its place, or the scratch buffer.
    ID3D12Resource *temporary;
};

struct Frame {
    ID3D12CommandAllocator *allocator;
    ID3D12GraphicsCommandList *commands;
    ID3D12DescriptorHeap *descriptors;
    Slot *slots;
    // Constants that are too many for the root signature.
    ID3D12Resource *constants;
    uint64_t fence_value;
};

// A ring of frames on one device.
class Frames {
public:
    ID3D12Device *device;
    // The most descriptors that any kernel has.
    uint32_t slot_count;

    // A frame whose command list is open. It must go to `submit` or `abandon`.
    Frame *begin(const Context &context, Reason &reason) {
        if (!fence && !check(device->CreateFence(0, D3D12_FENCE_FLAG_NONE, IID_PPV_ARGS(&fence)), "CreateFence", reason)) {
            return nullptr;
        }
        Frame *frame = idle_frame(reason);
        if (!frame) return nullptr;
        bool is_open = frame->commands ? reopen(*frame, reason) : create(*frame, context.queue->GetDesc().Type, reason);
        if (is_open) return frame;
        destroy(*frame);
        return nullptr;
    }

    bool submit(const Context &context, Frame &frame, Reason &reason) {
        if (!check(frame.commands->Close(), "recording the dispatch", reason)) {
            // A list that has failed to close cannot be reset.
            destroy(frame);
            return false;
        }
        ID3D12CommandList *list = frame.commands;
        context.queue->ExecuteCommandLists(1, &list);
        if (!check(context.queue->Signal(fence, last_fence_value + 1), "Signal", reason)) return false;
        frame.fence_value = ++last_fence_value;
        return true;
    }

    void abandon(Frame &frame) { destroy(frame); }

    // Waits for every dispatch, and lets go of their buffers.
    bool finish(Reason &reason) {
        bool has_finished = wait_for(last_fence_value, reason);
        for (Frame &frame : ring) release_buffers(frame);
        return has_finished;
    }

    // Call `finish` first.
    void clear() {
        for (Frame &frame : ring) destroy(frame);
        release(fence);
        last_fence_value = 0;
    }

private:
    Frame ring[8];
    ID3D12Fence *fence;
    uint64_t last_fence_value;

    bool wait_for(uint64_t fence_value, Reason &reason) {
        if (!fence) return true;
        // With no event, the call itself waits. The loss of the device completes every fence.
        bool is_pending = fence->GetCompletedValue() < fence_value;
        if (is_pending && !check(fence->SetEventOnCompletion(fence_value, nullptr), "waiting for a kernel", reason)) return false;
        return check(device->GetDeviceRemovedReason(), "the device", reason);
    }

    // The first frame that the device has finished, or else the oldest once it has.
    Frame *idle_frame(Reason &reason) {
        uint64_t completed = fence->GetCompletedValue();
        Frame *idle = nullptr;
        Frame *oldest = &ring[0];
        for (Frame &frame : ring) {
            if (frame.fence_value < oldest->fence_value) oldest = &frame;
            if (frame.fence_value > completed) continue;
            release_buffers(frame);
            if (!idle) idle = &frame;
        }
        if (idle) return idle;
        if (!wait_for(oldest->fence_value, reason)) return nullptr;
        release_buffers(*oldest);
        return oldest;
    }

    bool create(Frame &frame, D3D12_COMMAND_LIST_TYPE type, Reason &reason) {
        frame.slots = allocate<Slot>(slot_count);
        if (!frame.slots) return fail(reason, "there is no memory left");
        D3D12_DESCRIPTOR_HEAP_DESC heap = {D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV, slot_count,
                                           D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE};
        HRESULT status = device->CreateDescriptorHeap(&heap, IID_PPV_ARGS(&frame.descriptors));
        if (!check(status, "CreateDescriptorHeap", reason)) return false;
        status = device->CreateCommandAllocator(type, IID_PPV_ARGS(&frame.allocator));
        if (!check(status, "CreateCommandAllocator", reason)) return false;
        status = device->CreateCommandList(0, type, frame.allocator, nullptr, IID_PPV_ARGS(&frame.commands));
        return check(status, "CreateCommandList", reason);
    }

    static bool reopen(Frame &frame, Reason &reason) {
        return check(frame.allocator->Reset(), "resetting a command allocator", reason) &&
               check(frame.commands->Reset(frame.allocator, nullptr), "resetting a command list", reason);
    }

    void release_buffers(Frame &frame) {
        for (uint32_t i = 0; frame.slots && i < slot_count; i++) {
            release(frame.slots[i].argument);
            release(frame.slots[i].temporary);
        }
        release(frame.constants);
    }

    void destroy(Frame &frame) {
        release(frame.commands);
        release(frame.allocator);
        release(frame.descriptors);
        release_buffers(frame);
        free(frame.slots);
        frame = {};
    }
};

}  // namespace
