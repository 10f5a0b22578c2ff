"""A model copied as it is, so that it loads without the original."""

import hashlib
import math
import shutil
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from armnn_ep.plugin import external_data
from armnn_ep.runtime.files import write_atomically


def write(source: Path, target: Path, embedded: bool) -> None:
    @cache
    def side_file(file: Path) -> str:
        with file.open("rb") as data:
            digest = hashlib.file_digest(data, "sha256").hexdigest()
        return shutil.copyfile(file, target.with_name(f"{target.stem}_{digest[:12]}.data")).name

    model = without_weights(source)
    target.parent.mkdir(parents=True, exist_ok=True)
    for tensor in filter(uses_external_data, tensors(model)):
        if embedded:
            embed(tensor, source)
        else:
            entry = next(each for each in tensor.external_data if each.key == "location")
            entry.value = side_file(external_data.locate(source, entry.value))
    write_atomically(target, model.SerializeToString(), private=False)


def embed(tensor: onnx.TensorProto, model: Path) -> onnx.TensorProto:
    if uses_external_data(tensor):
        place = ExternalDataInfo(tensor)
        file, size = external_data.locate(model, place.location), place.length or _size(tensor)
        tensor.raw_data = external_data.mapped(file, place.offset or 0, size).tobytes()
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return tensor


def without_weights(path: Path) -> onnx.ModelProto:
    """Reads a model, but none of the weights that are in other files."""
    return onnx.load_model_from_string(path.read_bytes())


def bodies(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.GraphProto]:
    """The subgraphs of these nodes, however deeply nested."""
    for node in nodes:
        for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            yield body
            yield from bodies(body.node)


def tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    top = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    inner = list(bodies(top))
    for graph in (model.graph, *inner):
        yield from graph.initializer
        yield from (t for each in graph.sparse_initializer for t in (each.values, each.indices))
    for node in (*top, *(node for graph in inner for node in graph.node)):
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))


def _size(tensor: onnx.TensorProto) -> int:
    name = onnx.TensorProto.DataType.Name(tensor.data_type)
    whole = 8 * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    bits = 4 if "INT4" in name or "FLOAT4" in name else 2 if "INT2" in name else whole
    return -(-math.prod(tensor.dims) * bits // 8)
