"""Reads an OrtGraph. Constants are views of ONNX Runtime's memory, valid only during its call."""

import contextlib
import functools
import math
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import DTYPES, NIBBLES, OTHER_TYPES, TYPE_NAMES, Array, Node, Value
from armnn_ep.plugin import external_data
from armnn_ep.plugin.api import get, get_all, ort, text
from armnn_ep.runtime import host
from armnn_ep.runtime.native import ffi

_TENSOR = 1
_CONTAINERS = {2: "sequence", 3: "map", 5: "sparse tensor", 6: "optional"}
INT, _INTS, _FLOAT, _FLOATS, STRING, _STRINGS, _GRAPH, _TENSOR_ATTRIBUTE = range(1, 9)


class GraphReader:
    def __init__(self, graph: Any, overridden: Container[str] = ()) -> None:
        self.graph, self._overridden = graph, overridden
        self.values: dict[str, Value] = {}
        self.initializers: set[Value] = set()  # those that a run may override too
        self.late_bound: set[Value] = set()  # constants that only a run shows, so without `load`
        self.captured: set[Value] = set()  # those of an enclosing graph
        self.handles = {
            self._node(h): h for h in get_all(ort.Graph_GetNumNodes, ort.Graph_GetNodes, graph)
        }
        self.nodes = list(self.handles)

    @staticmethod
    def any_free_node(graph: Any) -> list[list[Any]]:
        """One node that no provider has taken, as a partition of its own, if there is such a node."""
        nodes = get_all(ort.Graph_GetNumNodes, ort.Graph_GetNodes, graph)
        return [[node] for node in nodes if not text(get(ort.Node_GetEpName, node))][:1]

    @property
    def graph_inputs(self) -> list[Value]:
        infos = get_all(ort.Graph_GetNumInputs, ort.Graph_GetInputs, self.graph)
        return list(filter(None, map(self._value, infos)))

    def is_taken(self, node: Node) -> bool:
        """Whether an earlier provider, or an earlier call, has it."""
        return bool(text(get(ort.Node_GetEpName, self.handles[node])))

    def bodies(self) -> Iterator["GraphReader"]:
        """The subgraphs of its control flow, however deeply nested."""

        def fill(node: Any, graphs: Any, count: int) -> None:
            ort.Node_GetSubgraphs(node, graphs, count, ffi.NULL)

        for node in self.handles.values():
            for body in map(GraphReader, get_all(ort.Node_GetNumSubgraphs, fill, node)):
                yield body
                yield from body.bodies()

    def inputs(self, node: Any) -> list[Value | None]:
        return list(map(self._value, get_all(ort.Node_GetNumInputs, ort.Node_GetInputs, node)))

    def outputs(self, node: Any) -> list[Value | None]:
        return list(map(self._value, get_all(ort.Node_GetNumOutputs, ort.Node_GetOutputs, node)))

    def _node(self, node: Any) -> Node:
        attributes = {
            text(get(ort.OpAttr_GetName, a)): a
            for a in get_all(ort.Node_GetNumAttributes, ort.Node_GetAttributes, node)
        }
        attributes.pop("ep_cache_context", None)  # large, and not text
        captured = get_all(ort.Node_GetNumImplicitInputs, ort.Node_GetImplicitInputs, node)
        return Node(
            name=text(get(ort.Node_GetName, node)),
            op_type=text(get(ort.Node_GetOperatorType, node)),
            domain=text(get(ort.Node_GetDomain, node)),
            version=get(ort.Node_GetSinceVersion, node, kind="int"),
            inputs=self.inputs(node),
            outputs=self.outputs(node),
            attributes={name: _attribute(attribute) for name, attribute in attributes.items()},
            captured=list(filter(None, map(self._value, captured))),
        )

    def _value(self, info: Any) -> Value | None:
        name = text(get(ort.GetValueInfoName, info)) if info else ""
        if name and name not in self.values:
            value = self.values[name] = _typed_value(name, info)
            if get(ort.ValueInfo_IsFromOuterScope, info, kind="_Bool"):
                self.captured.add(value)
            is_constant = get(ort.ValueInfo_IsConstantInitializer, info, kind="_Bool")
            if is_constant or get(ort.ValueInfo_IsOptionalGraphInput, info, kind="_Bool"):
                self.initializers.add(value)
            if is_constant and (value.dtype is not None or value.type_name in NIBBLES):
                self._describe_constant(value, info)
        return self.values.get(name)

    def _describe_constant(self, value: Value, info: Any) -> None:
        value.dtype = NIBBLES.get(value.type_name, value.dtype)
        model, place = Path(model_path(self.graph) or "model"), _place_in_file(info)
        if place:
            with contextlib.suppress(ArmNNError):  # Whoever loads it reports that.
                value.place = external_data.locate(model, place[0]), place[1]
        # ONNX Runtime fails to load an outer graph's weight for a body.
        if place and get(ort.ValueInfo_IsFromOuterScope, info, kind="_Bool"):
            value.load = functools.partial(_external, value, model, *place)
        else:
            value.load = functools.partial(_initializer, info)
            value.shape = _shape(get(ort.ValueInfo_GetInitializerValue, info))[1]
        if value.name in self._overridden:
            value.load = None
            self.late_bound.add(value)


