"""EPContext nodes: a compiled partition inside a model, or in a file beside it."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import Node
from armnn_ep.plugin.api import get, ort
from armnn_ep.plugin.graphs import INT, STRING, raw_attribute
from armnn_ep.runtime.files import write_atomically
from armnn_ep.runtime.native import ffi

SOURCE = "ArmNNExecutionProvider"
LARGEST_EMBEDDED = 2**31 - 2**24  # Protocol Buffers hold 2 GiB.


def is_ours(node: Node) -> bool:
    return (node.domain, node.op_type, node.attributes.get("source")) == (
        "com.microsoft",
        "EPContext",
        SOURCE,
    )


def is_being_written(config: Mapping[str, str]) -> bool:
    return config.get("ep.context_enable") == "1"


def read(node: Node, handle: Any, graph: Any, config: Mapping[str, str]) -> bytes:
    content = raw_attribute(get(ort.Node_GetAttributeByName, handle, b"ep_cache_context"), STRING)
    if node.attributes.get("embed_mode", 1):
        return content
    model = _model_path(graph) or config.get("ep.context_file_path")
    if not model:
        raise ArmNNError(
            "this compiled model has a side file: load it from its path, or set ep.context_file_path"
        )
    folder, name = Path(model).absolute().parent, os.fsdecode(content)
    if "\0" in name or not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise ArmNNError(f"the compiled model names a side file outside its folder: {name!r}")
    if not (folder / name).is_file():
        raise ArmNNError(f"the compiled model's side file {folder / name} is missing")
    return (folder / name).read_bytes()


def write(
    data: bytes,
    input_names: Sequence[str],
    output_names: Sequence[str],
    fused_node: Any,
    graph: Any,
    config: Mapping[str, str],
) -> Any:
    """Returns a new OrtNode."""
    embedded = config.get("ep.context_embed_mode") == "1"
    if embedded and len(data) > LARGEST_EMBEDDED:
        raise ArmNNError(
            "a compiled model of 2 GiB or more needs a side file: set ep.context_embed_mode to 0"
        )
    if not embedded:
        model = config.get("ep.context_file_path") or _model_path(graph)
        if not model:
            raise ArmNNError(
                "a side file needs a place: set ep.context_file_path, or ep.context_embed_mode to 1"
            )
        # Named by its content, so that it never replaces the side file of another model.
        path = (
            Path(model)
            .absolute()
            .with_name(f"{Path(model).stem}_{hashlib.sha256(data).hexdigest()[:12]}.armnn.bin")
        )
        write_atomically(path, data, private=False)
        data = os.fsencode(path.name)

    def attribute(name: str, value: bytes | int) -> Any:
        content, size, kind = (
            (ffi.new("int64_t *", value), 1, INT)
            if isinstance(value, int)
            else (ffi.from_buffer(value), len(value), STRING)
        )
        return get(ort.CreateOpAttr, name.encode(), content, size, kind)

    attributes = ffi.new(
        "void *[]",
        [
            attribute("embed_mode", int(embedded)),
            attribute("ep_cache_context", data),
            attribute("source", SOURCE.encode()),
        ],
    )
    inputs, outputs = (
        [ffi.new("char[]", name.encode()) for name in side] for side in (input_names, output_names)
    )
    try:
        return get(
            ort.CreateNode,
            b"EPContext",
            b"com.microsoft",
            get(ort.Node_GetName, fused_node),
            ffi.new("char *[]", inputs),
            len(inputs),
            ffi.new("char *[]", outputs),
            len(outputs),
            attributes,
            len(attributes),
        )
    finally:
        for left in filter(None, attributes):  # It clears those that it took over.
            ort.ReleaseOpAttr(left)


def _model_path(graph: Any) -> str:
    return os.fsdecode(ffi.string(ffi.cast("char *", get(ort.Graph_GetModelPath, graph))))
