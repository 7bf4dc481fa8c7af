"""Writes kernels for the `sylvite` program, letter for letter as `src/halide/cpp/writer.h` does.

The syntax is Halide's own, less what Halide's printer loses. Every load and call has its type, floats are given by
their bits, scopes have braces, and a header fixes the order of the arguments.
"""

import re
import struct

from ._layout import CALL_TYPES, FOR_TYPES, MEMORY_TYPES, REDUCTIONS, TYPE_CODES, DeviceArgument, Node, Type

# Finished text, and the nodes whose text goes between.
Parts = list[str | Node]

# The runtime's cache key has 255 bytes, for the entry's name and more.
LONGEST_ENTRY = 180
PLAIN_NAME = re.compile(rb"[A-Za-z_.$][A-Za-z0-9_.$]*")
ODD_BYTE = re.compile(rb"[^ -~]|[`%]")
OPERATORS = {"Add": " + ", "Sub": " - ", "Mul": "*", "Div": "/", "Mod": " % ", "And": " && ", "Or": " || "}
OPERATORS |= {"EQ": " == ", "NE": " != ", "LT": " < ", "LE": " <= ", "GT": " > ", "GE": " >= "}


class KernelWriter:
    """The text of one pipeline's kernels."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._entries: set[bytes] = set()

    def add_kernel(self, body: Node, name: bytes, arguments: list[DeviceArgument]) -> bytes:
        """Returns the entry's name: `name`, unless that is taken or too long."""
        entry = name[:LONGEST_ENTRY]
        while entry in self._entries:
            entry += b"_%d" % len(self._entries)
        self._entries.add(entry)
        declarations = "".join(_declaration(argument) for argument in arguments)

        # Statements nest far deeper than Python lets a function recurse.
        waiting: Parts = ["}\n", body, f"kernel {_spelled(entry)} (\n{declarations}) {{\n"]
        while waiting:
            part = waiting.pop()
            if isinstance(part, str):
                self._pieces.append(part)
            else:
                waiting.extend(reversed(_parts(part)))
        return entry

    def text(self) -> str:
        return "".join(self._pieces)


def _spelled(name: bytes, always_quoted: bool = False) -> str:
    """A name in backquotes if it is not plain. Odd bytes become %XX, which keeps distinct names distinct."""
    if PLAIN_NAME.fullmatch(name) and not always_quoted:
        return name.decode()
    return "`" + ODD_BYTE.sub(lambda odd: b"%%%02X" % odd[0][0], name).decode() + "`"


def _element_name(ty: Type) -> str:
    code = TYPE_CODES[ty.code]
    return "(void *)" if code == "handle" else f"{code}{ty.bits}"


def _type_name(ty: Type) -> str:
    is_vector = ty.lanes > 1 and TYPE_CODES[ty.code] != "handle"
    return _element_name(ty) + (f"x{ty.lanes}" if is_vector else "")


def _annotation(ty: Type) -> str:
    return _type_name(ty) if TYPE_CODES[ty.code] == "handle" else f"({_type_name(ty)})"


def _declaration(argument: DeviceArgument) -> str:
    kind = "scalar"
    if argument.is_buffer:
        kind = "texture" if MEMORY_TYPES[argument.memory_type] == "GPUTexture" else "buffer"
    alignment = f" aligned({argument.modulus}, {argument.remainder})" if argument.modulus > 1 else ""
    return f" {kind} {_element_name(argument.type)} {_spelled(argument.name.read())}{alignment},\n"


def _float_bits(ty: Type, value: float) -> int:
    """Halide has already rounded the value to its type, so nothing is lost here."""
    if TYPE_CODES[ty.code] == "bfloat":
        return int.from_bytes(struct.pack("<f", value), "little") >> 16
    return int.from_bytes(struct.pack({16: "<e", 32: "<f", 64: "<d"}[ty.bits], value), "little")


def _is_always_true(predicate: Node) -> bool:
    while predicate.kind in ("Broadcast", "Cast"):
        predicate = predicate.value
    return predicate.kind in ("IntImm", "UIntImm") and bool(predicate.value == 1)


def _separated(nodes: list[Node]) -> Parts:
    parts: Parts = []
    for node in nodes:
        parts += [", ", node]
    return parts[1:]


