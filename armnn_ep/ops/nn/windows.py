"""The geometry that convolutions and pools share."""

from collections.abc import Sequence
from dataclasses import dataclass

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require
from armnn_ep.ir.scalars import Operand, Scalar, choose
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Tensor
from armnn_ep.ops.registry import choice


@dataclass(frozen=True)
class Window:
    """How a kernel slides along one spatial axis."""

    extent: Size  # of the input
    kernel: int
    stride: int
    dilation: int
    before: Size
    after: Size
    outputs: Size
    overhangs: bool  # whether a window can reach past the input's end

    def source(self, output: Size, tap: Size) -> Size:
        return output * self.stride + tap * self.dilation - self.before

    def inside(self, output: Size, tap: Size) -> Size:
        source = self.source(output, tap)
        return (source >= 0) * ((source < self.extent) if self.overhangs else 1)

    @property
    def most_covering(self) -> int:
        """How many windows must be tried to find all that cover a position of the input."""
        return min(self.kernel, (self.kernel - 1) * self.dilation // self.stride + 1)

    def covering(self, source: Size, number: Size) -> tuple[Size, Size, Size]:
        """The output and the tap of one of them, and whether there is such a pair."""
        if self.most_covering == self.kernel:
            tap = number
            output, rest = sizes.divide(source - self.source(0, tap), self.stride)
        else:
            output, offset = sizes.divide(source + self.before, self.stride)
            output -= number
            tap, rest = sizes.divide(offset + number * self.stride, self.dilation)
        return output, tap, (rest < 1) * (tap < self.kernel) * sizes.within(output, self.outputs)


def padding_mode(node: Node) -> str:
    return choice(node, "auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "") or "NOTSET"


def per_axis(node: Node, name: str, count: int, default: int) -> list[int]:
    values: list[int] = node.attributes.get(name) or [default] * count
    require(
        len(values) == count and min(values, default=default) >= default,
        f"{name} {values} is not valid here",
    )
    return values


def windows(node: Node, extents: Sequence[Size], kernel: Sequence[int]) -> list[Window]:
    rank, mode = len(extents), padding_mode(node)
    require(rank == len(kernel) > 0 and min(kernel) > 0, "the kernel does not fit the input's rank")
    strides, dilations = per_axis(node, "strides", rank, 1), per_axis(node, "dilations", rank, 1)
    pads = per_axis(node, "pads", 2 * rank, 0) if mode == "NOTSET" else [0] * 2 * rank
    found = []
    for axis, (extent, taps, stride, dilation) in enumerate(
        zip(extents, kernel, strides, dilations, strict=True)
    ):
        reach = (taps - 1) * dilation + 1
        before: Size = pads[axis]
        after: Size = pads[axis + rank]
        rounds_up = (
            bool(node.attributes.get("ceil_mode")) and stride > 1 and not mode.startswith("SAME")
        )
        if mode.startswith("SAME"):
            outputs = sizes.ceil_div(extent, stride)
            padding = sizes.maximum((outputs - 1) * stride + reach - extent, 0)
            before = (padding + (mode == "SAME_LOWER")) // 2
            after = padding - before
        elif (
            rounds_up
        ):  # The last window must still start inside the input or the padding before it.
            outputs = sizes.ceil_div(extent + before + after - reach, stride) + 1
            outputs -= (outputs - 1) * stride >= extent + before
        else:
            outputs = (extent + before + after - reach) // stride + 1
        require(outputs >= 0, "the kernel is larger than the padded input")
        found.append(
            Window(extent, taps, stride, dilation, before, after, outputs, rounds_up or after != 0)
        )
    return found


def windowed(
    x: Tensor,
    leading: Index,
    spatial: Sequence[Window],
    outputs: Index,
    taps: Index,
    padding: Operand,
) -> Scalar:
    """The element under one tap of one window."""
    axes = list(zip(spatial, outputs, taps, strict=True))
    inside = sizes.product(window.inside(output, tap) for window, output, tap in axes)
    return choose(
        inside,
        x[(*leading, *(window.source(output, tap) for window, output, tap in axes))],
        padding,
    )
