// Sylvite as Halide's D3D12 code generator. It is built against the user's Halide, and loaded by preload.cpp.
#include <cstdlib>
#include <iostream>
#include <optional>
#include <utility>

#include "child.h"
#include "link.h"
#include "scratch.h"
#include "writer.h"

namespace {

namespace hl = Halide::Internal;

// What `sylvite halide` left in the environment.
sylvite::Options inherited_options() {
    sylvite::Options options;
    if (const char *program = std::getenv("SYLVITE_PROGRAM")) options.program = program;
    while (const char *word = std::getenv(("SYLVITE_ARGUMENT_" + std::to_string(options.arguments.size())).c_str())) {
        options.arguments.emplace_back(word);
    }
    return options;
}

// The source that this thread has just compiled, for the launches that Halide has made of it.
thread_local std::string latest_source;
thread_local sylvite::detail::Launcher latest_launcher;

class CodeGen : public hl::CodeGen_GPU_Dev {
public:
    CodeGen(const Halide::Target &target, const std::string &pipeline) : target(target), pipeline(pipeline) {}

    void init_module() override {
        kernels.emplace();
        child.emplace(target, sylvite::detail::naming(pipeline, inherited_options()));
    }

    void add_kernel(hl::Stmt stmt, const std::string &name, const std::vector<hl::DeviceArgument> &args) override {
        current_kernel = kernels->add(stmt, name, args);
    }

    std::vector<char> compile_to_src() override {
        std::vector<char> source = child->compile(kernels->text());
        latest_launcher = sylvite::detail::Launcher::take_from(source);
        latest_source = source.data();
        return source;
    }

    std::string get_current_kernel_name() override { return current_kernel; }
    void dump() override { std::cerr << kernels->text(); }
    std::string api_unique_name() override { return "d3d12compute"; }
    std::string print_gpu_name(const std::string &name) override { return name; }
    bool kernel_run_takes_types() const override { return true; }

private:
    Halide::Target target;
    std::string pipeline;
    std::optional<sylvite::detail::KernelWriter> kernels{std::in_place};
    std::optional<sylvite::detail::Child> child;
    std::string current_kernel;
};

}  // namespace

extern "C" hl::CodeGen_GPU_Dev *sylvite_new_codegen(const Halide::Target &target, const std::string *pipeline) {
    return new CodeGen(target, pipeline ? *pipeline : "");
}

// Runs on a pipeline once Halide has offloaded its kernels.
extern "C" void sylvite_finish_launches(hl::Stmt &pipeline) {
    using namespace sylvite::detail;
    std::string source = std::exchange(latest_source, {});
    Launcher launcher = std::exchange(latest_launcher, {});
    // The launcher allocates scratch buffers itself.
    pipeline = launcher.is_wanted() ? LaunchRedirector::apply(pipeline, std::move(launcher))
                                    : ScratchAllocator::apply(pipeline, source);
}