def _parts(node: Node) -> Parts:
    if node.kind in OPERATORS:
        return ["(", node.a, OPERATORS[node.kind], node.b, ")"]
    match node.kind:
        case "IntImm":
            return [f"{'' if node.type.bits == 32 else _annotation(node.type)}{node.value}"]
        case "UIntImm":
            return [f"{_annotation(node.type)}{node.value}"]
        case "FloatImm":
            return [f"reinterpret<{_type_name(node.type)}>((uint{node.type.bits}){_float_bits(node.type, node.value)})"]
        case "StringImm":
            return ["(void *)" + _spelled(node.value)]
        case "Variable":
            # Most names are int32s, and saying so would double the tokens. Quotes keep them from passing for syntax.
            if _type_name(node.type) == "int32":
                return [_spelled(node.name, always_quoted=True)]
            return [_annotation(node.type) + _spelled(node.name)]
        case "Cast":
            return [f"{_type_name(node.type)}(", node.value, ")"]
        case "Reinterpret":
            return [f"reinterpret<{_type_name(node.type)}>(", node.value, ")"]
        case "Not":
            return ["!", node.a]
        case "Min" | "Max":
            return [f"{node.kind.lower()}(", node.a, ", ", node.b, ")"]
        case "Ramp":
            return ["ramp(", node.base, ", ", node.stride, f", {node.lanes})"]
        case "Broadcast":
            return [f"x{node.lanes}(", node.value, ")"]
        case "Let":
            return [f"(let {_spelled(node.name)} = ", node.value, " in ", node.body, ")"]
        case "Select":
            return ["select(", node.condition, ", ", node.true_value, ", ", node.false_value, ")"]
        case "Load":
            predicate: Parts = [] if _is_always_true(node.predicate) else [" if ", node.predicate]
            return [f"({_annotation(node.type)}{_spelled(node.name)}[", node.index, "]", *predicate, ")"]
        case "Call":
            # The prefix keeps a user's function from passing for an intrinsic of the same name.
            is_intrinsic = CALL_TYPES[node.call_type].endswith("Intrinsic")
            is_math = node.name.endswith((b"_f16", b"_f32", b"_f64"))
            callee = _spelled(node.name if is_intrinsic or is_math else b"extern:" + node.name)
            return [f"{_annotation(node.type)}{callee}(", *_separated(node.args), ")"]
        case "Shuffle":
            indices = "".join(f", {index}" for index in node.indices)
            return ["shuffle(concat_vectors(", *_separated(node.vectors), f"){indices})"]
        case "VectorReduce":
            return [f"{_annotation(node.type)}vector_reduce({REDUCTIONS[node.op]}, ", node.value, ")"]
    return _statement_parts(node)


def _statement_parts(node: Node) -> Parts:
    match node.kind:
        case "LetStmt":
            return [f"let {_spelled(node.name)} = ", node.value, "\n", node.body]
        case "AssertStmt":
            return ["assert(", node.condition, ", ", node.message, ")\n"]
        case "Evaluate":
            return [node.value, "\n"]
        case "Free":
            return []
        case "Prefetch":
            return [node.body]
        case "ProducerConsumer":
            return [f"{'produce' if node.is_producer else 'consume'} {_spelled(node.name)} {{\n", node.body, "}\n"]
        case "Block":
            binds_a_name = node.first.kind in ("LetStmt", "Allocate", "Prefetch")
            return ["{\n", node.first, "}\n", node.rest] if binds_a_name else [node.first, node.rest]
        case "Store":
            predicate: Parts = [] if _is_always_true(node.predicate) else ["predicate (", node.predicate, ")\n"]
            return [*predicate, f"{_spelled(node.name)}[", node.index, "] = ", node.value, "\n"]
        case "IfThenElse":
            otherwise: Parts = [] if node.else_case is None else [" else {\n", node.else_case, "}"]
            return ["if (", node.condition, ") {\n", node.then_case, "}", *otherwise, "\n"]
        case "For":
            head = f"{FOR_TYPES[node.for_type]} ({_spelled(node.name)}, "
            return [head, node.min, ", ", node.extent, ") {\n", node.body, "}\n"]
        case "Allocate":
            return _allocation_parts(node)
        case "Atomic":
            mutex = ", " + _spelled(node.mutex_name) if node.mutex_name else ""
            return [f"atomic ({_spelled(node.producer_name)}{mutex}) {{\n", node.body, "}\n"]
        # Sylvite refuses these two, and says why.
        case "Fork":
            return ["fork {\n", node.first, "} {\n", node.rest, "}\n"]
        case "Acquire":
            return ["acquire (", node.semaphore, ", ", node.count, ") {\n", node.body, "}\n"]
    raise ValueError(f"cannot write a {node.kind} node")


def _allocation_parts(node: Node) -> Parts:
    parts: Parts = [f"allocate {_spelled(node.name)}[{_type_name(node.type)}"]
    if node.padding:
        parts.append(" * (1")
    for extent in node.extents:
        parts += ["*" if node.padding else " * ", extent]
    if node.padding:
        parts.append(f" + {node.padding})")
    parts.append(f"] in {MEMORY_TYPES[node.memory_type]}\n")
    if node.new_expr is not None:
        parts += ["custom_new { ", node.new_expr, " }\n"]
    return [*parts, node.body]
