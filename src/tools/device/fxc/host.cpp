// Compiles shaders with FXC and runs them on Direct3D 12, request after request, until its input ends.
//
//     x86_64-w64-mingw32-g++-posix -O1 -std=c++17 -static host.cpp -ld3d12 -o fxc-host.exe
//
// It first prints a greeting. After that, a word is 32 bits, little-endian, and a blob is a word that gives a length,
// then that many bytes. A list is a word that gives a count, then the items.
//
//     request:  source, entry, list of (macro name, value), three group counts, list of resources
//     resource: 'b' | 't' | 'u', register, DXGI format, element bytes, texture dimensions or 0, three extents, data
//     reply:    status, messages, DXBC listing, FXC's microseconds, list of each resource's final data
//
// A request with no resources is only compiled. If its first group count is 1, the reply's list holds the bytecode.
#include <windows.h>

#include <d3d12.h>
#include <d3dcompiler.h>
#include <fcntl.h>
#include <io.h>
#include <wrl/client.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

using Microsoft::WRL::ComPtr;

namespace {

enum Status : uint32_t { Done, Refused, DeviceFailed };

// FXC loops for ever on some shaders, and so does some of the code that it gets wrong.
constexpr DWORD time_limit_ms = 60'000;

uint32_t read_word() {
    uint32_t word;
    if (fread(&word, sizeof word, 1, stdin) != 1) ExitProcess(0);
    return word;
}

std::string read_blob() {
    std::string blob(read_word(), '\0');
    if (fread(blob.data(), 1, blob.size(), stdin) != blob.size()) ExitProcess(1);
    return blob;
}

void write_word(uint32_t word) { fwrite(&word, sizeof word, 1, stdout); }

void write_blob(const std::string &blob) {
    write_word(uint32_t(blob.size()));
    fwrite(blob.data(), 1, blob.size(), stdout);
}

void check(HRESULT status, const char *step) {
    char code[16];
    snprintf(code, sizeof code, "%#lx", status);
    if (FAILED(status)) throw std::runtime_error(std::string(step) + " gave " + code);
}

// Members are initialised in order, so constructing one reads it from the request.
struct Resource {
    uint32_t register_class = read_word();
    uint32_t register_index = read_word();
    DXGI_FORMAT format = DXGI_FORMAT(read_word());
    uint32_t element_bytes = read_word();
    uint32_t dimensions = read_word();
    uint32_t extents[3] = {read_word(), read_word(), read_word()};
    std::string data = read_blob();

    ComPtr<ID3D12Resource> memory, upload, readback;
    // Where a texture's rows lie in the staging buffers. A buffer is one row.
    D3D12_PLACED_SUBRESOURCE_FOOTPRINT footprint = {};

    size_t rows() const { return size_t(extents[1]) * extents[2]; }
    size_t row_bytes() const { return data.size() / rows(); }
    UINT elements() const { return std::max<UINT>(1, UINT((data.size() + element_bytes - 1) / element_bytes)); }
    UINT padded_bytes() const { return (elements() * element_bytes + 255) & ~255u; }
};

class Device {
public:
    Device() {
        check(D3D12CreateDevice(nullptr, D3D_FEATURE_LEVEL_11_0, IID_PPV_ARGS(&device)), "D3D12CreateDevice");
        D3D12_COMMAND_QUEUE_DESC description = {D3D12_COMMAND_LIST_TYPE_COMPUTE};
        check(device->CreateCommandQueue(&description, IID_PPV_ARGS(&queue)), "CreateCommandQueue");
    }

