"""All that relies on how Halide 21.0.0's wheels for x86-64 lay out their objects in memory.

Halide has no call that replaces a GPU back end, but it reaches each through a virtual table. `install` overwrites slots
in the table of the D3D12 one. No code is patched. Halide then hands over each kernel as a tree of C++ objects, which
`Node` reads as `Halide.h` declares them. `link` gets Sylvite's launcher into a pipeline in the same way.

A wrong offset here is a crash or a wrong kernel, so `_probe` tries this module in a process of its own first.
"""

import ctypes
import mmap
import struct
import sys
from collections.abc import Callable
from ctypes import CFUNCTYPE, c_bool, c_char_p, c_double, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64
from ctypes import c_void_p as Address
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

HALIDE_VERSION = "21.0.0"
# On Windows the rules are those of Microsoft's compiler and library. On Linux they are GCC's.
MICROSOFT = sys.platform == "win32"


class Type(ctypes.Structure):
    _fields_ = [("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16), ("handle_type", Address)]


class String(ctypes.Structure):
    """`std::string`. Microsoft's holds up to 15 bytes where a longer one's address would be."""

    if MICROSOFT:
        _fields_ = [("data", Address), ("spare", Address), ("size", c_size_t), ("capacity", c_size_t)]
    else:
        _fields_ = [("data", Address), ("size", c_size_t), ("capacity", c_size_t), ("spare", Address)]

    def read(self) -> bytes:
        is_inline = MICROSOFT and self.capacity <= 15
        return ctypes.string_at(ctypes.addressof(self) if is_inline else self.data, self.size)

    def construct(self, text: bytes) -> None:
        # The spare bytes keep a short text out of the form that is stored inline.
        self.data = _allocate(text + bytes(17))
        self.size = len(text)
        self.capacity = len(text) + 16


class Vector(ctypes.Structure):
    _fields_ = [("begin", c_size_t), ("end", c_size_t), ("capacity_end", c_size_t)]

    def elements(self, element: Any) -> list[Any]:
        return list((element * ((self.end - self.begin) // ctypes.sizeof(element))).from_address(self.begin))


class Child(ctypes.Structure):
    """An `Expr` or a `Stmt`."""

    _fields_ = [("address", Address)]

    def read(self) -> "Node | None":
        return Node(self.address) if self.address else None


class Children(Vector):
    def read(self) -> "list[Node]":
        return [child.read() for child in self.elements(Child)]


class Integers(Vector):
    def read(self) -> list[int]:
        return self.elements(c_int32)


def _record(**fields: Any) -> Any:
    return type("Record", (ctypes.Structure,), {"_fields_": list(fields.items())})


def _stmt(**fields: Any) -> Any:
    return _record(virtual_table=Address, references=c_int32, node_type=c_int32, **fields)


def _expr(**fields: Any) -> Any:
    return _stmt(type=Type, **fields)


_BINARY = "Add Sub Mod Mul Div Min Max EQ NE LT LE GT GE And Or".split()
# In the order of `IRNodeType`, each with its fields up to the last that is needed. None is gone before code generation.
_NODES = {
    "IntImm": _expr(value=c_int64),
    "UIntImm": _expr(value=c_uint64),
    "FloatImm": _expr(value=c_double),
    "StringImm": _expr(value=String),
    "Broadcast": _expr(value=Child, lanes=c_int32),
    "Cast": _expr(value=Child),
    "Reinterpret": _expr(value=Child),
    "Variable": _expr(name=String),
    **dict.fromkeys(_BINARY, _expr(a=Child, b=Child)),
    "Not": _expr(a=Child),
    "Select": _expr(condition=Child, true_value=Child, false_value=Child),
    "Load": _expr(name=String, predicate=Child, index=Child),
    "Ramp": _expr(base=Child, stride=Child, lanes=c_int32),
    "Call": _expr(name=String, args=Children, call_type=c_int32),
    "Let": _expr(name=String, value=Child, body=Child),
    "Shuffle": _expr(vectors=Children, indices=Integers),
    "VectorReduce": _expr(value=Child, op=c_int32),
    "LetStmt": _stmt(name=String, value=Child, body=Child),
    "AssertStmt": _stmt(condition=Child, message=Child),
    "ProducerConsumer": _stmt(name=String, is_producer=c_bool, body=Child),
    "For": _stmt(name=String, min=Child, extent=Child, for_type=c_int32, device_api=c_int32, body=Child),
    "Acquire": _stmt(semaphore=Child, count=Child, body=Child),
    "Store": _stmt(name=String, predicate=Child, value=Child, index=Child),
    "Provide": None,
    "Allocate": _stmt(
        name=String,
        type=Type,
        memory_type=c_int32,
        extents=Children,
        condition=Child,
        new_expr=Child,
        free_function=String,
        padding=c_int32,
        body=Child,
    ),
    "Free": _stmt(),
    "Realize": None,
    "Block": _stmt(first=Child, rest=Child),
    "Fork": _stmt(first=Child, rest=Child),
    "IfThenElse": _stmt(condition=Child, then_case=Child, else_case=Child),
    "Evaluate": _stmt(value=Child),
    "Prefetch": _stmt(name=String, types=Vector, bounds=Vector, directive=c_uint64 * 15, condition=Child, body=Child),
    "Atomic": _stmt(producer_name=String, mutex_name=String, body=Child),
    "HoistedStorage": None,
}
_KINDS = list(_NODES)
_NODE_TYPE_OFFSET = 12

# The enumerations, in order.
TYPE_CODES = ["int", "uint", "float", "handle", "bfloat"]
MEMORY_TYPES = ["Auto", "Heap", "Stack", "Register", "GPUShared", "GPUTexture", "LockedCache", "VTCM", "AMXTile"]
FOR_TYPES = ["for", "parallel", "vectorized", "unrolled", "extern", "gpu_block", "gpu_thread", "gpu_lane"]
CALL_TYPES = ["Image", "Extern", "ExternCPlusPlus", "PureExtern", "Halide", "Intrinsic", "PureIntrinsic"]
REDUCTIONS = ["Add", "SaturatingAdd", "Mul", "Min", "Max", "And", "Or"]


class Node:
    """An expression or a statement, with Halide's names for its kind and fields. It lives no longer than the kernel."""

    def __init__(self, address: int) -> None:
        self.kind = _KINDS[c_int32.from_address(address + _NODE_TYPE_OFFSET).value]
        record = _NODES[self.kind]
        if record is None:
            raise ValueError(f"a kernel holds a {self.kind} node, which Halide should have lowered")
        self._fields = record.from_address(address)

    def __getattr__(self, name: str) -> Any:
        field = getattr(self._fields, name)
        return field.read() if hasattr(field, "read") else field


class DeviceArgument(ctypes.Structure):
    _fields_ = [
        ("name", String),
        ("is_buffer", c_bool),
        ("memory_type", c_int32),
        ("dimensions", c_uint8),
        ("type", Type),
        ("size", c_size_t),
        ("packed_index", c_size_t),
        ("is_read", c_bool),
        ("is_written", c_bool),
        ("modulus", c_int64),
        ("remainder", c_int64),
    ]


class BackEnd(Protocol):
    """Compiles one pipeline's kernels."""

    # The pipeline calls `halide_NAME_run` to launch them.
    runtime_name: bytes

    def add_kernel(self, body: Node, name: bytes, arguments: list[DeviceArgument]) -> bytes:
        """Returns the name of the entry point."""

    def compile(self) -> bytes:
        """Returns what Halide is to embed."""


# The mangled name of each function that is called, for Microsoft's compiler and for GCC.
_SYMBOLS = {
    "Target": ("??0Target@Halide@@QEAA@PEBD@Z", "_ZN6Halide6TargetC1EPKc"),
    "CompileError": ("??0CompileError@Halide@@QEAA@PEBD@Z", "_ZN6Halide12CompileErrorC1EPKc"),
    "~Stmt": ("??1Stmt@Internal@Halide@@QEAA@XZ", ""),
    "throw_error": (
        "?throw_error@Internal@Halide@@YAXAEBUCompileError@2@@Z",
        "_ZN6Halide8Internal11throw_errorERKNS_12CompileErrorE",
    ),
    "new_generator": (
        "?new_CodeGen_D3D12Compute_Dev@Internal@Halide@@YA?AV?$unique_ptr@UCodeGen_GPU_Dev@Internal@Halide@@"
        "U?$default_delete@UCodeGen_GPU_Dev@Internal@Halide@@@std@@@std@@AEBUTarget@2@@Z",
        "_ZN6Halide8Internal28new_CodeGen_D3D12Compute_DevERKNS_6TargetE",
    ),
    "new_x86_generator": (
        "?new_CodeGen_X86@Internal@Halide@@YA?AV?$unique_ptr@VCodeGen_Posix@Internal@Halide@@"
        "U?$default_delete@VCodeGen_Posix@Internal@Halide@@@std@@@std@@AEBUTarget@2@@Z",
        "_ZN6Halide8Internal15new_CodeGen_X86ERKNS_6TargetE",
    ),
    "compile_buffer": (
        "?compile_buffer@CodeGen_LLVM@Internal@Halide@@MEAAXAEBV?$Buffer@X$0?0@3@@Z",
        "_ZN6Halide8Internal12CodeGen_LLVM14compile_bufferERKNS_6BufferIvLin1EEE",
    ),
    "add_bitcode_to_module": (
        "?add_bitcode_to_module@Internal@Halide@@YAXPEAVLLVMContext@llvm@@AEAVModule@4@AEBV?$vector@EV?$allocator@E@"
        "std@@@std@@AEBV?$basic_string@DU?$char_traits@D@std@@V?$allocator@D@2@@7@@Z",
        "_ZN6Halide8Internal21add_bitcode_to_moduleEPN4llvm11LLVMContextERNS1_6ModuleERKSt6vectorIhSaIhEERKNSt7__"
        "cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
    ),
}


def is_preloaded() -> bool:
    """Whether `sylvite halide` has put its own generator in place of the one that `install` changes."""
    return not MICROSOFT and hasattr(ctypes.CDLL(None), _SYMBOLS["new_generator"][1])


class _Library:
    """Halide's shared library."""

    def __init__(self, halide: ModuleType) -> None:
        extension = Path(halide.halide_.__file__)
        self.handle = ctypes.CDLL(str(extension.parent / "bin/Halide.dll" if MICROSOFT else extension))

    def address(self, name: str) -> int:
        return _address_of(self.handle[_SYMBOLS[name][0 if MICROSOFT else 1]])

    def call(self, name: str, *addresses: Any) -> None:
        CFUNCTYPE(None, *[Address] * len(addresses))(self.address(name))(*addresses)

    def new_generator(self, factory: str) -> int:
        target = (c_uint64 * 32)()
        self.call("Target", target, b"x86-64-windows-d3d12compute")
        generator = c_size_t()
        self.call(factory, ctypes.byref(generator), target)
        return generator.value

    def error(self, message: str) -> int:
        """What a callback returns to make `_throwing` throw. Halide throws a copy, and this one is never freed."""
        error = _allocate(bytes(16))
        self.call("CompileError", error, message.encode(errors="replace"))
        return error + 1


class _Generator:
    """The virtual functions of `CodeGen_GPU_Dev`.

    No exception can leave a callback of ctypes, so the first is kept until `compile_to_src`, which can throw.
    """

    def __init__(self, library: _Library, start: Callable[[], BackEnd], explain: Callable[[BaseException], str]):
        self.library = library
        self.start = start
        self.explain = explain
        # Each of these is by the address of the generator, since threads may compile at the same time.
        self.back_ends: dict[int, BackEnd] = {}
        self.entries: dict[int, bytes] = {}
        self.failures: dict[int, BaseException] = {}

    def init_module(self, this: int) -> None:
        self.failures.pop(this, None)
        self.back_ends[this] = self.start()

    def add_kernel(self, this: int, stmt: int, name: int, arguments: int) -> None:
        try:
            body = Node(Child.from_address(stmt).address)
            argument_list = Vector.from_address(arguments).elements(DeviceArgument)
            self.entries[this] = self.back_ends[this].add_kernel(body, String.from_address(name).read(), argument_list)
        except BaseException as failure:
            self.failures.setdefault(this, failure)
        if MICROSOFT:
            # An object that is passed by value is the callee's to destroy.
            self.library.call("~Stmt", stmt)

    def get_current_kernel_name(self, first: int, second: int) -> int:
        this, result = _this_and_result(first, second)
        String.from_address(result).construct(self.entries.pop(this, b""))
        return result

    def api_unique_name(self, first: int, second: int) -> int:
        this, result = _this_and_result(first, second)
        String.from_address(result).construct(self.back_ends[this].runtime_name)
        return result

    def compile_to_src(self, first: int, second: int) -> int:
        this, result = _this_and_result(first, second)
        try:
            back_end = self.back_ends.pop(this)
            if this in self.failures:
                raise self.failures.pop(this)
            source = back_end.compile()
            vector = Vector.from_address(result)
            vector.begin = _allocate(source)
            vector.end = vector.capacity_end = vector.begin + len(source)
            return result
        except BaseException as failure:
            return self.library.error(self.explain(failure))


def _this_and_result(first: int, second: int) -> tuple[int, int]:
    """A function that returns an object is also given the address to make it at."""
    return (first, second) if MICROSOFT else (second, first)


def _allocate(content: bytes) -> int:
    """Copies bytes to memory that a C++ container can free."""
    malloc = CFUNCTYPE(c_size_t, c_size_t)(("malloc", ctypes.CDLL("ucrtbase" if MICROSOFT else None)))
    is_aligned = MICROSOFT and len(content) >= 4096
    block: int = malloc(len(content) + (39 if is_aligned else 0))
    if not block:
        raise MemoryError
    start = block
    if is_aligned:
        # Microsoft's allocator aligns large blocks to 32 bytes, and finds the true start just before them.
        start = (block + 39) & ~31
        c_size_t.from_address(start - 8).value = block
    ctypes.memmove(start, content, len(content))
    return start


def _protect(address: int, size: int, executable: bool) -> None:
    """Makes memory either executable or writable."""
    if sys.platform == "win32":
        execute_read, read_write = 0x20, 0x04
        protect = ctypes.WinDLL("kernel32", use_last_error=True).VirtualProtect
        access = execute_read if executable else read_write
        if not protect(Address(address), c_size_t(size), access, ctypes.byref(c_int32())):
            raise ctypes.WinError(ctypes.get_last_error())
    else:
        page = address - address % mmap.PAGESIZE
        access = mmap.PROT_READ | (mmap.PROT_EXEC if executable else mmap.PROT_WRITE)
        if ctypes.CDLL(None, use_errno=True).mprotect(Address(page), c_size_t(address + size - page), access):
            raise OSError(ctypes.get_errno(), "cannot change the protection of memory")


def _throwing(callback: int, throw_error: int, then: int | None = None) -> int:
    """A function of two arguments that calls a callback and, if that returns an odd address, throws the error there.

    By then Python has left the stack, and the exception seems to come from the virtual function itself. Otherwise the
    function returns, or goes on to `then`.
    """

    def jump_to(address: int) -> bytes:
        return b"\x48\xb8" + struct.pack("<Q", address) + b"\xff\xe0"  # mov rax, address; jmp rax

    on_success = b"\xc3" if then is None else jump_to(then)  # ret
    code = b"\x51\x52" if MICROSOFT else b"\x57\x56"  # push both arguments
    code += b"\x48\x83\xec\x28"  # sub rsp, 40
    code += b"\x48\xb8" + struct.pack("<Q", callback) + b"\xff\xd0"  # mov rax, callback; call rax
    code += b"\x48\x83\xc4\x28"  # add rsp, 40
    code += b"\x5a\x59" if MICROSOFT else b"\x5e\x5f"  # pop both arguments
    code += b"\x48\x0f\xba\xf0\x00"  # btr rax, 0
    code += b"\x72" + bytes([len(on_success)]) + on_success  # jc past what follows
    code += b"\x48\x89\xc1" if MICROSOFT else b"\x48\x89\xc7"  # mov (the first argument), rax
    code += jump_to(throw_error)

    if sys.platform == "win32":
        commit_and_reserve, read_write = 0x3000, 0x04
        allocate = CFUNCTYPE(c_size_t, Address, c_size_t, c_int32, c_int32)(("VirtualAlloc", ctypes.WinDLL("kernel32")))
        page = allocate(None, len(code), commit_and_reserve, read_write)
    else:
        page = CFUNCTYPE(c_size_t, c_size_t)(("valloc", ctypes.CDLL(None)))(mmap.PAGESIZE)
    if not page:
        raise MemoryError
    ctypes.memmove(page, code, len(code))
    _protect(page, len(code), executable=True)
    return int(page)


# Halide may call these for as long as the process lives.
_callbacks: list[Any] = []


def _callback(method: Callable[..., int | None], parameter_count: int) -> int:
    def returning_an_address(*addresses: int) -> int:
        return method(*addresses) or 0

    _callbacks.append(CFUNCTYPE(c_size_t, *[c_size_t] * parameter_count)(returning_an_address))
    return _address_of(_callbacks[-1])


def _address_of(function: Any) -> int:
    return ctypes.cast(function, Address).value or 0


def install(halide: ModuleType, start: Callable[[], BackEnd], explain: Callable[[BaseException], str]) -> None:
    """Makes Halide `start` a back end for each D3D12 pipeline. `explain` gives the text of a `HalideError`."""
    library = _Library(halide)
    generator = _Generator(library, start, explain)
    # The destructor comes first, and GCC gives it two slots.
    slots = _slots_of(library.new_generator("new_generator"), 8)[1 if MICROSOFT else 2 :]
    _replace(slots[0], _callback(generator.add_kernel, 4))
    _replace(slots[1], _callback(generator.init_module, 1))
    _replace(slots[2], _throwing(_callback(generator.compile_to_src, 2), library.address("throw_error")))
    _replace(slots[3], _callback(generator.get_current_kernel_name, 2))
    _replace(slots[5], _callback(generator.api_unique_name, 2))


# The start of `CodeGen_LLVM`, and of the `Target` in it.
_LlvmGenerator = _record(
    virtual_table=Address,
    module=Address,
    function=Address,
    context=Address,
    unused=c_uint64 * 9,
    os_arch_bits=c_int32 * 3,
    vector_bits=c_int32,
    processor=c_int32,
    features=c_uint64,
)
_Buffer = _record(virtual_table=Address, contents=Address)
_BufferContents = _record(references=c_int32, name=String)
_X86_64_WINDOWS = [2, 1, 64]
_JIT_FEATURE = 1 << 0


def link(halide: ModuleType, source_name: bytes, for_objects: bytes, for_jit: bytes) -> None:
    """Makes Halide link LLVM bitcode into each pipeline that embeds a buffer of this name. Call it once."""
    library = _Library(halide)

    def before_compile_buffer(this: int, buffer: int) -> int:
        contents = _BufferContents.from_address(_Buffer.from_address(buffer).contents)
        if not contents.name.read().startswith(source_name):
            return 0
        generator = _LlvmGenerator.from_address(this)
        if list(generator.os_arch_bits) != _X86_64_WINDOWS:
            return library.error("Sylvite's launcher is for x86-64-windows; leave out `precompile` and `bindings`")
        bitcode = for_jit if generator.features & _JIT_FEATURE else for_objects
        begin = _address_of(c_char_p(bitcode))
        vector = Vector(begin, begin + len(bitcode), begin + len(bitcode))
        library.call("add_bitcode_to_module", generator.context, generator.module, *map(ctypes.byref, (vector, name)))
        return 0

    name = String()
    name.construct(b"sylvite")
    sample = library.new_generator("new_x86_generator")
    original = library.address("compile_buffer")
    slot = _slots_of(sample, 53)[51 if MICROSOFT else 52]
    if c_size_t.from_address(slot).value != original:
        raise ValueError("Halide's code generator is not laid out as in its own wheel")
    _replace(slot, _throwing(_callback(before_compile_buffer, 2), library.address("throw_error"), then=original))


def _slots_of(instance: int, count: int) -> range:
    """The addresses of the first slots of an object's virtual table."""
    table = c_size_t.from_address(instance).value
    return range(table, table + 8 * count, 8)


def _replace(slot: int, function: int) -> None:
    _protect(slot, 8, executable=False)
    c_size_t.from_address(slot).value = function
