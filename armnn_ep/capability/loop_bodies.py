"""ONNX Runtime runs a loop's body once for each iteration, and each run copies its inputs whole."""

from collections.abc import Collection

from armnn_ep import ops
from armnn_ep.ir.graph import Node, Value

REASON = "each iteration would copy all of an outer tensor to read a part of it"
_READS_A_PART = ("Gather", "GatherElements", "GatherND", "Slice")
SMALL = 2**16  # bytes, which take no longer to copy than a kernel takes to launch


def wasteful_reads(
    claimed: Collection[Node], captured: Collection[Value], inside: Collection[str]
) -> list[Node]:
    """The nodes to leave on the CPU, so that only what they pick is copied."""
    if not {"Loop", "Scan"}.intersection(inside):
        return []
    picks = {node: node.inputs[0] for node in claimed if node.op_type in _READS_A_PART}
    readers = (n for n in claimed if n not in picks and ops.lookup(n).host != "shape")
    copied = {value for node in readers for value in node.inputs}
    return [
        node
        for node, value in picks.items()
        if value and value in captured and value not in copied and _is_large(value)
    ]


def _is_large(value: Value) -> bool:
    """A weight is copied only once."""
    return not value.load and (value.fixed_shape is None or value.stored_bytes > SMALL)
