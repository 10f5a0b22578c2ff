"""Writes a graph as an ONNX model, without its large weights."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from armnn_ep.ir.graph import TYPE_CODES, Graph, Node, Value
from armnn_ep.runtime.memory.weights import SMALL

IR_VERSION = 10


class Model(NamedTuple):
    data: bytes
    inputs: list[str]
    outputs: list[str]
    large: dict[str, Value]  # the weights that it only declares


def as_onnx(graph: Graph) -> Model:
    # The user's options may give weights by name, so the model's own names are not used.
    names = {name: f"armnn_ep {n}" for n, name in enumerate(v.name for v in graph.values)}
    constants = {names[v.name]: v for v in graph.values if v.load}
    opsets = {"": 7}  # the oldest that ONNX Runtime runs
    for node in graph.nodes:  # No node changed between its own version and the model's opset.
        opsets[node.domain] = max(opsets.get(node.domain, 1), node.version)
    nodes = [each for node in graph.nodes for each in _nodes(node, names)]
    inputs = [
        helper.make_tensor_value_info(names[v.name], TYPE_CODES[v.type_name], v.shape)
        for v in graph.inputs
    ]
    outputs = [onnx.ValueInfoProto(name=names[value.name]) for value in graph.outputs]
    tensors = [_initializer(name, value) for name, value in constants.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "partition", inputs, outputs, tensors),
        opset_imports=[helper.make_opsetid(*each) for each in opsets.items()],
        ir_version=IR_VERSION,
    )
    large = {name: value for name, value in constants.items() if value.stored_bytes > SMALL}
    return Model(
        model.SerializeToString(), [v.name for v in inputs], [v.name for v in outputs], large
    )


def _nodes(node: Node, names: dict[str, str]) -> Iterator[onnx.NodeProto]:
    inputs, outputs = ([names[v.name] if v else "" for v in s] for s in (node.inputs, node.outputs))
    if _may_trap(node):
        yield from _safe_divisor(node, inputs[0], inputs[1], inputs[1] + outputs[0])
        inputs[1] += outputs[0]
    made = helper.make_node(node.op_type, inputs, outputs, domain=node.domain)
    made.attribute.extend(
        _attribute(*each) for each in node.attributes.items() if each[1] is not None
    )
    yield made


def _may_trap(node: Node) -> bool:
    """The CPU provider kills the process when it divides the lowest integer by -1."""
    divisor = node.input(1) if node.op_type in ("Div", "Mod") else None
    if not divisor or divisor.type_name not in ("int32", "int64"):
        return False
    return not divisor.load or bool((divisor.load() == -1).any())


def _safe_divisor(node: Node, a: str, b: str, result: str) -> Iterator[onnx.NodeProto]:
    """It is 1 in that case, which gives the result that wraps around. Opset 7 has all of this."""
    assert node.inputs[1]
    dtype = np.dtype(node.inputs[1].type_name)
    for number, (name, value) in enumerate(((a, np.iinfo(dtype).min), (b, -1))):
        constant = numpy_helper.from_array(np.array(value, dtype))
        yield helper.make_node("Constant", [], [f"{result} k{number}"], value=constant)
        yield helper.make_node("Equal", [name, f"{result} k{number}"], [f"{result} is{number}"])
    yield helper.make_node("And", [f"{result} is0", f"{result} is1"], [f"{result} both"])
    yield helper.make_node("Cast", [f"{result} both"], [f"{result} 1"], to=TYPE_CODES[dtype.name])
    yield helper.make_node("Add", [f"{result} 1"] * 2, [f"{result} 2"])
    yield helper.make_node("Add", [b, f"{result} 2"], [result])


def _attribute(name: str, value: Any) -> onnx.AttributeProto:
    if isinstance(value, np.ndarray):
        return helper.make_attribute(name, numpy_helper.from_array(value))
    kind = onnx.AttributeProto.INTS if value == [] else None
    return helper.make_attribute(name, value, attr_type=kind)


def _initializer(name: str, value: Value) -> onnx.TensorProto:
    assert value.load
    tensor = onnx.TensorProto(
        name=name, data_type=TYPE_CODES[value.type_name], dims=value.fixed_shape
    )
    if value.stored_bytes > SMALL:
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="in memory")
    else:
        tensor.raw_data = value.load().tobytes()
    return tensor
