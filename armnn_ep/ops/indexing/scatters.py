"""Operators that write at positions given by data. Collisions resolve in the order of the updates."""

from collections.abc import Callable, Sequence

from armnn_ep.ir import sizes
from armnn_ep.ir.constant_folding import sizes_of
from armnn_ep.ir.functions import Reducer
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require, specialise
from armnn_ep.ir.procedures import Procedure, Write
from armnn_ep.ir.scalars import (
    INT32,
    INT64,
    Scalar,
    call,
    checked,
    choose,
    constant,
    position,
    scalar,
    where,
)
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Tensor
from armnn_ep.ir.updates import Update
from armnn_ep.kernels.target import Target
from armnn_ep.ops.building import axis_of, expect_shape, filled, replaced, reshaped
from armnn_ep.ops.indexing.gathers import check_elements_fit, located
from armnn_ep.ops.indexing.scatter_nd_slices import with_box
from armnn_ep.ops.indexing.scatter_reductions import combined
from armnn_ep.ops.nn.windows import per_axis
from armnn_ep.ops.registry import Lowering, choice, operator
from armnn_ep.ops.shape.views import padded_element

_FUNCTIONS: dict[str, Reducer | None] = {
    "none": None,
    "add": "add",
    "mul": "multiply",
    "max": "maximum",
    "min": "minimum",
}


def winners(
    shape: Sequence[Size],
    candidates: Sequence[Size],
    write: Callable[[Index], tuple[Index, Scalar]],
) -> Tensor:
    """For each element, the largest number written to it, or -1. This picks a scatter's last update."""
    result = Procedure(shape, INT32)
    result.fill(lambda _: constant(-1, INT32))
    result.keep_largest(candidates, write)
    return result


def _check(node: Node, value: Scalar, valid: Scalar | None) -> Scalar:
    return (
        value if valid is None else checked(value, valid, f"{node.label}: an index is out of range")
    )


def _place(node: Node, indices: Sequence[Scalar], extents: Sequence[Size]) -> Scalar:
    place, valid = located(indices, extents)
    return _check(node, scalar(sizes.flatten(place, extents), INT32), valid)


def _overwritten(
    x: Tensor,
    winner: Callable[[Index], Scalar],
    count: Size,
    update: Callable[[Index, Size], Scalar],
) -> Tensor:
    return Computed(
        x.shape,
        lambda i: where(
            winner(i) < 0, x[i], choose(count > 0, update(i, position(winner(i), count)), 0)
        ),
    )


def _without_repeats(x: Tensor, axis: int) -> Tensor:
    """With an extent of 1 wherever it is broadcast, but for one axis."""
    if not isinstance(x, Computed):
        return x
    varies = [a == axis or sizes.loops_in(i) & x.value.loops for a, i in enumerate(x.axes)]
    return Computed([n if v else 1 for n, v in zip(x.shape, varies, strict=True)], x.__getitem__)


