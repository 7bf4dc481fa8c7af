"""The tutorial's pipeline: a smoothed slope along a row of bytes. Usage: slope.py OUT.stmt"""

import sys

import halide as hl

x, xi = hl.Var("x"), hl.Var("xi")
src = hl.ImageParam(hl.UInt(8), 1, "src")

step, slope = hl.Func("step"), hl.Func("slope")
step[x] = hl.i16(src[x + 1]) - src[x]
slope[x] = hl.i8((step[x] + step[x + 1]) / 3 + step[x] / 4)

# Two blocks of four outputs. Each block first computes five steps into shared memory.
slope.gpu_tile(x, xi, 4)
step.compute_at(slope, x).gpu_threads(x)

# Fixed sizes keep the code short.
src.dim(0).set_bounds(0, 10)
slope.output_buffer().dim(0).set_bounds(0, 8)

outputs = {hl.OutputFileType.conceptual_stmt: sys.argv[1]}
slope.compile_to(outputs, [src], "slope", hl.Target("x86-64-windows-d3d12compute"))