    // Replaces each resource's data with what the dispatch leaves there.
    void run(ID3DBlob *code, const uint32_t groups[3], std::vector<Resource> &resources) {
        ComPtr<ID3D12RootSignature> signature = root_signature(resources);
        D3D12_COMPUTE_PIPELINE_STATE_DESC shader = {signature.Get(), {code->GetBufferPointer(), code->GetBufferSize()}};
        ComPtr<ID3D12PipelineState> pipeline;
        check(device->CreateComputePipelineState(&shader, IID_PPV_ARGS(&pipeline)), "CreateComputePipelineState");

        const auto heap_type = D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV;
        D3D12_DESCRIPTOR_HEAP_DESC table = {heap_type, UINT(resources.size()), D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE};
        ComPtr<ID3D12DescriptorHeap> heap;
        check(device->CreateDescriptorHeap(&table, IID_PPV_ARGS(&heap)), "CreateDescriptorHeap");
        const auto list_type = D3D12_COMMAND_LIST_TYPE_COMPUTE;
        ComPtr<ID3D12CommandAllocator> allocator;
        check(device->CreateCommandAllocator(list_type, IID_PPV_ARGS(&allocator)), "CreateCommandAllocator");
        check(device->CreateCommandList(0, list_type, allocator.Get(), pipeline.Get(), IID_PPV_ARGS(&commands)),
              "CreateCommandList");

        D3D12_CPU_DESCRIPTOR_HANDLE slot = heap->GetCPUDescriptorHandleForHeapStart();
        for (Resource &resource : resources) {
            upload(resource);
            describe(resource, slot);
            slot.ptr += device->GetDescriptorHandleIncrementSize(heap_type);
        }
        commands->SetDescriptorHeaps(1, heap.GetAddressOf());
        commands->SetComputeRootSignature(signature.Get());
        commands->SetComputeRootDescriptorTable(0, heap->GetGPUDescriptorHandleForHeapStart());
        commands->Dispatch(groups[0], groups[1], groups[2]);
        for (Resource &resource : resources) {
            transition(resource, state_in_shader(resource), D3D12_RESOURCE_STATE_COPY_SOURCE);
            copy(resource, resource.readback.Get(), resource.memory.Get());
        }
        finish();
        for (Resource &resource : resources) {
            const char *mapped = map(resource.readback.Get());
            for (size_t row = 0, size = resource.row_bytes(); row < resource.rows(); row++) {
                std::copy_n(mapped + row * resource.footprint.Footprint.RowPitch, size, &resource.data[row * size]);
            }
        }
    }

private:
    ComPtr<ID3D12Device> device;
    ComPtr<ID3D12CommandQueue> queue;
    ComPtr<ID3D12GraphicsCommandList> commands;

    // One table, with a range for each resource.
    ComPtr<ID3D12RootSignature> root_signature(const std::vector<Resource> &resources) {
        std::vector<D3D12_DESCRIPTOR_RANGE> ranges;
        for (const Resource &resource : resources) {
            auto type = resource.register_class == 'b'   ? D3D12_DESCRIPTOR_RANGE_TYPE_CBV
                        : resource.register_class == 't' ? D3D12_DESCRIPTOR_RANGE_TYPE_SRV
                                                         : D3D12_DESCRIPTOR_RANGE_TYPE_UAV;
            ranges.push_back({type, 1, resource.register_index, 0, UINT(ranges.size())});
        }
        D3D12_ROOT_PARAMETER table = {D3D12_ROOT_PARAMETER_TYPE_DESCRIPTOR_TABLE};
        table.DescriptorTable = {UINT(ranges.size()), ranges.data()};
        D3D12_ROOT_SIGNATURE_DESC description = {1, &table};
        ComPtr<ID3DBlob> blob;
        check(D3D12SerializeRootSignature(&description, D3D_ROOT_SIGNATURE_VERSION_1, &blob, nullptr),
              "D3D12SerializeRootSignature");
        ComPtr<ID3D12RootSignature> signature;
        check(device->CreateRootSignature(0, blob->GetBufferPointer(), blob->GetBufferSize(), IID_PPV_ARGS(&signature)),
              "CreateRootSignature");
        return signature;
    }

    static D3D12_RESOURCE_DESC buffer_of(UINT64 bytes) {
        return {D3D12_RESOURCE_DIMENSION_BUFFER, 0, bytes, 1, 1, 1, DXGI_FORMAT_UNKNOWN, {1, 0},
                D3D12_TEXTURE_LAYOUT_ROW_MAJOR};
    }

    ComPtr<ID3D12Resource> create(D3D12_HEAP_TYPE type, const D3D12_RESOURCE_DESC &description) {
        D3D12_HEAP_PROPERTIES heap = {type};
        auto state = type == D3D12_HEAP_TYPE_UPLOAD ? D3D12_RESOURCE_STATE_GENERIC_READ : D3D12_RESOURCE_STATE_COPY_DEST;
        ComPtr<ID3D12Resource> made;
        check(device->CreateCommittedResource(&heap, D3D12_HEAP_FLAG_NONE, &description, state, nullptr,
                                              IID_PPV_ARGS(&made)),
              "CreateCommittedResource");
        return made;
    }

    static char *map(ID3D12Resource *staging) {
        void *mapped;
        check(staging->Map(0, nullptr, &mapped), "Map");
        return static_cast<char *>(mapped);
    }

