"""A model's whole graph and weights as one ONNX message, whatever form it came in."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnx import TensorProto, helper

from armnn_ep.plugin.compiled_models import plain_copy
from armnn_ep.plugin.cpu.spare_session import PlainSession
from armnn_ep.plugin.external_data import is_ort_format
from armnn_ep.tools.sessions import CPU, Model


def read_model(model: Model) -> onnx.ModelProto:
    """Reads it with its weights. ONNX Runtime must have loaded it first, which checks their paths."""
    path = Path("model")  # Weights of a model from memory lie in the working folder.
    if isinstance(model, bytes):
        data = model
    elif hasattr(model, "SerializeToString"):
        data = model.SerializeToString()
    else:
        data, path = Path(model).read_bytes(), Path(model)
    proto = onnx.load_from_string(_from_ort_format(data) if is_ort_format(data) else data)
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


def _from_ort_format(data: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.optimized_model_filepath = str(file := Path(folder, "model.onnx"))
        PlainSession(data, options, providers=[CPU], enable_fallback=0)
        return file.read_bytes()
