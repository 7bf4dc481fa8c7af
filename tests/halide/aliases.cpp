// Offloads a kernel in the form that Halide's main branch gives it, and prints the launch. Usage: aliases SYLVITE
#include <iostream>

#include "sylvite.h"

using namespace Halide;
using namespace Halide::Internal;

static Stmt alias(const std::string &name, const std::string &base, MemoryType memory, int offset, const Stmt &body) {
    Expr pointer = Call::make(Handle(), "offset_pointer", {Variable::make(Handle(), base), offset}, Call::Intrinsic);
    return Allocate::make(name, Int(32), memory, {4}, const_true(), Block::make(body, Free::make(name)), pointer);
}

int main(int, char **argv) {
    using sylvite::detail::make_load, sylvite::detail::make_store;
    Expr x = Variable::make(Int(32), ".thread_id_x");
    Stmt body = Block::make(make_store("near", x + 1, x, const_true(), 0),
                            make_store("far", make_load(Int(32), "near", x, const_true(), 0), x, const_true(), 0));
    body = For::make(".thread_id_x", 0, 4, ForType::GPUThread, Partition::Never, DeviceAPI::D3D12Compute, body);
    body = alias("far", "global_alloc", MemoryType::Heap, 2, alias("near", "shared_alloc", MemoryType::GPUShared, 6, body));
    body = Allocate::make("shared_alloc", Int(32), MemoryType::GPUShared, {10}, const_true(), body);
    body = For::make("f.block_id_x", 0, 1, ForType::GPUBlock, Partition::Never, DeviceAPI::D3D12Compute, body);
    std::cout << sylvite::detail::Offloader(Target("x86-64-windows")).offload(body, {argv[1], {"--save-ir", "."}});
}