@operator("ScatterElements", "Scatter", takes_target=True)
def scatter_elements(node: Node) -> Lowering:
    function = _FUNCTIONS[choice(node, "reduction", *_FUNCTIONS)]

    def lower(target: Target, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        axis = axis_of(node.attributes.get("axis", 0), x.rank)
        check_elements_fit(x, indices, axis)
        expect_shape(updates, indices.shape, "updates")
        require((x.count > 0) + (indices.count < 1), "an index is out of range")

        def write(i: Index, value: Scalar) -> tuple[Index, Scalar]:
            place, valid = located([indices[i]], [x.shape[axis]])
            return replaced(i, axis, *place), _check(node, value, valid)

        if function:
            given = _without_repeats(indices, axis)
            places = Computed(given.shape, lambda i: _place(node, [given[i]], [x.shape[axis]]))
            return combined(x, axis, places, updates, function, target)
        last = winners(x.shape, indices.shape, lambda i: write(i, scalar(i[axis], INT32)))
        return _overwritten(
            x,
            last.__getitem__,
            indices.shape[axis],
            lambda i, n: padded_element(updates, replaced(i, axis, n), 0),
        )

    return lower


def _slice_places(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    """Each row of `indices` names a slice of `x` by its first axes. This gives the slices' numbers."""
    count, extents = indices.shape[0], x.shape[: specialise(indices.shape[1])]
    require(sizes.product(n > 0 for n in extents) + (count < 1), "an index is out of range")
    parts = range(len(extents))
    return Computed([count], lambda i: _place(node, [indices[i[0], n] for n in parts], extents))


def _with_slices(x: Tensor, places: Tensor, updates: Tensor, target: Target) -> Tensor:
    slices, count = x.shape[0], places.count
    if target.is_serial and x.rank == 1:  # One core's plain stores beat the atomics of several.
        result = Procedure(x.shape, x.dtype)
        result.fill(x.__getitem__)
        result.in_order(
            (), lambda _: count, lambda _, n: [((position(places[n], slices),), updates[n])]
        )
        return result

    def write(i: Index) -> tuple[Index, Scalar]:
        return (position(places[i], slices),), scalar(i[0], INT32)

    last = winners([slices], [count], write)
    return _overwritten(x, lambda i: last[i[0]], count, lambda i, n: updates[(n, *i[1:])])


@operator("ScatterND", takes_target=True)
def scatter_nd(node: Node) -> Lowering:
    function = _FUNCTIONS[choice(node, "reduction", *_FUNCTIONS)]

    def lower(target: Target, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        require(
            indices.rank > 0 and specialise(indices.shape[-1]) <= x.rank,
            "indices does not fit the rank of data",
        )
        count, index_length = sizes.product(indices.shape[:-1]), specialise(indices.shape[-1])
        expect_shape(updates, indices.shape[:-1] + x.shape[index_length:], "updates")
        if not function and (result := with_box(x, indices, updates)):
            return result
        places, rest = (
            _slice_places(node, x, reshaped(indices, (count, index_length))),
            x.shape[index_length:],
        )
        slices = reshaped(x, (sizes.product(x.shape[:index_length]), *rest))
        updates = reshaped(updates, (count, *rest))
        if not function:
            return reshaped(_with_slices(slices, places, updates, target), x.shape)
        places = reshaped(places, (count, *[1] * len(rest)))
        return reshaped(combined(slices, 0, places, updates, function, target), x.shape)

    return lower


@operator("MaxUnpool", sizes=[2], takes_target=True)
def max_unpool(node: Node) -> Lowering:
    def lower(target: Target, x: Tensor, indices: Tensor, wanted: Tensor | None = None) -> Tensor:
        kernel = node.attributes["kernel_shape"]
        rank = len(kernel)
        require(x.rank == rank + 2, "kernel_shape does not fit the input's rank")
        expect_shape(indices, x.shape, "the indices")
        strides, pads = per_axis(node, "strides", rank, 1), per_axis(node, "pads", 2 * rank, 0)
        image = (
            (x.shape[2 + a] - 1) * strides[a] + kernel[a] - pads[a] - pads[a + rank]
            for a in range(rank)
        )
        shape = sizes_of(wanted) if wanted else (*x.shape[:2], *image)
        require(len(shape) == x.rank, "output_shape does not fit the input's rank")
        zeros = filled(shape, 0, x.dtype)
        flat = reshaped(zeros, [zeros.count])
        places = _slice_places(node, flat, reshaped(indices, (x.count, 1)))
        return reshaped(_with_slices(flat, places, reshaped(x, [x.count]), target), zeros.shape)

    return lower


@operator("TensorScatter")
def tensor_scatter(node: Node) -> Lowering:
    circular = choice(node, "mode", "linear", "circular") == "circular"

    def lower(cache: Tensor, update: Tensor, starts: Tensor | None = None) -> Tensor:
        axis = axis_of(node.attributes.get("axis", -2), cache.rank)
        require(
            axis > 0 and update.rank == cache.rank,
            "axis cannot be the batch, and the ranks must agree",
        )
        room, length = cache.shape[axis], update.shape[axis]
        expect_shape(update, replaced(cache.shape, axis, length), "update")
        require(length <= room, "the update is longer than the cache")
        if starts:
            expect_shape(starts, cache.shape[:1], "write_indices")

        result = Update(cache, cache.__getitem__, axis, room, length)

        def write(i: Index) -> Write:
            start = starts[i[0]] if starts else constant(0, INT64)
            valid = (start >= 0) if circular else (start >= 0) & (start <= room - length)
            row = start + i[axis]
            if circular:
                period = sizes.maximum(room, 1)
                row = call("fmod", call("fmod", start, period) + i[axis], period)
            at = replaced(i, axis, position(where(valid, row, i[axis]), room))
            # A run that fails leaves the cache as it was.
            return at, where(valid, _check(node, update[i], valid), result[at])

        result.each(update.shape, write)
        return result

    return lower
