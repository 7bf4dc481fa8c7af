// Gives a scratch buffer to each launch of a kernel whose private arrays do not fit in registers. The host allocates it
// around the launch, as Halide does for MemoryType::Heap.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "writer.h"

namespace sylvite::detail {

inline Halide::Expr struct_of(const std::vector<Halide::Expr> &fields) {
    return hl::Call::make(Halide::Handle(), hl::Call::make_struct, fields, hl::Call::Intrinsic);
}

// Up to Halide 21, the runtime's record of a type ends with a count of lanes. Later those bytes are reserved.
template <typename Record = halide_type_t>
auto lanes_field(int) -> decltype(uint32_t(Record().lanes)) {
    return 1;
}
template <typename Record = halide_type_t>
uint32_t lanes_field(long) {
    return 0;
}

// A scalar type as the runtime takes it.
inline Halide::Expr type_word(Halide::Type type) {
    return Halide::Expr(uint32_t(type.code()) | uint32_t(type.bits()) << 8 | lanes_field(0) << 16);
}

class ScratchAllocator : private hl::IRMutator {
public:
    // `hlsl` is the source of the pipeline's kernels, which says what each needs.
    static hl::Stmt apply(const hl::Stmt &pipeline, const std::string &hlsl) {
        if (hlsl.find(marker) == std::string::npos) return pipeline;
        return ScratchAllocator(hlsl).mutate(pipeline);
    }

private:
    using Expr = Halide::Expr;

    // The arguments of halide_d3d12compute_run. The last three are parallel lists, each ended by a zero.
    enum { entry_name = 1, block_counts = 2, thread_counts = 5, types = 9, addresses = 10, is_buffer = 11 };
    // The line goes on with the entry's name and the words for each of its threads.
    static constexpr const char *marker = "\n// scratch ";
    // Direct3D's limit on a typed buffer.
    static constexpr uint64_t max_words = 1 << 27;

    const std::string &hlsl;

    explicit ScratchAllocator(const std::string &hlsl) : hlsl(hlsl) {}

    int64_t words_per_thread(const std::string &entry) const {
        std::string line_start = marker + entry + " ";
        size_t found = hlsl.find(line_start);
        return found == std::string::npos ? 0 : std::strtoll(hlsl.c_str() + found + line_start.size(), nullptr, 10);
    }

    static void append(Expr &list, const Expr &item) {
        std::vector<Expr> items = list.as<hl::Call>()->args;
        items.insert(items.end() - 1, item);
        list = struct_of(items);
    }

    static void add_argument(std::vector<Expr> &launch, Halide::Type type, const Expr &address, bool buffer) {
        append(launch[types], type_word(type));
        append(launch[addresses], address);
        append(launch[is_buffer], Expr(uint8_t(buffer)));
    }

    // A block that is too large runs on a group of up to 1,024 threads.
    static Expr threads_in_launch(const std::vector<Expr> &launch) {
        Expr threads = launch[thread_counts] * launch[thread_counts + 1] * launch[thread_counts + 2];
        Expr fits = threads <= 1024 && launch[thread_counts + 2] <= 64;
        Expr total = Halide::cast<uint64_t>(Halide::select(fits, Halide::max(threads, 1), 1024));
        for (int axis = 0; axis < 3; axis++) total *= Halide::cast<uint64_t>(Halide::max(launch[block_counts + axis], 1));
        return total;
    }

    static hl::Stmt with_device_buffer(const std::string &name, const Expr &words, const hl::Stmt &body) {
        hl::BufferBuilder builder;
        builder.type = Halide::UInt(32);
        builder.dimensions = 1;
        builder.mins = {0};
        builder.extents = {Halide::cast<int32_t>(words)};
        builder.strides = {1};

        Expr buffer = hl::Variable::make(Halide::type_of<halide_buffer_t *>(), name);
        Expr device = hl::make_device_interface_call(Halide::DeviceAPI::D3D12Compute, Halide::MemoryType::Auto);
        hl::Stmt allocate = hl::call_extern_and_assert("halide_device_malloc", {buffer, device});
        hl::Stmt uses = hl::Block::make({allocate, body, hl::Free::make(name)});
        hl::Stmt allocation = hl::Allocate::make(name, builder.type, Halide::MemoryType::Auto, {}, hl::const_true(), uses,
                                                 builder.build(), "halide_device_free_as_destructor");

        Expr too_large = hl::Call::make(Halide::Int(32), "halide_error_buffer_allocation_too_large",
                                        {Expr(name), words * 4, Expr(max_words * 4)}, hl::Call::Extern);
        return hl::Block::make(hl::AssertStmt::make(words <= Expr(max_words), too_large), allocation);
    }

    using hl::IRMutator::visit;

    // A launch is `let result = halide_d3d12compute_run(...)` around a check of the result.
    hl::Stmt visit(const hl::LetStmt *let) override {
        const hl::Call *call = let->value.as<hl::Call>();
        if (!call || call->name != "halide_d3d12compute_run") return hl::IRMutator::visit(let);
        const std::string &entry = call->args[entry_name].as<hl::StringImm>()->value;
        int64_t words = words_per_thread(entry);
        if (words == 0) return let;

        // The kernel finds its block's part from the counts of blocks on x and y.
        std::string name = "scratch" + entry + ".buffer";
        std::vector<Expr> launch = call->args;
        add_argument(launch, Halide::UInt(32), hl::Variable::make(Halide::Handle(), name), true);
        add_argument(launch, Halide::Int(32), struct_of({launch[block_counts]}), false);
        add_argument(launch, Halide::Int(32), struct_of({launch[block_counts + 1]}), false);
        hl::Stmt run = hl::LetStmt::make(let->name, hl::Call::make(call->type, call->name, launch, call->call_type), let->body);
        return with_device_buffer(name, threads_in_launch(launch) * Expr(uint64_t(words)), run);
    }
};

}  // namespace sylvite::detail
