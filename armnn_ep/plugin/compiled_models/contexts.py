"""EPContext nodes: a compiled partition inside a model, or in a file beside it."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import Node
from armnn_ep.plugin import external_data
from armnn_ep.plugin.api import get, ort
from armnn_ep.plugin.graphs import INT, STRING, model_path, raw_attribute
from armnn_ep.runtime.files import write_atomically
from armnn_ep.runtime.native import ffi

SOURCE = "ArmNNExecutionProvider"
WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
LARGEST_EMBEDDED = 2**31 - 2**24  # Protocol Buffers hold 2 GiB.


def is_ours(node: Node) -> bool:
    return (node.domain, node.op_type, node.attributes.get("source")) == (
        "com.microsoft",
        "EPContext",
        SOURCE,
    )


def is_missed_in(error: Exception) -> bool:
    """Whether a session without this provider failed because its model is a compiled one."""
    return "EPContext" in str(error)


def is_being_written(config: Mapping[str, str]) -> bool:
    return config.get("ep.context_enable") == "1"


def is_embedded(config: Mapping[str, str]) -> bool:
    return config.get("ep.context_embed_mode") == "1"


def read(node: Node, handle: Any, graph: Any, config: Mapping[str, str]) -> bytes:
    content = raw_attribute(get(ort.Node_GetAttributeByName, handle, b"ep_cache_context"), STRING)
    if node.attributes.get("embed_mode", 1):
        return content
    given = config.get("ep.context_file_path")
    # With a folder for weights, ONNX Runtime reports the model as lying there.
    model = given if given and WEIGHTS_FOLDER in config else model_path(graph) or given
    if not model:
        raise ArmNNError(
            "this compiled model has a side file: load it from its path, or set ep.context_file_path"
        )
    name = os.fsdecode(content)
    try:
        return external_data.locate(Path(model).absolute(), name).read_bytes()
    except ArmNNError as error:
        if WEIGHTS_FOLDER not in config or given:
            raise
        raise ArmNNError(
            f"{error}. Set ep.context_file_path to the compiled model's path"
        ) from None


def write(
    data: bytes,
    input_names: Sequence[str],
    output_names: Sequence[str],
    fused_node: Any,
    graph: Any,
    config: Mapping[str, str],
) -> Any:
    """Returns a new OrtNode."""
    # A session with a folder for weights is not told where its model, and so a side file, lies.
    embedded = is_embedded(config) or (WEIGHTS_FOLDER in config and len(data) <= LARGEST_EMBEDDED)
    if embedded and len(data) > LARGEST_EMBEDDED:
        raise ArmNNError(
            "a compiled model of 2 GiB or more needs a side file: set ep.context_embed_mode to 0"
        )
    if not embedded:
        model = config.get("ep.context_file_path") or model_path(graph)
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
        for unused in filter(None, attributes):  # It clears those that it took over.
            ort.ReleaseOpAttr(unused)
