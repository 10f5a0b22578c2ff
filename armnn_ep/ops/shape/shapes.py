"""Operators that read, make or change a shape and leave the order of elements alone."""

from collections.abc import Sequence

import numpy as np

from armnn_ep.ir import sizes
from armnn_ep.ir.constant_folding import size_from, sizes_of
from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import holds, require, same
from armnn_ep.ir.scalars import BOOL, FLOAT64, INT64, Scalar, call, choose, scalar
from armnn_ep.ir.sizes import Size
from armnn_ep.ir.tensors import Computed, Tensor
from armnn_ep.ops.building import (
    axes_of,
    broadcast_shape,
    filled,
    given_axes,
    output_type,
    reshaped,
    single,
    stretched,
)
from armnn_ep.ops.registry import Lowering, operator


@operator("Identity", host="values")
def identity(node: Node) -> Lowering:
    return lambda x: x


@operator("Dropout", since=7)
def dropout(node: Node) -> Lowering:
    training = node.input(2)
    if training and (training.load is None or training.load().any()):
        raise Unsupported("training mode stays on the CPU")
    # Before opset 12 the mask's values are unspecified; the CPU provider gives zeros.
    mask_type = output_type(node, 1) if node.has_output(1) else BOOL
    return lambda x, *_: (x, filled(x.shape, node.version >= 12, mask_type))


def _listed(values: Sequence[Size], position: Size) -> Scalar:
    result = scalar(0, INT64)
    for i, value in enumerate(values):
        result = choose(position >= i, scalar(value, INT64), result)
    return result


@operator("Shape", host="shape")
def shape(node: Node) -> Lowering:
    def lower(x: Tensor) -> Tensor:
        extents = x.shape[node.attributes.get("start", 0) : node.attributes.get("end")]
        return Computed([len(extents)], lambda i: _listed(extents, i[0]))

    return lower


@operator("Size", host="shape")
def size(node: Node) -> Lowering:
    return lambda x: filled((), x.count, INT64)


@operator("ConstantOfShape", sizes=[0], host="values")
def constant_of_shape(node: Node) -> Lowering:
    value = np.reshape(node.attributes.get("value", 0), ()).item()
    return lambda extents: filled(sizes_of(extents), value, output_type(node))


@operator("EyeLike", host="shape")
def eye_like(node: Node) -> Lowering:
    dtype, shift = output_type(node), sizes.clamp(node.attributes.get("k", 0), -(2**30), 2**30)

    def lower(x: Tensor) -> Tensor:
        require(x.rank == 2, "the input must be a matrix")
        return Computed(
            x.shape, lambda i: choose(sizes.equal(i[0] + shift, i[1]), scalar(1, dtype), 0)
        )

    return lower


@operator("Range", sizes=[0, 1, 2], host="values")
def range_(node: Node) -> Lowering:
    def lower(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
        first, step = single(start), single(delta)
        count: Size
        if start.dtype.kind == "f":
            # In float64, as on the CPU provider.
            steps = (single(limit).cast(FLOAT64) - first.cast(FLOAT64)) / step.cast(FLOAT64)
            require(size_from(call("less", 0, abs(step))), "the range has no end")
            count = size_from(call("ceil", steps).cast(INT64))
        else:
            (a,), (b,), (d,) = map(sizes_of, (start, limit, delta))
            require(1 - sizes.equal(d, 0), "delta is zero")
            count = sizes.ceil_div(b - a, d) if holds(d > 0) else sizes.ceil_div(a - b, -d)
        return Computed([sizes.maximum(count, 0)], lambda i: first + step * i[0])

    return lower


@operator("Reshape", since=5, sizes=[1], host="values")
def reshape(node: Node) -> Lowering:
    def lower(x: Tensor, requested: Tensor) -> Tensor:
        shape, free = sizes_of(requested), []
        for axis, extent in enumerate(shape):
            if holds(extent < 0):
                require(sizes.equal(extent, -1), "a size is below -1")
                free.append(axis)
            elif (
                not node.attributes.get("allowzero")
                and (axis >= x.rank or extent != x.shape[axis])
                and same(extent, 0)
            ):
                require(axis < x.rank, "a size of 0 copies an axis that does not exist")
                shape[axis] = x.shape[axis]
        require(len(free) <= 1, "more than one size is -1")
        wanted = [sizes.hint(extent) for extent in shape]
        known = [1 if axis in free else sizes.opaque(extent) for axis, extent in enumerate(shape)]
        if free and holds(sizes.product(known) > 0):
            known[free[0]] = x.count // sizes.product(known)
        elif free:
            # Nothing fixes the size, so like the CPU provider leave the empty axes out of it.
            own, given = (
                sizes.product(s for s in side if not same(s, 0)) for side in (x.shape, known)
            )
            known[free[0]] = own // given
        require(
            sizes.equal(sizes.product(known), x.count), f"the input does not fit the shape {wanted}"
        )
        return reshaped(x, known)

    return lower


@operator("Flatten", host="values")
def flatten(node: Node) -> Lowering:
    axis = node.attributes.get("axis", 1)

    def lower(x: Tensor) -> Tensor:
        require(-x.rank <= axis <= x.rank, f"axis {axis} does not exist at rank {x.rank}")
        return reshaped(x, [sizes.product(x.shape[:axis]), sizes.product(x.shape[axis:])])

    return lower


@operator("Squeeze", sizes=[1], host="values")
def squeeze(node: Node) -> Lowering:
    def lower(x: Tensor, axes: Tensor | None = None) -> Tensor:
        named = given_axes(node, axes) or [axis for axis in range(x.rank) if same(x.shape[axis], 1)]
        dropped = axes_of(set(named), x.rank)
        require(
            sizes.product(sizes.equal(x.shape[axis], 1) for axis in dropped),
            "an axis to squeeze is not 1",
        )
        kept = [axis for axis in range(x.rank) if axis not in dropped]
        return Computed(
            [x.shape[a] for a in kept],
            lambda i: x[[i[kept.index(a)] if a in kept else 0 for a in range(x.rank)]],
        )

    return lower


@operator("Unsqueeze", sizes=[1], host="values")
def unsqueeze(node: Node) -> Lowering:
    def lower(x: Tensor, axes: Tensor | None = None) -> Tensor:
        named, shape = given_axes(node, axes) or [], list(x.shape)
        for axis in sorted(axes_of(named, x.rank + len(named))):
            shape.insert(axis, 1)
        return reshaped(x, shape)

    return lower


@operator("Expand", sizes=[1], host="values")
def expand(node: Node) -> Lowering:
    def lower(x: Tensor, requested: Tensor) -> Tensor:
        extents = sizes_of(requested)
        require(sizes.product(extent >= 0 for extent in extents), "a size is negative")
        shape = broadcast_shape(x.shape, tuple(map(sizes.opaque, extents)))
        return Computed(shape, lambda i: stretched(x, i, shape))

    return lower
