"""Operators that move elements to places known from sizes alone."""

import itertools
from collections.abc import Sequence

from armnn_ep.ir import sizes
from armnn_ep.ir.constant_folding import numbers_of, sizes_of
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import holds, is_general, require, specialise
from armnn_ep.ir.scalars import INT64, Operand, Scalar, choose, scalar, where
from armnn_ep.ir.sizes import MAX_ELEMENTS, Index, Size
from armnn_ep.ir.tensors import Computed, Tensor
from armnn_ep.ops.building import (
    axes_of,
    axis_of,
    concatenated,
    replaced,
    reshaped,
    single,
    transposed,
)
from armnn_ep.ops.registry import Lowering, choice, operator


@operator("Transpose", host="values")
def transpose(node: Node) -> Lowering:
    def lower(x: Tensor) -> Tensor:
        order = node.attributes.get("perm", range(x.rank)[::-1])
        require(sorted(order) == list(range(x.rank)), f"perm {order} does not fit the rank")
        return transposed(x, order)

    return lower


@operator("Concat", since=4, host="values")
def concat(node: Node) -> Lowering:
    return lambda *parts: concatenated(parts, axis_of(node.attributes["axis"], parts[0].rank))


def narrowed(x: Tensor, axis: int, start: Size, length: Size, step: int = 1) -> Tensor:
    if (start, length, step) == (0, x.shape[axis], 1):
        return x
    return Computed(
        replaced(x.shape, axis, length), lambda i: x[replaced(i, axis, start + i[axis] * step)]
    )


@operator("Split", since=2, sizes=[1], host="values")
def split(node: Node) -> Lowering:
    count = len(node.outputs)

    def lower(x: Tensor, given: Tensor | None = None) -> Sequence[Tensor]:
        axis = axis_of(node.attributes.get("axis", 0), x.rank)
        extent = x.shape[axis]
        lengths = (sizes_of(given) if given else None) or node.attributes.get("split")
        if not lengths:
            each = (
                sizes.ceil_div(extent, count)
                if "num_outputs" in node.attributes
                else extent // count
            )
            last = extent - each * (count - 1) if "num_outputs" in node.attributes else each
            lengths = [each] * (count - 1) + [last]
        require(len(lengths) == count, "split must have a size for each output")
        require(sizes.equal(sizes.total(lengths), extent), "the parts do not add up to the input")
        starts = itertools.accumulate(lengths, initial=0)
        return [
            narrowed(x, axis, start, length) for start, length in zip(starts, lengths, strict=False)
        ]

    return lower


def _slice_bound(bound: Size, extent: Size, low: Size, high: Size) -> Size:
    """A start or end of Slice. With guards for clamps, the length of `x[:n]` simplifies to n."""
    is_from_end = holds(bound < 0)
    if is_general(bound, extent):
        return sizes.maximum(bound + extent, low) if is_from_end else sizes.minimum(bound, high)
    if is_from_end:
        return low if holds(bound < low - extent) else bound + extent
    return high if holds(bound > high) else bound


@operator("Slice", sizes=[1, 2, 3, 4], host="values")
def slice_(node: Node) -> Lowering:
    def lower(x: Tensor, *given: Tensor | None) -> Tensor:
        values = [sizes_of(tensor) if tensor else None for tensor in (*given, None, None)]
        if not given:
            values = [node.attributes.get(name) for name in ("starts", "ends", "axes", "steps")]
        starts, ends = values[0] or [], values[1] or []
        axes = axes_of(map(specialise, values[2] or range(len(starts))), x.rank)
        steps = [
            max(-MAX_ELEMENTS, min(specialise(step), MAX_ELEMENTS))
            for step in values[3] or [1] * len(starts)
        ]
        require(
            len(starts) == len(ends) == len(axes) == len(steps),
            "starts, ends, axes and steps differ in length",
        )
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
            require(step != 0, "a step is zero")
            extent = x.shape[axis]
            last = extent if step > 0 else extent - 1
            start, end = (
                _slice_bound(start, extent, 0, last),
                _slice_bound(end, extent, -(step < 0), last),
            )
            length = sizes.ceil_div(end - start if step > 0 else start - end, abs(step))
            if is_general(length, extent):
                length = sizes.maximum(length, 0) * (1 if step > 0 else extent > 0)
            elif not holds((length >= 0) * (extent > 0)):
                length = 0
            x = narrowed(x, axis, start, length, step)
        return x

    return lower


@operator("Tile", since=6, sizes=[1], host="values")
def tile(node: Node) -> Lowering:
    def lower(x: Tensor, repeats: Tensor) -> Tensor:
        counts = sizes_of(repeats)
        require(len(counts) == x.rank, "repeats must have a count for each axis")
        shape = [extent * count for extent, count in zip(x.shape, counts, strict=True)]
        return Computed(
            shape, lambda index: x[[i % extent for i, extent in zip(index, x.shape, strict=True)]]
        )

    return lower


def padded_element(x: Tensor, index: Sequence[Size], padding: Operand) -> Scalar:
    inside = sizes.product(map(sizes.within, index, x.shape))
    return choose(inside, x[index], padding)