    void upload(Resource &resource) {
        UINT64 staged_bytes = resource.padded_bytes();
        D3D12_RESOURCE_DESC description = buffer_of(staged_bytes);
        if (resource.dimensions) {
            auto kind = D3D12_RESOURCE_DIMENSION(D3D12_RESOURCE_DIMENSION_BUFFER + resource.dimensions);
            const uint32_t *extents = resource.extents;
            description = {kind, 0, extents[0], extents[1], UINT16(extents[2]), 1, resource.format, {1, 0}};
            device->GetCopyableFootprints(&description, 0, 1, 0, &resource.footprint, nullptr, nullptr, &staged_bytes);
        }
        description.Flags = D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS;
        resource.memory = create(D3D12_HEAP_TYPE_DEFAULT, description);
        resource.upload = create(D3D12_HEAP_TYPE_UPLOAD, buffer_of(staged_bytes));
        resource.readback = create(D3D12_HEAP_TYPE_READBACK, buffer_of(staged_bytes));

        char *mapped = map(resource.upload.Get());
        std::fill_n(mapped, staged_bytes, 0);
        for (size_t row = 0, size = resource.row_bytes(); row < resource.rows(); row++) {
            std::copy_n(&resource.data[row * size], size, mapped + row * resource.footprint.Footprint.RowPitch);
        }
        resource.upload->Unmap(0, nullptr);
        copy(resource, resource.memory.Get(), resource.upload.Get());
        transition(resource, D3D12_RESOURCE_STATE_COPY_DEST, state_in_shader(resource));
    }

    void copy(const Resource &resource, ID3D12Resource *to, ID3D12Resource *from) {
        if (!resource.dimensions) return commands->CopyBufferRegion(to, 0, from, 0, resource.padded_bytes());
        auto locate = [&](ID3D12Resource *side) {
            D3D12_TEXTURE_COPY_LOCATION location = {side, D3D12_TEXTURE_COPY_TYPE_SUBRESOURCE_INDEX};
            if (side != resource.memory.Get()) {
                location.Type = D3D12_TEXTURE_COPY_TYPE_PLACED_FOOTPRINT;
                location.PlacedFootprint = resource.footprint;
            }
            return location;
        };
        D3D12_TEXTURE_COPY_LOCATION target = locate(to), source = locate(from);
        commands->CopyTextureRegion(&target, 0, 0, 0, &source, nullptr);
    }

    static D3D12_RESOURCE_STATES state_in_shader(const Resource &resource) {
        return resource.register_class == 'b'   ? D3D12_RESOURCE_STATE_VERTEX_AND_CONSTANT_BUFFER
               : resource.register_class == 't' ? D3D12_RESOURCE_STATE_NON_PIXEL_SHADER_RESOURCE
                                                : D3D12_RESOURCE_STATE_UNORDERED_ACCESS;
    }

    void transition(const Resource &resource, D3D12_RESOURCE_STATES from, D3D12_RESOURCE_STATES to) {
        D3D12_RESOURCE_BARRIER barrier = {D3D12_RESOURCE_BARRIER_TYPE_TRANSITION};
        barrier.Transition = {resource.memory.Get(), D3D12_RESOURCE_BARRIER_ALL_SUBRESOURCES, from, to};
        commands->ResourceBarrier(1, &barrier);
    }

    void describe(const Resource &resource, D3D12_CPU_DESCRIPTOR_HANDLE slot) {
        const bool raw = resource.format == DXGI_FORMAT_R32_TYPELESS;
        const UINT stride = resource.format == DXGI_FORMAT_UNKNOWN ? resource.element_bytes : 0;
        if (resource.register_class == 'b') {
            D3D12_CONSTANT_BUFFER_VIEW_DESC view = {resource.memory->GetGPUVirtualAddress(), resource.padded_bytes()};
            device->CreateConstantBufferView(&view, slot);
        } else if (resource.register_class == 't') {
            D3D12_SHADER_RESOURCE_VIEW_DESC view = {resource.format, D3D12_SRV_DIMENSION_BUFFER,
                                                    D3D12_DEFAULT_SHADER_4_COMPONENT_MAPPING};
            view.Buffer = {0, resource.elements(), stride, raw ? D3D12_BUFFER_SRV_FLAG_RAW : D3D12_BUFFER_SRV_FLAG_NONE};
            device->CreateShaderResourceView(resource.memory.Get(), &view, slot);
        } else if (resource.dimensions) {
            device->CreateUnorderedAccessView(resource.memory.Get(), nullptr, nullptr, slot);
        } else {
            D3D12_UNORDERED_ACCESS_VIEW_DESC view = {resource.format, D3D12_UAV_DIMENSION_BUFFER};
            auto flags = raw ? D3D12_BUFFER_UAV_FLAG_RAW : D3D12_BUFFER_UAV_FLAG_NONE;
            view.Buffer = {0, resource.elements(), stride, 0, flags};
            device->CreateUnorderedAccessView(resource.memory.Get(), nullptr, &view, slot);
        }
    }

