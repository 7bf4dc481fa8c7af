"""Compiles a small pipeline to PREFIX.obj and PREFIX.stmt. Usage: pipeline.py VARIANT PREFIX"""

import sys

import halide as hl

variant, prefix = sys.argv[1:]
x, xi = hl.Var("x"), hl.Var("xi")
source = hl.ImageParam(hl.UInt(8), 1, "my source")
value = hl.f32(source[x]) * hl.reinterpret(hl.Float(32), hl.u32(0x3B808081))
if variant == "print":
    value = hl.print(value)
if variant == "require":
    value = hl.require(source[x] > 0, value, x + 1)
scaled = hl.Func("scaled")
scaled[x] = value + 2 if variant == "other" else value
scaled.gpu_tile(x, xi, 32)

kind = hl.OutputFileType
outputs = {kind.object: f"{prefix}.obj", kind.stmt: f"{prefix}.stmt"}
try:
    scaled.compile_to(outputs, [source], "scale", hl.Target("x86-64-windows-d3d12compute-no_runtime"))
except hl.HalideError as error:
    print(f"HalideError: {error}")
    sys.exit(3)
