// A custom lowering pass that replaces each D3D12 loop nest with a launch of the kernel that Sylvite compiles from it.
// It runs just before Halide would offload those loops itself, and leaves Halide none to find.
#pragma once

#include <Halide.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "aliases.h"
#include "compile.h"
#include "link.h"
#include "scratch.h"
#include "writer.h"

namespace sylvite {
namespace detail {

using Halide::Expr;

// The numbers that halide_d3d12compute_run takes: blocks, threads and bytes of shared memory.
struct LaunchShape : hl::IRVisitor {
    Expr blocks[3] = {1, 1, 1};
    Expr threads[3] = {1, 1, 1};
    Expr shared_bytes = 0;

private:
    std::vector<const hl::LetStmt *> lets;

    // The host evaluates these outside the kernel, so they take along the kernel's lets that they use.
    Expr on_host(Expr expr) const {
        for (auto let = lets.rbegin(); let != lets.rend(); ++let) {
            if (hl::expr_uses_var(expr, (*let)->name)) expr = hl::Let::make((*let)->name, (*let)->value, expr);
        }
        return expr;
    }

    using hl::IRVisitor::visit;

    void visit(const hl::LetStmt *op) override {
        lets.push_back(op);
        op->body.accept(this);
        lets.pop_back();
    }
    void visit(const hl::For *op) override {
        for (int axis = 0; axis < 3 && hl::is_gpu(op->for_type); axis++) {
            if (hl::ends_with(op->name, hl::gpu_block_name(axis))) blocks[axis] = on_host(extent_of(op, 0));
            if (hl::ends_with(op->name, hl::gpu_thread_name(axis))) threads[axis] = on_host(extent_of(op, 0));
        }
        op->body.accept(this);
    }
    void visit(const hl::Allocate *op) override {
        if (op->memory_type == Halide::MemoryType::GPUShared) {
            Expr bytes = op->type.bytes();
            for (const Expr &extent : op->extents) bytes *= extent;
            shared_bytes += on_host(bytes);
        }
        op->body.accept(this);
    }
};

// The address of a buffer's data. Halide embeds every buffer that a pipeline mentions in its object file.
inline Expr embedded(const Halide::Buffer<> &buffer) {
    Expr descriptor = hl::Variable::make(Halide::type_of<halide_buffer_t *>(), buffer.name() + ".buffer", buffer);
    return hl::Call::make(Halide::Handle(), hl::Call::buffer_get_host, {descriptor}, hl::Call::Extern);
}

inline std::atomic<bool> has_compiled_a_kernel{false};

// Offloads one pipeline.
class Offloader : private hl::IRMutator {
public:
    explicit Offloader(const Halide::Target &target) : target(target) {}

    hl::Stmt offload(const hl::Stmt &pipeline, const Options &options) {
        hl::Stmt launches = mutate(pipeline);
        if (launches.same_as(pipeline)) return pipeline;

        std::vector<char> hlsl = compile(kernels.text(), target, options);
        has_compiled_a_kernel = true;
        Launcher launcher = Launcher::take_from(hlsl);
        if (!launcher.is_wanted()) launches = ScratchAllocator::apply(launches, hlsl.data());

        // Halide's `device_code` output finds the source by this name.
        Halide::Buffer<uint8_t> source(int(hlsl.size()), "d3d12compute_gpu_source_kernels");
        std::copy(hlsl.begin(), hlsl.end(), source.data());

        // By this name, the importer knows why a statement has no kernels.
        auto state_slot = Halide::Buffer<void *>::make_scalar("sylvite_header_state");
        state_slot() = nullptr;
        Expr slot_address = hl::Variable::make(Halide::Handle(), state_name);
        hl::Stmt initialize = hl::call_extern_and_assert("halide_d3d12compute_initialize_kernels",
                                                         {slot_address, embedded(source), int(hlsl.size())});
        Expr finalize = hl::Call::make(Halide::Handle(), hl::Call::register_destructor,
                                       {Expr("halide_d3d12compute_finalize_kernels"), state()}, hl::Call::Intrinsic);
        hl::Stmt body = hl::Block::make({initialize, hl::Evaluate::make(finalize), launches});
        if (launcher.is_wanted()) body = LaunchRedirector::apply(body, std::move(launcher));
        return hl::LetStmt::make(state_name, embedded(state_slot), body);
    }

private:
    // The runtime keeps a module's compiled kernels behind one pointer, whose address has this name.
    static constexpr const char *state_name = "d3d12compute";
    Halide::Target target;
    KernelWriter kernels;

    static Expr state() {
        return make_load(Halide::Handle(), state_name, 0, hl::const_true(), 0);
    }

    // Buffers come first, then wider types before narrower ones. Halide's sort is not stable either, so with the same
    // C++ library this gives ties the order that they have under `sylvite halide`.
    static std::vector<hl::DeviceArgument> arguments_of(const hl::For *loop) {
        hl::HostClosure closure;
        closure.include(loop->body, loop->name);
        std::vector<hl::DeviceArgument> arguments = closure.arguments();
        auto rank = [](const hl::DeviceArgument &a) { return std::make_tuple(!a.is_buffer, -a.type.bits()); };
        std::sort(arguments.begin(), arguments.end(), [&](auto &a, auto &b) { return rank(a) < rank(b); });
        return arguments;
    }

    using hl::IRMutator::visit;

