"""Writes NAME.obj for each pipeline that host.cpp calls. Usage: pipelines.py NAME[=SYMBOL]..."""

import sys

import halide as hl

x, xi, xv = hl.Var("x"), hl.Var("xi"), hl.Var("xv")


def tiled(value):
    out = hl.Func("out")
    out[x] = value
    return out.gpu_tile(x, xi, 16, hl.TailStrategy.GuardWithIf)


def image(ty, name="source"):
    return hl.ImageParam(ty, 1, name)


def many_buffers():
    sources = [image(hl.Int(32), f"source{i}") for i in range(20)]
    return sources, tiled(sum(source[x] * (i + 1) for i, source in enumerate(sources)))


def many_scalars():
    scalars = [hl.Param(hl.Int(32), f"scalar{i}") for i in range(70)]
    return scalars, tiled(sum(hl.min(scalar, x) * (i + 1) for i, scalar in enumerate(scalars)))


def wide_scalars():
    types = [hl.Int(64), hl.UInt(64), hl.Float(64), hl.Int(8), hl.UInt(16), hl.Bool(), hl.Float(16)]
    scalars = [hl.Param(ty, f"scalar{i}") for i, ty in enumerate(types)]
    signed, unsigned, real, byte, short, flag, half = scalars
    parts = [signed >> (x + 30), unsigned >> (x + 30), real * hl.f64(x), byte * (x + 1), short + x]
    parts += [hl.select(flag, x, -x), hl.f32(half * hl.cast(hl.Float(16), x))]
    return scalars, tiled(hl.mux(x, [hl.i32(part) for part in parts]))


def window():
    """Neighbouring bytes, which are read through a raw view."""
    source = image(hl.UInt(8))
    return [source], tiled(source[x] + source[x + 1] + source[x + 2] + source[x + 3])


def tally():
    """Atomics on bytes, which are written through a raw view."""
    source = image(hl.Int(32))
    r = hl.RDom([(0, 64)])
    out = tiled(hl.u8(0))
    out[hl.clamp(source[r.x], 0, 6)] += hl.u8(1)
    out.update().atomic().gpu_tile(r.x, hl.RVar("ro"), hl.RVar("ri"), 16)
    return [source], out


def chain():
    """More launches than the launcher has frames, on buffers that Halide frees meanwhile."""
    source = image(hl.Int(32))
    stage = source
    for _ in range(20):
        stage = tiled(stage[x] * 3 + 1).compute_root()
    return [source], stage


def spilled():
    """An array for each thread that is too large for FXC's registers."""
    source = image(hl.Int(32))
    r = hl.RDom([(0, 5000)])
    table = hl.Func("table")
    table[xv, x] = xv
    table[r.x, x] = table[r.x, x] * x
    out = tiled(table[hl.clamp(source[x], 0, 4999), x])
    table.compute_at(out, xi).store_in(hl.MemoryType.Stack)
    return [source], out


def one_block():
    """As many threads, and as much shared memory, as the launch asks for."""
    source = image(hl.Int(32))
    reach = hl.Param(hl.Int(32), "reach")
    staged, out = hl.Func("staged"), hl.Func("out")
    staged[x] = source[x] * 2
    out[x] = staged[x] + staged[x + hl.max(reach, 0)]
    block = hl.Var("block")
    out.split(hl.Var.outermost(), block, xv, 1).gpu_blocks(block).gpu_threads(x)
    staged.compute_at(out, block).store_in(hl.MemoryType.GPUShared)
    return [source, reach], out


for argument in sys.argv[1:]:
    name, _, symbol = argument.partition("=")
    arguments, output = globals()[name]()
    files = {hl.OutputFileType.object: f"{symbol or name}.obj", hl.OutputFileType.device_code: f"{symbol or name}.hlsl"}
    output.compile_to(files, arguments, symbol or name, hl.Target("x86-64-windows-d3d12compute-no_runtime"))
