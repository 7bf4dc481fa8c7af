// The launcher: it takes the place of halide_d3d12compute_initialize_kernels, _run and _finalize_kernels in one
// pipeline, and dispatches on Halide's own device, queue and buffers.
//
// `build`, in the folder above, turns this into the LLVM bitcode that is linked into each pipeline.
#include "dispatch.h"

namespace {

// One pipeline's kernels. It is made at the first call, and lasts as long as the process. Halide's lock guards it.
struct Module {
    // A program may hold pipelines from several releases of Sylvite, of whose entry points the linker keeps one set.
    // So those entry points rely on nothing but these two fields.
    int (*run)(Module &, void *user_context, const char *entry, const Launch &);
    void (*finish)(Module &, void *user_context);

    Table table;
    Programs programs;
    Frames frames;
};

bool check_counts(const Launch &launch, Reason &reason) {
    for (int axis = 0; axis < 3; axis++) {
        if (launch.blocks[axis] <= max_blocks) continue;
        reason << "it has " << launch.blocks[axis] << " blocks on ";
        reason.append(&"xyz"[axis], 1) << ", and Direct3D 12 allows " << max_blocks;
        return fail(reason, "; use a larger tile, or split the loop over two block dimensions");
    }
    return true;
}

bool is_empty(const Launch &launch) {
    for (int axis = 0; axis < 3; axis++) {
        if (launch.blocks[axis] <= 0 || launch.threads[axis] <= 0) return true;
    }
    return false;
}

// The application may have released Halide's device since the last launch, and been given another.
void move_to_device(Module &module, ID3D12Device *device) {
    if (module.frames.device == device) return;
    Reason ignored;
    module.frames.finish(ignored);
    module.frames.clear();
    module.programs.clear();
    release(module.frames.device);
    device->AddRef();
    module.frames.device = device;
}

bool dispatch(Module &module, const Context &context, const char *entry, const Launch &launch, Reason &reason) {
    if (!check_counts(launch, reason)) return false;
    move_to_device(module, context.device);

    Reason attempts;
    const Program *program = module.programs.find_or_make(context, module.table, entry, launch, attempts);
    if (!program) return fail(reason, attempts.c_str());

    Frame *frame = module.frames.begin(context, reason);
    if (!frame) return false;
    if (!Dispatch(context.device, *frame, module.table, *program, launch, reason).record()) {
        module.frames.abandon(*frame);
        return false;
    }
    return module.frames.submit(context, *frame, reason);
}

int run(Module &module, void *user_context, const char *entry, const Launch &launch) {
    if (is_empty(launch)) return 0;
    Reason reason;
    reason << "Sylvite cannot launch " << entry << ": ";
    {
        // The lock is given up before the error is raised, since a handler may call into Halide.
        Context context(user_context, true);
        if (context.error) return context.error;
        if (dispatch(module, context, entry, launch, reason)) return 0;
    }
    halide_error(user_context, reason.c_str());
    return device_run_failed;
}

// Halide's own fence knows nothing of these dispatches. Waiting for them as the pipeline returns keeps the promises of
// halide_device_sync and halide_device_release.
void finish(Module &module, void *user_context) {
    Reason reason;
    reason << "Sylvite cannot finish a pipeline: ";
    {
        Context context(user_context, false);
        if (context.error || module.frames.finish(reason)) return;
    }
    halide_error(user_context, reason.c_str());
}

Module *new_module(const char *blob, int blob_bytes) {
    Module *module = allocate<Module>();
    if (!module || !module->table.read(blob, blob_bytes)) {
        free(module);
        return nullptr;
    }
    module->run = run;
    module->finish = finish;
    for (const Kernel &kernel : module->table.kernels()) {
        // One more is for a scratch buffer.
        if (kernel.bindings.count + 1 > module->frames.slot_count) module->frames.slot_count = kernel.bindings.count + 1;
    }
    return module;
}

[[gnu::noinline]] int initialize(void *user_context, void **state, const char *blob, int blob_bytes) {
    if (int error = FxcStandIn::open_device(user_context)) return error;
    {
        Context context(user_context, true);
        if (context.error) return context.error;
        if (!*state) *state = new_module(blob, blob_bytes);
        if (*state) return 0;
    }
    halide_error(user_context, "Sylvite has no memory for a pipeline's kernels");
    return out_of_memory;
}

}  // namespace

// Halide passes the user context to every function whose name starts with `halide_error_`, and to no other that it does
// not know. Being inline, these may be linked any number of times, into one module or into several.
#define ENTRY_POINT extern "C" inline __attribute__((always_inline, used))

ENTRY_POINT int halide_error_sylvite_initialize_kernels(void *user_context, void **state, const char *blob, int bytes) {
    return initialize(user_context, state, blob, bytes);
}

ENTRY_POINT int halide_error_sylvite_run(void *user_context, void *state, const char *entry, int blocks_x, int blocks_y,
                                         int blocks_z, int threads_x, int threads_y, int threads_z, int shared_bytes,
                                         void * /* types */, void **arguments, void * /* is_buffer */) {
    Module &module = *static_cast<Module *>(state);
    Launch launch = {{blocks_x, blocks_y, blocks_z}, {threads_x, threads_y, threads_z}, shared_bytes, arguments};
    return module.run(module, user_context, entry, launch);
}

ENTRY_POINT void halide_error_sylvite_finalize_kernels(void *user_context, void *state) {
    Module &module = *static_cast<Module *>(state);
    module.finish(module, user_context);
}