def graph_name(graph: Any) -> str:
    return text(get(ort.Graph_GetName, graph))


def model_path(graph: Any) -> str:
    """The path that ONNX Runtime reports, which is empty for a model from memory.

    If the options name a folder for weights, the model is reported as lying there.
    """
    return _path(get(ort.Graph_GetModelPath, graph))


def enclosing_operators(graph: Any) -> list[str]:
    """The types of the nodes whose body this graph is, from the inside out."""
    found = []
    while graph and (parent := get(ort.Graph_GetParentNode, graph)):
        found.append(text(get(ort.Node_GetOperatorType, parent)))
        graph = get(ort.Node_GetGraph, parent)
    return found


def _typed_value(name: str, info: Any) -> Value:
    try:
        type_info = get(ort.GetValueInfoTypeInfo, info)
    except ArmNNError:
        return Value(name, "untyped", None, None)
    container = get(ort.GetOnnxTypeFromTypeInfo, type_info, kind="int")
    if container != _TENSOR:
        return Value(name, _CONTAINERS.get(container, "opaque"), None, None)
    tensor = get(ort.CastTypeInfoToTensorInfo, type_info)
    code = get(ort.GetTensorElementType, tensor, kind="int")
    shape = None
    if ort.TensorTypeAndShape_HasShape(tensor):
        numbers = get_all(ort.GetDimensionsCount, ort.GetDimensions, tensor, "int64_t")
        names = get_all(ort.GetDimensionsCount, ort.GetSymbolicDimensions, tensor)
        shape = tuple(n if n >= 0 else text(s) or None for n, s in zip(numbers, names, strict=True))
    return Value(name, TYPE_NAMES.get(code, "unknown"), DTYPES.get(code), shape)


def _initializer(info: Any) -> Array:
    array = array_of(get(ort.ValueInfo_GetInitializerValue, info))
    assert array is not None
    return array


def _place_in_file(info: Any) -> tuple[str, int] | None:
    if not (place := get(ort.ValueInfo_GetExternalInitializerInfo, info)):
        return None
    place = ffi.gc(place, ort.ReleaseExternalInitializerInfo)
    return (
        _path(ort.ExternalInitializerInfo_GetFilePath(place)),
        ort.ExternalInitializerInfo_GetFileOffset(place),
    )


def _external(value: Value, model: Path, location: str, offset: int) -> Array:
    file = external_data.locate(model, location)
    return value.content_of(external_data.mapped(file, offset, value.stored_bytes))


def _path(pointer: Any) -> str:
    return host.from_c_path(int(ffi.cast("uintptr_t", pointer)))


def _shape(value: Any) -> tuple[int, tuple[int, ...]]:
    """The code of its type, and its sizes."""
    code, sizes = ffi.new("int *"), ffi.new("int64_t **")
    rank = get(ort.GetTensorElementTypeAndShapeDataReference, value, code, sizes, kind="size_t")
    return code[0], tuple(sizes[0][axis] for axis in range(rank))


def array_of(value: Any) -> Array | None:
    code, shape = _shape(value)
    dtype = DTYPES.get(code)
    if OTHER_TYPES.get(code) in NIBBLES:
        shape, dtype = (-(-math.prod(shape) // 2),), np.dtype(np.uint8)
    if dtype is None:
        return None
    size = math.prod(shape) * dtype.itemsize
    return np.frombuffer(
        ffi.buffer(get(ort.GetTensorData, value), size) if size else b"", dtype
    ).reshape(shape)


def _attribute(attribute: Any) -> Any:
    """Its value, or None for a kind that no operator here takes, such as a graph."""
    try:
        kind = get(ort.OpAttr_GetType, attribute, kind="int")
        if kind == _TENSOR_ATTRIBUTE:
            tensor = ffi.gc(
                get(ort.OpAttr_GetTensorAttributeAsOrtValue, attribute), ort.ReleaseValue
            )
            return None if (array := array_of(tensor)) is None else array.copy()
    except ArmNNError:
        return None
    if not INT <= kind <= _STRINGS:
        return None
    data = raw_attribute(attribute, kind)
    if kind in (STRING, _STRINGS):
        string = data.decode(errors="backslashreplace")
        return string if kind == STRING else string.split("\0")[:-1]
    numbers = np.frombuffer(data, np.int64 if kind in (INT, _INTS) else np.float32).tolist()
    return numbers[0] if kind in (INT, _FLOAT) else numbers


def raw_attribute(attribute: Any, kind: int) -> bytes:
    size = ffi.new("size_t *")
    with contextlib.suppress(ArmNNError):  # This call fails in order to report the size.
        ort.ReadOpAttr(attribute, kind, ffi.NULL, 0, size)
    data = bytearray(size[0])
    if data:
        ort.ReadOpAttr(attribute, kind, ffi.from_buffer(data), len(data), size)
    return bytes(data)
