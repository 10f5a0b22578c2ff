"""An ONNX graph as ONNX Runtime offers it, after its own basic optimisations."""

import hashlib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

DType = np.dtype[Any]
Array = np.ndarray[Any, Any]

# ONNX's element type codes. Those without a NumPy type are only ever named in a refusal.
DTYPES: dict[int, DType] = {
    code: np.dtype(name)
    for code, name in {
        1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64",
        9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64",
    }.items()
}  # fmt: skip
OTHER_TYPES = {
    8: "string", 14: "complex64", 15: "complex128", 16: "bfloat16", 17: "float8", 18: "float8",
    19: "float8", 20: "float8", 21: "uint4", 22: "int4", 23: "float4", 24: "float8", 25: "uint2",
    26: "int2",
}  # fmt: skip
TYPE_NAMES = OTHER_TYPES | {code: dtype.name for code, dtype in DTYPES.items()}
TYPE_CODES = {name: code for code, name in TYPE_NAMES.items()}

# Constants of these types load as bytes that hold two elements each, and compute as 8-bit ones.
NIBBLES: dict[str, DType] = {"int4": np.dtype("int8"), "uint4": np.dtype("uint8")}


@dataclass(eq=False)
class Value:
    name: str
    type_name: str
    dtype: DType | None  # None for strings, sequences and whatever else is not a plain tensor
    shape: tuple[int | str | None, ...] | None  # None if the rank is unknown
    load: Callable[[], Array] | None = None  # for constants
    source: str = ""  # a constant's name among all of its session's
    place: tuple[Path, int] | None = None  # the file and offset of a constant beside the model

    @property
    def fixed_shape(self) -> tuple[int, ...] | None:
        fixed = tuple(size for size in self.shape or () if isinstance(size, int))
        return fixed if fixed == self.shape else None

    @property
    def stored_bytes(self) -> int:
        """Of a constant."""
        assert self.dtype is not None and self.fixed_shape is not None
        count = math.prod(self.fixed_shape)
        return -(-count // 2) if self.type_name in NIBBLES else count * self.dtype.itemsize

    @property
    def stored_form(self) -> tuple[tuple[int, ...], DType]:
        """The shape and type of what `load` returns."""
        assert self.dtype is not None and self.fixed_shape is not None
        if self.type_name in NIBBLES:
            return (self.stored_bytes,), np.dtype(np.uint8)
        return self.fixed_shape, self.dtype

    def content_of(self, data: Array) -> Array:
        """What `load` returns for a constant with these bytes."""
        shape, dtype = self.stored_form
        return data.view(dtype).reshape(shape)


@dataclass(eq=False)
class Node:
    name: str
    op_type: str
    domain: str
    version: int  # the opset that last changed this operator
    inputs: list[Value | None]
    outputs: list[Value | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    captured: list[Value] = field(default_factory=list)  # outer values that its bodies read

    @property
    def display_name(self) -> str:
        """Names are optional in ONNX; outputs never are."""
        return self.name or next((value.name for value in self.outputs if value), "")

    @property
    def label(self) -> str:
        return f"{self.op_type} node {self.display_name!r}"

    def input(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def has_output(self, position: int) -> bool:
        return position < len(self.outputs) and self.outputs[position] is not None


@dataclass
class Graph:
    nodes: list[Node]  # in topological order
    inputs: list[Value]
    outputs: list[Value]

    @property
    def values(self) -> list[Value]:
        used = (value for node in self.nodes for value in (*node.inputs, *node.outputs) if value)
        return list(dict.fromkeys([*self.inputs, *used, *self.outputs]))

    @property
    def input_types(self) -> list[DType]:
        return [value.dtype for value in self.inputs if value.dtype is not None]

    @property
    def output_types(self) -> list[DType]:
        return [value.dtype for value in self.outputs if value.dtype is not None]


def fingerprint(nodes: Iterable[Node]) -> str:
    """The same when they are offered as when they are compiled. It leaves out the weights' content."""

    def outline(node: Node) -> str:
        values = [v and (v.name, v.type_name, v.shape) for v in (*node.outputs, *node.inputs)]
        attributes = sorted(node.attributes.items())
        return ascii((values, node.domain, node.op_type, node.version, attributes))

    return hashlib.sha256("".join(sorted(map(outline, nodes))).encode()).hexdigest()
