// Preloaded into every process of the user's command, to stand in for the function with which libHalide makes its
// D3D12 code generator, and to see the launches that it makes. It links to nothing but the C library, so shells and
// compilers start as fast as ever, and it loads the adapter that fits whichever libHalide turns out to call it.
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {

// Without Halide's headers there is no way to raise a Halide error.
[[noreturn]] void fail(const char *what, const char *detail) {
    fprintf(stderr, "error: Sylvite %s: %s\n", what, detail);
    exit(1);
}

// The name of the pipeline that this thread is lowering, which is a std::string.
thread_local const void *pipeline_name;

const char *variable(const char *name) {
    const char *value = getenv(name);
    if (!value) fail("needs a variable that the command has unset", name);
    return value;
}

// The libHalide that holds this code, or that a wrapper which holds it is linked to.
const char *halide_behind(void *code) {
    Dl_info file;
    void *caller = dladdr(code, &file) ? dlopen(file.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    void *landmark = caller ? dlsym(caller, "_ZN6Halide15get_host_targetEv") : nullptr;
    if (!landmark || !dladdr(landmark, &file)) fail("cannot tell which library is Halide", "it has no get_host_target");
    return file.dli_fname;
}

void *load_adapter(const char *library) {
    struct stat file;
    if (stat(library, &file)) fail("cannot find the Halide library that is running", library);
    // adapter.rs names its files in the same way.
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/adapter-%lld-%lld.so", variable("SYLVITE_ADAPTERS"), (long long)file.st_size,
             (long long)file.st_mtime);
    if (access(path, F_OK)) {
        const char *argv[] = {variable("SYLVITE_PROGRAM"), "halide-adapter", library, path, nullptr};
        pid_t child;
        if (posix_spawn(&child, argv[0], nullptr, nullptr, const_cast<char **>(argv), environ)) {
            fail("cannot be started", argv[0]);
        }
        while (waitpid(child, nullptr, 0) == -1 && errno == EINTR) {
        }
        if (access(path, F_OK)) fail("has no adapter for", library);
    }
    void *adapter = dlopen(path, RTLD_NOW);
    if (!adapter) fail("cannot load its adapter", dlerror());
    return adapter;
}

template <typename Function>
Function *function_of(void *library, const char *name) {
    void *address = dlsym(library, name);
    if (!address) fail("cannot find a function that it needs", name);
    return reinterpret_cast<Function *>(address);
}

// The adapter that has compiled the pipeline which this thread is offloading.
thread_local void *adapter_in_use;

}  // namespace

namespace Halide {

struct Target;

namespace Internal {

// These are returned in the same way as the real std::unique_ptr and Stmt: one pointer, with a destructor.
struct OwnedCodeGen {
    void *pointer;
    ~OwnedCodeGen() {}
};

struct Stmt {
    void *pointer;
    ~Stmt() {}
};

__attribute__((visibility("default"))) OwnedCodeGen new_CodeGen_D3D12Compute_Dev(const Target &target) {
    adapter_in_use = load_adapter(halide_behind(__builtin_return_address(0)));
    auto *new_codegen = function_of<void *(const Target &, const void *)>(adapter_in_use, "sylvite_new_codegen");
    return {new_codegen(target, pipeline_name)};
}

// Halide's own does the work, and calls the function above if the pipeline is for D3D12.
__attribute__((visibility("default"))) Stmt inject_gpu_offload(const Stmt &pipeline, const Target &target) {
    void *halide = dlopen(halide_behind(__builtin_return_address(0)), RTLD_LAZY | RTLD_NOLOAD);
    const char *own_name = "_ZN6Halide8Internal18inject_gpu_offloadERKNS0_4StmtERKNS_6TargetE";
    adapter_in_use = nullptr;
    Stmt offloaded = function_of<Stmt(const Stmt &, const Target &)>(halide, own_name)(pipeline, target);
    if (adapter_in_use) function_of<void(Stmt &)>(adapter_in_use, "sylvite_finish_launches")(offloaded);
    return offloaded;
}

}  // namespace Internal
}  // namespace Halide

// Halide::Internal::lower, which alone is told the pipeline's name. If a Halide declares it otherwise, this is never
// called, and messages go without the name.
#define LOWER                                                                                                      \
    "_ZN6Halide8Internal5lowerERKSt6vectorINS0_8FunctionESaIS2_EERKNSt7__cxx1112basic_stringIcSt11char_traitsIcES" \
    "aIcEEERKNS_6TargetERKS1_INS_8ArgumentESaISI_EENS_11LinkageTypeERKS1_INS0_4StmtESaISO_EEbRKS1_IPNS0_9IRMutato" \
    "rESaISU_EE"

struct Module {
    void *pointer;
    ~Module() {}
};

using Lower = Module(const void *, const void *, const void *, const void *, int, const void *, bool, const void *);
__attribute__((visibility("default"))) Lower lower __asm__(LOWER);

Module lower(const void *outputs, const void *name, const void *target, const void *arguments, int linkage,
             const void *requirements, bool traces, const void *passes) {
    void *halide = dlopen(halide_behind(__builtin_return_address(0)), RTLD_LAZY | RTLD_NOLOAD);
    Lower *own = function_of<Lower>(halide, LOWER);
    pipeline_name = name;
    Module module = own(outputs, name, target, arguments, linkage, requirements, traces, passes);
    pipeline_name = nullptr;
    return module;
}
