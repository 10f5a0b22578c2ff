"""A reason for every node that is left to the next provider."""

import math
from collections.abc import Collection

from armnn_ep import ops
from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.graph import Node
from armnn_ep.ir.scalars import FLOAT64
from armnn_ep.ops.registry import CONTROL_FLOW


def refusal(
    node: Node, device: DeviceInfo, excluded: Collection[str], inside: Collection[str] = ()
) -> str | None:
    """`inside` lists the operators whose body the node is in."""
    # ONNX Runtime copies the body of a function such as SequenceMap, which a compiled node breaks.
    if others := [name for name in inside if name not in CONTROL_FLOW]:
        return f"the body of {others[0]} stays on the CPU"
    if node.op_type in excluded or node.name in excluded:
        return "named in the exclude option"
    for value in filter(None, (*node.inputs, *node.outputs)):
        if value.dtype is None:
            return f"{value.type_name} values stay on the CPU"
        if value.dtype == FLOAT64 and not device.float64:
            return "the device has no float64"
        if value.load and value.stored_bytes > device.max_buffer and _outgrows(node, device):
            return f"its weight {value.name!r} and its result exceed the device's largest buffer"
    try:
        ops.define(node)
    except Unsupported as reason:
        return str(reason)
    return None


def _outgrows(node: Node, device: DeviceInfo) -> bool:
    """A weight is cut into parts, but a result is not. One of weights alone is seldom stored."""
    return not all(value.load for value in node.inputs if value) and any(
        value.shape is None
        or math.prod(n for n in value.shape if isinstance(n, int)) * value.dtype.itemsize
        > device.max_buffer
        for value in node.outputs
        if value and value.dtype is not None
    )
