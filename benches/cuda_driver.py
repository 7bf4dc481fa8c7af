"""Times recorded launches of Halide's PTX through NVIDIA's driver library, in the way that Vulkan's are timed."""

import ctypes as C
import itertools
from contextlib import ExitStack

import numpy as np

from model import Launch, StepFailed, buffer_sizes

JIT_MAX_REGISTERS = 0
# What Halide's runtime allows a thread when it loads a module.
HALIDE_MAX_REGISTERS = 64


class Cuda:
    def __init__(self) -> None:
        """Raises OSError where there is no NVIDIA driver."""
        self.library = C.CDLL("libcuda.so.1")
        device, context = C.c_int(), C.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", C.byref(device), 0)
        self.call("cuDevicePrimaryCtxRetain", C.byref(context), device)
        self.call("cuCtxSetCurrent", context)
        self.stream, self.start, self.end = C.c_void_p(), C.c_void_p(), C.c_void_p()
        self.call("cuStreamCreate", C.byref(self.stream), 0)
        self.call("cuEventCreate", C.byref(self.start), 0)
        self.call("cuEventCreate", C.byref(self.end), 0)

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, name)(*arguments):
            raise StepFailed(f"{name} gave CUDA error {status}")

    def replay(
        self, ptx: bytes, launches: list[Launch], inputs: list[np.ndarray], rounds: int, sample_seconds: float
    ) -> tuple[bytes, list[float]]:
        """Returns the output, and samples of the GPU's time for one pass over the launches."""
        with ExitStack() as cleanup:
            module = C.c_void_p()
            option, value = C.c_int(JIT_MAX_REGISTERS), C.c_size_t(HALIDE_MAX_REGISTERS)
            self.call("cuModuleLoadDataEx", C.byref(module), ptx, 1, C.byref(option), C.byref(value))
            cleanup.callback(self.library.cuModuleUnload, module)

            sizes = buffer_sizes(launches)
            buffers = [C.c_uint64() for _ in sizes]
            for buffer, size, values in itertools.zip_longest(buffers, sizes, inputs):
                self.call("cuMemAlloc_v2", C.byref(buffer), C.c_size_t(max(size, 1)))
                cleanup.callback(self.library.cuMemFree_v2, buffer)
                self.call("cuMemsetD8_v2", buffer, 0xA5, C.c_size_t(size))
                if values is not None:
                    self.call("cuMemcpyHtoD_v2", buffer, C.c_void_p(values.ctypes.data), C.c_size_t(size))
            self.call("cuCtxSynchronize")

            once = self.graph(module, launches, buffers, cleanup)
            self.time(once)
            output = C.create_string_buffer(sizes[len(inputs)])
            self.call("cuMemcpyDtoH_v2", output, buffers[len(inputs)], C.c_size_t(len(output)))
            repeats = min(max(int(sample_seconds / self.time(once)), 1), 200)
            repeated = self.graph(module, launches * repeats, buffers, cleanup)
            samples = [self.time(repeated) / repeats for _ in range(rounds // 2 + rounds)]
            return output.raw, samples[-rounds:]

    def graph(
        self, module: C.c_void_p, launches: list[Launch], buffers: list[C.c_uint64], cleanup: ExitStack
    ) -> C.c_void_p:
        """Records launches ahead of time, like a command buffer, so that Python's speed does not count."""
        functions = {launch["entry"]: C.c_void_p() for launch in launches}
        for entry, function in functions.items():
            self.call("cuModuleGetFunction", C.byref(function), module, entry.encode())
        graph, runnable = C.c_void_p(), C.c_void_p()
        self.call("cuStreamBeginCapture_v2", self.stream, 0)
        for launch in launches:
            # The driver reads as many low bytes of each value as the parameter has.
            values = [buffers[a["buffer"]] if "buffer" in a else C.c_uint64(a["bits"]) for a in launch["arguments"]]
            pointers = (C.c_void_p * len(values))(*map(C.addressof, values))
            grid = [*launch["groups"], *launch["threads"], launch["shared_bytes"]]
            self.call("cuLaunchKernel", functions[launch["entry"]], *grid, self.stream, pointers, None)
        self.call("cuStreamEndCapture", self.stream, C.byref(graph))
        cleanup.callback(self.library.cuGraphDestroy, graph)
        self.call("cuGraphInstantiateWithFlags", C.byref(runnable), graph, C.c_uint64(0))
        cleanup.callback(self.library.cuGraphExecDestroy, runnable)
        return runnable

    def time(self, graph: C.c_void_p) -> float:
        milliseconds = C.c_float()
        # The first launch keeps the GPU busy while the rest is queued, so the events measure no waiting for the CPU.
        self.call("cuGraphLaunch", graph, self.stream)
        self.call("cuEventRecord", self.start, self.stream)
        self.call("cuGraphLaunch", graph, self.stream)
        self.call("cuEventRecord", self.end, self.stream)
        self.call("cuEventSynchronize", self.end)
        self.call("cuEventElapsedTime", C.byref(milliseconds), self.start, self.end)
        return milliseconds.value / 1000
