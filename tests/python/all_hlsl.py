"""Prints the HLSL of the yardstick's cases that match any of the globs. Usage: all_hlsl.py [--enable] GLOB..."""

import fnmatch
import importlib
import sys
import tempfile
from pathlib import Path

import halide as hl

YARDSTICK = Path(__file__).resolve().parent.parent / "yardstick"
sys.path += [str(YARDSTICK / folder) for folder in (".", "cases", "expert")]
case = importlib.import_module("case")
for module in ("apps", "semantics", "lanes"):
    importlib.import_module(module)

if "--enable" in sys.argv:
    importlib.import_module("sylvite").enable()
for name, build in case.CASES.items():
    if any(fnmatch.fnmatch(name, glob) for glob in sys.argv[1:]):
        inputs = case.Case(name, gpu=True)
        func = build(inputs)
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / "kernels.hlsl"
            arguments = [parameter for parameter, _ in inputs.arguments]
            target = hl.Target("x86-64-windows-d3d12compute")
            func.compile_to({hl.OutputFileType.device_code: str(output)}, arguments, "pipeline", target)
            print(name, output.read_text(), sep="\n")
