// Compiles a kernel at its launch, with FXC or DXC.
#pragma once

#include <d3dcompiler.h>

#include "halide_runtime.h"
#include "table.h"

namespace {

// The parts of dxcapi.h that are used. An IDxcBlob has the methods and the identifier of an ID3DBlob.
struct DxcBuffer {
    const void *text;
    size_t bytes;
    UINT code_page;
};
struct IDxcResult : IUnknown {
    virtual HRESULT GetStatus(HRESULT *status) = 0;
    virtual HRESULT GetResult(ID3DBlob **bytecode) = 0;
    virtual HRESULT GetErrorBuffer(ID3DBlob **messages) = 0;
};
struct IDxcCompiler3 : IUnknown {
    virtual HRESULT Compile(const DxcBuffer *source, const wchar_t **arguments, UINT32 count, void *include_handler,
                            REFIID result_interface, IDxcResult **result) = 0;
};
using DxcCreateInstance = HRESULT (*)(REFCLSID compiler_class, REFIID compiler_interface, IDxcCompiler3 **compiler);
constexpr GUID dxc_compiler_class = {0x73e22d93, 0xe6ce, 0x47f3, {0xb5, 0xbf, 0xf0, 0x66, 0x4f, 0x39, 0xc1, 0xb0}};
constexpr GUID dxc_compiler_interface = {0x228b4687, 0x5a6a, 0x4730, {0x90, 0x0c, 0x97, 0x02, 0xb2, 0x20, 0x3f, 0x54}};
constexpr GUID dxc_result_interface = {0x58346cda, 0xdde7, 0x4497, {0x94, 0x61, 0x6f, 0x87, 0xaf, 0x5e, 0x06, 0x59}};

// The values of the macros that give a kernel the sizes which were not known when it was generated.
struct Sizes {
    static constexpr int count = 4;
    static constexpr const char *macros[count] = {"__NUM_TREADS_X", "__NUM_TREADS_Y", "__NUM_TREADS_Z",
                                                  "__GROUPSHARED_SIZE_IN_BYTES"};
    int values[count];
};

class Compilation {
public:
    Compilation(const Table &table, const Kernel &kernel, const Sizes &sizes, Reason &reason)
        : source(table.source_of(kernel)), entry(table[kernel.entry].first), shader_model(kernel.shader_model),
          sizes(sizes), reason(reason) {}

    bool run(ID3DBlob **bytecode) { return shader_model >= 60 ? run_dxc(bytecode) : run_fxc(bytecode); }

private:
    const Items<char> source;
    const char *const entry;
    const uint32_t shader_model;
    const Sizes &sizes;
    Reason &reason;

    template <typename Function>
    Function find(const char *library_name, const char *function_name) {
        void *library = halide_load_library(library_name);
        void *function = library ? halide_get_library_symbol(library, function_name) : nullptr;
        if (!function) reason << "it is not precompiled, and " << library_name << " cannot be loaded";
        return reinterpret_cast<Function>(function);
    }

    bool refused(const char *compiler, ID3DBlob *messages) {
        reason << compiler << " refused it: ";
        if (!messages || !messages->GetBufferSize()) return false;
        // Both compilers end their text with a NUL. Warnings come first, and could leave the error no room.
        const char *text = static_cast<const char *>(messages->GetBufferPointer());
        const char *first_error = strstr(text, "error");
        return fail(reason, first_error ? first_error : text);
    }

    bool run_fxc(ID3DBlob **bytecode) {
        auto compile = find<pD3DCompile>(fxc_library, "D3DCompile");
        if (!compile) return false;

        Text<16> values[Sizes::count];
        D3D_SHADER_MACRO macros[Sizes::count + 1] = {};
        for (int i = 0; i < Sizes::count; i++) {
            values[i] << sizes.values[i];
            macros[i] = {Sizes::macros[i], values[i].c_str()};
        }
        Scoped<ID3DBlob> messages;
        HRESULT status = compile(source.first, source.count, "hlsl", macros, nullptr, entry, "cs_5_1", 0, 0, bytecode,
                                 &messages.object);
        return SUCCEEDED(status) || refused("FXC", messages.object);
    }

    bool run_dxc(ID3DBlob **bytecode) {
        auto create = find<DxcCreateInstance>("dxcompiler.dll", "DxcCreateInstance");
        if (!create) return false;
        Scoped<IDxcCompiler3> compiler;
        HRESULT status = create(dxc_compiler_class, dxc_compiler_interface, &compiler.object);
        if (!check(status, "DxcCreateInstance", reason)) return false;

        // Each argument is followed by a space.
        Text<512> line;
        line << "-T cs_" << shader_model / 10 << "_" << shader_model % 10 << " -E " << entry << " ";
        if (shader_model >= 62) line << "-enable-16bit-types ";
        for (int i = 0; i < Sizes::count; i++) line << "-D" << Sizes::macros[i] << "=" << sizes.values[i] << " ";

        wchar_t wide_line[512];
        const wchar_t *arguments[16] = {wide_line};
        UINT32 count = 0;
        for (size_t i = 0; line.c_str()[i]; i++) {
            bool ends_argument = line.c_str()[i] == ' ';
            wide_line[i] = ends_argument ? L'\0' : line.c_str()[i];
            if (ends_argument) arguments[++count] = &wide_line[i + 1];
        }

        DxcBuffer text = {source.first, source.count, CP_UTF8};
        Scoped<IDxcResult> result;
        status = compiler->Compile(&text, arguments, count, nullptr, dxc_result_interface, &result.object);
        if (!check(status, "DXC", reason)) return false;
        result->GetStatus(&status);
        if (SUCCEEDED(status)) return check(result->GetResult(bytecode), "DXC", reason);
        Scoped<ID3DBlob> messages;
        result->GetErrorBuffer(&messages.object);
        return refused("DXC", messages.object);
    }
};

}  // namespace
