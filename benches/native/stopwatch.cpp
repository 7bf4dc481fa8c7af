// Times whichever D3D12 back end a Halide process uses, Halide's own or a preloaded one, in the same way.
//
// Preload this first. When the back end is destroyed, $STOPWATCH_FILE gets the seconds spent in it since before it was
// made, and the most that the process's resident memory grew meanwhile.
#include <dlfcn.h>
#include <malloc.h>

#include <chrono>
#include <fstream>

#include "Halide.h"

namespace Halide::Internal {

std::unique_ptr<CodeGen_GPU_Dev> new_CodeGen_D3D12Compute_Dev(const Target &target);

namespace {

long status_kib(const std::string &field) {
    std::ifstream status("/proc/self/status");
    std::string word;
    while (status >> word && word != field) {}
    long kib = 0;
    status >> kib;
    return kib;
}

class Stopwatch final : public CodeGen_GPU_Dev {
public:
    explicit Stopwatch(const Target &target) {
        void *next = dlsym(RTLD_NEXT, "_ZN6Halide8Internal28new_CodeGen_D3D12Compute_DevERKNS_6TargetE");
        // Otherwise the back end would reuse pages that lowering has freed, and seem to need none.
        malloc_trim(0);
        resident_at_start = status_kib("VmRSS:");
        measure([&] { back_end = reinterpret_cast<decltype(&new_CodeGen_D3D12Compute_Dev)>(next)(target); });
    }

    ~Stopwatch() override {
        measure([&] { back_end.reset(); });
        std::ofstream(getenv("STOPWATCH_FILE"))
            << R"({"seconds":)" << elapsed.count() << R"(,"grown_kib":)" << grown_kib << "}\n";
    }

    void init_module() override {
        measure([&] { back_end->init_module(); });
    }

    void add_kernel(Stmt body, const std::string &name, const std::vector<DeviceArgument> &arguments) override {
        measure([&] { back_end->add_kernel(body, name, arguments); });
    }

    std::vector<char> compile_to_src() override {
        std::vector<char> source;
        measure([&] { source = back_end->compile_to_src(); });
        return source;
    }

    std::string get_current_kernel_name() override { return back_end->get_current_kernel_name(); }
    void dump() override { back_end->dump(); }
    std::string api_unique_name() override { return back_end->api_unique_name(); }
    std::string print_gpu_name(const std::string &name) override { return back_end->print_gpu_name(name); }
    bool kernel_run_takes_types() const override { return back_end->kernel_run_takes_types(); }

private:
    std::unique_ptr<CodeGen_GPU_Dev> back_end;
    std::chrono::duration<double> elapsed{};
    long resident_at_start = 0, grown_kib = 0;

    template<typename Step>
    void measure(Step step) {
        const char *reset_peak = "5";
        std::ofstream("/proc/self/clear_refs") << reset_peak;
        const auto start = std::chrono::steady_clock::now();
        step();
        elapsed += std::chrono::steady_clock::now() - start;
        grown_kib = std::max(grown_kib, status_kib("VmHWM:") - resident_at_start);
    }
};

}  // namespace

std::unique_ptr<CodeGen_GPU_Dev> new_CodeGen_D3D12Compute_Dev(const Target &target) {
    return std::make_unique<Stopwatch>(target);
}

}  // namespace Halide::Internal