def _reflected(position: Size, extent: Size) -> Size:
    period = sizes.maximum(2 * extent - 2, 1)
    return sizes.minimum(position % period, period - position % period)


_PAD_POSITIONS = {
    "edge": lambda position, extent: sizes.clamp(position, 0, extent - 1),
    "wrap": lambda position, extent: position % extent,
    "reflect": _reflected,
}


def padded(x: Tensor, pads: dict[int, tuple[Size, Size]], mode: str, value: Operand) -> Tensor:
    """Negative pads crop, before anything is added."""
    before: list[Size] = [0] * x.rank
    shape = list(x.shape)
    for axis, (front, back) in pads.items():
        shape[axis] += front + back
        before[axis] = front
        if mode != "constant":
            cut_front, cut_back = (-pad if holds(pad < 0) else 0 for pad in (front, back))
            x = narrowed(x, axis, cut_front, x.shape[axis] - cut_front - cut_back)
            before[axis] += cut_front
            require(
                (x.shape[axis] > 0) + sizes.equal(shape[axis], 0),
                f"an empty axis has no {mode} padding",
            )

    def element(index: Index) -> Scalar:
        moved = [i - front for i, front in zip(index, before, strict=True)]
        if mode == "constant":
            return padded_element(x, moved, value)
        return x[
            [
                i if pads.get(a, (0, 0)) == (0, 0) else _PAD_POSITIONS[mode](i, x.shape[a])
                for a, i in enumerate(moved)
            ]
        ]

    return Computed(shape, element)


@operator("Pad", since=2, sizes=[1, 3], host="values")
def pad(node: Node) -> Lowering:
    mode = choice(node, "mode", "constant", *_PAD_POSITIONS)

    def lower(
        x: Tensor,
        pads: Tensor | None = None,
        value: Tensor | None = None,
        axes: Tensor | None = None,
    ) -> Tensor:
        amounts = sizes_of(pads) if pads else node.attributes["pads"]
        named = axes_of(numbers_of(axes) if axes else range(x.rank), x.rank)
        require(len(amounts) == 2 * len(named), "pads must have two amounts for each axis")
        require(
            sizes.product((a > -MAX_ELEMENTS) * (a < MAX_ELEMENTS) for a in amounts),
            "a pad is too large",
        )
        padding = single(value) if value and value.count != 0 else node.attributes.get("value", 0)
        return padded(
            x,
            {axis: (amounts[i], amounts[i + len(named)]) for i, axis in enumerate(named)},
            mode,
            padding,
        )

    return lower


@operator("CenterCropPad", sizes=[1])
def center_crop_pad(node: Node) -> Lowering:
    def lower(x: Tensor, shape: Tensor) -> Tensor:
        axes, wanted = axes_of(node.attributes.get("axes", range(x.rank)), x.rank), sizes_of(shape)
        require(len(axes) == len(wanted), "shape must have a size for each axis")
        pads = {}
        for axis, extent in zip(axes, wanted, strict=True):
            extra = extent - x.shape[axis]
            front = extra // 2 if holds(extra >= 0) else -(-extra // 2)
            pads[axis] = front, extra - front
        return padded(x, pads, "constant", 0)

    return lower


@operator("DepthToSpace", "SpaceToDepth")
def regroup_blocks(node: Node) -> Lowering:
    block, channels_first = (
        node.attributes["blocksize"],
        choice(node, "mode", "DCR", "CRD") == "CRD",
    )

    def lower(x: Tensor) -> Tensor:
        require(x.rank == 4 and block > 0, "the input must have rank 4 and the block a size")
        n, c, h, w = x.shape
        # Where (n, c, h, block row, w, block column) stand on the side with more channels.
        order = (0, 1, 4, 2, 5, 3) if channels_first else (0, 3, 4, 1, 5, 2)
        if node.op_type == "SpaceToDepth":
            require(sizes.equal(h % block + w % block, 0), "the block size must divide the image")
            apart = reshaped(x, (n, c, h // block, block, w // block, block))
            moved = transposed(apart, [order.index(axis) for axis in range(6)])
            return reshaped(moved, (n, c * block**2, h // block, w // block))
        require(sizes.equal(c % block**2, 0), "the block's area must divide the channels")
        depth = (c // block**2, block, block) if channels_first else (block, block, c // block**2)
        return reshaped(
            transposed(reshaped(x, (n, *depth, h, w)), order),
            (n, c // block**2, h * block, w * block),
        )

    return lower


@operator("Trilu")
def trilu(node: Node) -> Lowering:
    def lower(x: Tensor, k: Tensor | None = None) -> Tensor:
        require(x.rank >= 2, "the input must have rank 2 or more")

        def element(i: Index) -> Scalar:
            diagonal, limit = scalar(i[-1] - i[-2], INT64), single(k) if k else 0
            return where(
                diagonal >= limit if node.attributes.get("upper", 1) else diagonal <= limit, x[i], 0
            )

        return Computed(x.shape, element)

    return lower
