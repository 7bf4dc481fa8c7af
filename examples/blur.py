"""An ordinary Halide pipeline, compiled for Direct3D 12. It needs `pip install halide`."""

import halide as hl

x, y, xi, yi = (hl.Var(name) for name in ("x", "y", "xi", "yi"))
image = hl.ImageParam(hl.UInt(8), 2, "image")
padded = hl.BoundaryConditions.repeat_edge(image)

blur = hl.Func("blur")
blur[x, y] = hl.u8((hl.u16(padded[x - 1, y]) + padded[x, y] + padded[x + 1, y]) / 3)
blur.gpu_tile(x, y, xi, yi, 16, 8)

kind = hl.OutputFileType
outputs = {kind.object: "blur.obj", kind.c_header: "blur.h", kind.conceptual_stmt: "blur.conceptual.stmt"}
blur.compile_to(outputs, [image], "blur", hl.Target("x86-64-windows-d3d12compute"))