    hl::Stmt visit(const hl::For *original) override {
        if (!hl::is_gpu(original->for_type)) return hl::IRMutator::visit(original);
        if (original->device_api != Halide::DeviceAPI::D3D12Compute) return original;

        hl::Stmt kernel = AliasFlattener::apply(original);
        const hl::For *loop = kernel.as<hl::For>();
        std::vector<hl::DeviceArgument> arguments = arguments_of(loop);
        std::string entry = kernels.add(loop, hl::c_print_name(hl::unique_name("kernel_" + loop->name)), arguments);

        // Three parallel lists, each ended by a zero.
        std::vector<Expr> types, addresses, is_buffer;
        for (const hl::DeviceArgument &argument : arguments) {
            types.push_back(type_word(argument.type));
            addresses.push_back(argument.is_buffer ? hl::Variable::make(Halide::Handle(), argument.name + ".buffer")
                                                   : struct_of({hl::Variable::make(argument.type, argument.name)}));
            is_buffer.emplace_back(uint8_t(argument.is_buffer));
        }
        types.emplace_back(uint32_t(0));
        addresses.push_back(hl::make_zero(Halide::Handle()));
        is_buffer.emplace_back(uint8_t(0));

        LaunchShape shape;
        loop->accept(&shape);
        std::vector<Expr> call = {state(), Expr(entry)};
        call.insert(call.end(), shape.blocks, shape.blocks + 3);
        call.insert(call.end(), shape.threads, shape.threads + 3);
        call.insert(call.end(), {shape.shared_bytes, struct_of(types), struct_of(addresses), struct_of(is_buffer)});
        hl::Stmt launch = hl::call_extern_and_assert("halide_d3d12compute_run", call);
        if (!target.features_any_of({Halide::Target::Profile, Halide::Target::ProfileByTimer})) return launch;

        // The profiler samples the host, which must therefore wait for the kernel.
        Expr device = hl::make_device_interface_call(loop->device_api, Halide::MemoryType::Auto);
        return hl::Block::make(launch, hl::call_extern_and_assert("halide_device_sync_global", {device}));
    }
};

// Complains at the end of a pass's life if it has never run, since Halide's own back end will have run in its place.
class Expectation {
public:
    Expectation(const std::string &output, const Options &options)
        : output(output), is_required(std::count(options.arguments.begin(), options.arguments.end(), "--require") > 0) {}
    Expectation(const Expectation &) = delete;
    ~Expectation() {
        if (has_kernels || std::uncaught_exceptions() > 0) return;
        const char *cause = "it had no D3D12 kernel. Give it a GPU schedule, and a target with d3d12compute";
        if (!has_run) {
            cause = "that very object was never compiled. A Pipeline does not take passes from its Funcs, so Halide's "
                    "own back end compiles Pipeline(f) after sylvite::use(f). Write `Pipeline p(f); sylvite::use(p);`, "
                    "or in a Generator `sylvite::use(*this)`";
        }
        std::fprintf(stderr, "%s: sylvite::use on `%s` had no effect: %s.\n", is_required ? "Error" : "Warning",
                     output.c_str(), cause);
        if (!is_required) return;
        // A destructor cannot throw, and may already be inside exit().
        std::fflush(nullptr);
        std::_Exit(EXIT_FAILURE);
    }

    bool has_run = false;
    bool has_kernels = false;

private:
    std::string output;
    bool is_required;
};

// Halide keeps one pass for all compilations of a pipeline, so the state of each lives in an Offloader.
class OffloadPass : public hl::IRMutator {
public:
    // A Generator makes a new pipeline for each target and each kind of output, and need not compile them all.
    OffloadPass(const std::string &name, const Halide::Target &target, const Options &options, bool in_generator = false)
        : target(target), options(naming(name, options)) {
        if (!in_generator) expectation.emplace(name, options);
    }

    using hl::IRMutator::mutate;
    hl::Stmt mutate(const hl::Stmt &pipeline) override {
        if (!expectation) return Offloader(target).offload(pipeline, options);
        expectation->has_run = true;
        // A refusal has said all that there is to say.
        bool had_kernels = std::exchange(expectation->has_kernels, true);
        hl::Stmt offloaded = Offloader(target).offload(pipeline, options);
        expectation->has_kernels = had_kernels || !offloaded.same_as(pipeline);
        return offloaded;
    }

private:
    Halide::Target target;
    Options options;
    std::optional<Expectation> expectation;
};

}  // namespace detail

// Makes Sylvite compile the pipeline's D3D12 kernels. Halide does not tell a pass the target, so give it here if it
// has a shader model or a profiler.
inline void use(Halide::Pipeline pipeline, const Options &options = {}, const Halide::Target &target = {}) {
    std::string name = pipeline.defined() ? pipeline.outputs().front().name() : "";
    pipeline.add_custom_lowering_pass(new detail::OffloadPass(name, target, options));
}

// The same for a Func that is compiled directly, as in `f.compile_to_file(...)`, and not through `Pipeline(f)`.
inline void use(Halide::Func &output, const Options &options = {}, const Halide::Target &target = {}) {
    output.add_custom_lowering_pass(new detail::OffloadPass(output.name(), target, options));
}

// The same for a Generator: call `sylvite::use(*this)` in generate() or schedule(), once every output is defined.
inline void use(Halide::Internal::GeneratorBase &generator, const Options &options = {}) {
    Halide::Pipeline pipeline = generator.get_pipeline();
    Halide::Target target = generator.context().target();
    pipeline.add_custom_lowering_pass(new detail::OffloadPass(generator.name(), target, options, true));
}

}  // namespace sylvite
