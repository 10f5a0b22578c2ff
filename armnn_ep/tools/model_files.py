"""A model's whole graph and weights as one ONNX message, whatever form it came in."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from onnx import TensorProto, helper

from armnn_ep.plugin.compiled_models import plain_copy
from armnn_ep.tools.sessions import Model, as_onnx_file


def read_model(model: Model) -> onnx.ModelProto:
    """Reads it with its weights. ONNX Runtime must have loaded it first, which checks their paths."""
    with as_onnx_file(model) as file:
        proto = plain_copy.without_weights(file)
    # Weights of a model from memory lie in the working folder.
    path = Path(model) if isinstance(model, str | os.PathLike) else Path("model")
    # onnx.load refuses links, and every file of a Hugging Face snapshot is one.
    for tensor in plain_copy.tensors(proto):
        plain_copy.embed(tensor, path)
    return proto


def tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    for each in graphs(graph):
        yield from each.initializer
        yield from (a.t for node in each.node for a in node.attribute if a.HasField("t"))


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph, and all the bodies inside it."""
    yield graph
    yield from plain_copy.bodies(graph.node)


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """Its inputs, and whatever its bodies read."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from reads(inner)


def declared(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, list):
        code = helper.np_dtype_to_tensor_dtype(value[0].dtype) if value else TensorProto.FLOAT
        return helper.make_tensor_sequence_value_info(name, code, None)
    code = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(name, code, value.shape)