    void finish() {
        check(commands->Close(), "Close");
        ID3D12CommandList *list = commands.Get();
        queue->ExecuteCommandLists(1, &list);
        ComPtr<ID3D12Fence> fence;
        check(device->CreateFence(0, D3D12_FENCE_FLAG_NONE, IID_PPV_ARGS(&fence)), "CreateFence");
        check(queue->Signal(fence.Get(), 1), "Signal");
        static HANDLE finished = CreateEventA(nullptr, FALSE, FALSE, nullptr);
        check(fence->SetEventOnCompletion(1, finished), "SetEventOnCompletion");
        WaitForSingleObject(finished, INFINITE);
    }
};

std::string text_of(const ComPtr<ID3DBlob> &blob) {
    return blob ? static_cast<const char *>(blob->GetBufferPointer()) : "";
}

void serve_one(pD3DCompile compile, pD3DDisassemble disassemble) {
    const std::string source = read_blob(), entry = read_blob();
    std::vector<std::string> macro_text(2 * read_word());
    std::generate(macro_text.begin(), macro_text.end(), read_blob);
    const uint32_t groups[3] = {read_word(), read_word(), read_word()};
    std::vector<Resource> resources(read_word());

    std::vector<D3D_SHADER_MACRO> macros;
    for (size_t i = 0; i < macro_text.size(); i += 2) macros.push_back({macro_text[i].c_str(), macro_text[i + 1].c_str()});
    macros.push_back({nullptr, nullptr});

    HANDLE watchdog;
    auto give_up = [](void *, BOOLEAN) { TerminateProcess(GetCurrentProcess(), 1); };
    CreateTimerQueueTimer(&watchdog, nullptr, give_up, nullptr, time_limit_ms, 0, 0);

    // The one flag that Halide's runtime passes.
    const UINT unbounded_descriptor_tables = 1 << 20;
    ComPtr<ID3DBlob> code, diagnostics, listing;
    const auto start = std::chrono::steady_clock::now();
    const HRESULT result = compile(source.data(), source.size(), "kernel.hlsl", macros.data(), nullptr, entry.c_str(),
                                   "cs_5_1", unbounded_descriptor_tables, 0, &code, &diagnostics);
    const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
    Status status = FAILED(result) ? Refused : Done;
    std::string messages = text_of(diagnostics);
    if (status == Done) disassemble(code->GetBufferPointer(), code->GetBufferSize(), 0, nullptr, &listing);
    if (status == Done && !resources.empty()) {
        try {
            static Device device;
            device.run(code.Get(), groups, resources);
        } catch (const std::runtime_error &error) {
            status = DeviceFailed;
            messages = error.what();
        }
    }
    DeleteTimerQueueTimer(nullptr, watchdog, INVALID_HANDLE_VALUE);

    write_word(status);
    write_blob(messages);
    write_blob(text_of(listing));
    write_word(uint32_t(elapsed.count()));
    if (status == Done && resources.empty() && groups[0] == 1) {
        write_word(1);
        return write_blob({static_cast<const char *>(code->GetBufferPointer()), code->GetBufferSize()});
    }
    write_word(uint32_t(resources.size()));
    for (const Resource &resource : resources) write_blob(resource.data);
}

}  // namespace

int main() {
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
    // A crash must end the process, not wait behind a dialog.
    SetUnhandledExceptionFilter([](EXCEPTION_POINTERS *) -> LONG { return EXCEPTION_EXECUTE_HANDLER; });
    HMODULE fxc = LoadLibraryA("d3dcompiler_47.dll");
    if (!fxc) {
        fputs("cannot load d3dcompiler_47.dll\n", stderr);
        return 1;
    }
    fputs("sylvite-fxc-host 1\n", stdout);
    while (fflush(stdout) == 0) {
        serve_one(pD3DCompile(GetProcAddress(fxc, "D3DCompile")), pD3DDisassemble(GetProcAddress(fxc, "D3DDisassemble")));
    }
    return 1;
}
