// Makes each kernel ready to dispatch, once for each set of sizes.
#pragma once

#include "capabilities.h"
#include "compilers.h"

namespace {

struct Program {
    const Kernel *kernel;
    Sizes sizes;
    ID3D12RootSignature *root_signature;
    ID3D12PipelineState *pipeline_state;
    Program *next;
};

// The counts must be positive.
bool fits_one_group(const int threads[3]) {
    return int64_t(threads[0]) * threads[1] <= max_threads / threads[2] && threads[2] <= max_threads_z;
}

class Programs {
public:
    // The entry for the best shader model that works here.
    const Program *find_or_make(const Context &context, const Table &table, const char *entry, const Launch &launch,
                                Reason &reason) {
        for (const Program *program = first; program; program = program->next) {
            if (strcmp(table[program->kernel->entry].first, entry) != 0) continue;
            Sizes sizes = sizes_for(*program->kernel, launch);
            if (memcmp(&sizes, &program->sizes, sizeof sizes) == 0) return program;
        }
        const char *separator = "";
        for (const Kernel &kernel : table.kernels()) {
            if (strcmp(table[kernel.entry].first, entry) != 0) continue;
            reason << separator << "for Shader Model " << kernel.shader_model / 10 << "." << kernel.shader_model % 10 << ", ";
            if (const Program *program = make(context.device, table, kernel, launch, reason)) {
                log(context, entry, kernel, reason);
                return program;
            }
            separator = "; ";
        }
        return nullptr;
    }

    void clear() {
        while (Program *program = first) {
            first = program->next;
            destroy(program);
        }
    }

private:
    Program *first;

    static void destroy(Program *program) {
        release(program->pipeline_state);
        release(program->root_signature);
        free(program);
    }

    // A size that the kernel ignores is given a fixed value, so that it causes no second compilation.
    static Sizes sizes_for(const Kernel &kernel, const Launch &launch) {
        Sizes sizes = {{1, 1, 1, 16}};
        if (!kernel.has_fixed_threads) memcpy(sizes.values, launch.threads, sizeof launch.threads);
        if (!kernel.has_fixed_shared_memory && launch.shared_bytes > 0) sizes.values[3] = (launch.shared_bytes + 15u) & ~15u;
        return sizes;
    }

    // `attempts` says why any better shader model was passed over.
    static void log(const Context &context, const char *entry, const Kernel &kernel, const Reason &attempts) {
        if (!getenv("SYLVITE_LAUNCH_LOG")) return;
        Reason line;
        line << "Sylvite: " << entry << ": " << attempts.c_str();
        line << (kernel.bytecode.count ? "precompiled\n" : "compiled at launch\n");
        halide_print(context.user_context, line.c_str());
    }

    static bool check_shared_memory(const Kernel &kernel, const Launch &launch, Reason &reason) {
        if (kernel.has_fixed_shared_memory || launch.shared_bytes <= max_shared_bytes) return true;
        reason << "it needs " << launch.shared_bytes << " bytes of shared memory, and Direct3D 12 allows "
               << max_shared_bytes;
        return false;
    }

    const Program *make(ID3D12Device *device, const Table &table, const Kernel &kernel, const Launch &launch,
                        Reason &reason) {
        if (!check_shader_model(device, kernel, reason)) return nullptr;
        if (!check_binding_tier(device, table, kernel, reason)) return nullptr;
        if (!check_shared_memory(kernel, launch, reason)) return nullptr;

        Sizes sizes = sizes_for(kernel, launch);
        Items<uint8_t> bytecode = table[kernel.bytecode];
        Scoped<ID3DBlob> compiled;
        if (bytecode.count == 0) {
            if (!Compilation(table, kernel, sizes, reason).run(&compiled.object)) {
                // Only the compiler can tell whether the kernel loops over a block that is too large for one group.
                if (!kernel.has_fixed_threads && !fits_one_group(launch.threads)) {
                    reason << " (its block of " << launch.threads[0] << " x " << launch.threads[1] << " x "
                           << launch.threads[2] << " threads is more than Direct3D 12 allows: 1024, and 64 on z)";
                }
                return nullptr;
            }
            bytecode = {static_cast<const uint8_t *>(compiled->GetBufferPointer()), uint32_t(compiled->GetBufferSize())};
        }
        if (!check_features(device, bytecode, reason)) return nullptr;

        Program *program = allocate<Program>();
        if (!program) {
            reason << "there is no memory left";
            return nullptr;
        }
        if (!create_state(device, bytecode, *program, reason)) {
            destroy(program);
            return nullptr;
        }
        program->kernel = &kernel;
        program->sizes = sizes;
        program->next = first;
        first = program;
        return program;
    }

    // The bytecode holds its own root signature.
    static bool create_state(ID3D12Device *device, Items<uint8_t> bytecode, Program &program, Reason &reason) {
        HRESULT status = device->CreateRootSignature(0, bytecode.first, bytecode.count, IID_PPV_ARGS(&program.root_signature));
        if (!check(status, "CreateRootSignature", reason)) return false;
        D3D12_COMPUTE_PIPELINE_STATE_DESC description = {program.root_signature, {bytecode.first, bytecode.count}};
        status = device->CreateComputePipelineState(&description, IID_PPV_ARGS(&program.pipeline_state));
        return check(status, "CreateComputePipelineState", reason);
    }
};

}  // namespace
