"""Prefix scans, and the compaction that is built on them, as in NonZero and Compress.

See Blelloch, Prefix Sums and Their Applications (1990).
"""

from armnn_ep.ir import sizes
from armnn_ep.ir.constant_folding import numbers_of
from armnn_ep.ir.functions import Reducer
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require, specially
from armnn_ep.ir.procedures import Procedure
from armnn_ep.ir.scalars import (
    BOOL,
    INT32,
    INT64,
    Scalar,
    arithmetic_type,
    call,
    choose,
    identity,
    position,
    scalar,
    where,
)
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Tensor, Trimmed
from armnn_ep.ops.building import axis_of, converted, replaced, reshaped
from armnn_ep.ops.indexing.scatters import winners
from armnn_ep.ops.registry import Lowering, operator
from armnn_ep.ops.shape.views import narrowed

# A long axis is cut into runs, which are scanned side by side. That changes how floats round, so
# they are cut only from eight runs on.
FLOAT_RUN, INTEGER_RUN = 1024, 128


def scanned(x: Tensor, axis: int, function: Reducer) -> Tensor:
    """An inclusive scan. A long one scans each run, then the runs' totals, and combines the two."""
    dtype, length = arithmetic_type(x.dtype), x.shape[axis]
    run = FLOAT_RUN if dtype.kind == "f" else INTEGER_RUN
    # A scan in runs is right for any length, so only a whole one needs a guard.
    is_whole = sizes.hint(length) <= 8 * run and specially(length <= 32 * run)
    runs = 1 if is_whole else sizes.ceil_div(length, run)
    local, start = Procedure(x.shape, dtype), identity(function, dtype)

    def step(i: Index, k: Size) -> list[tuple[Index, Scalar]]:
        here = replaced(i, axis, i[axis] * run + k)
        before = choose(k > 0, local[replaced(i, axis, here[axis] - 1)], start)
        return [(here, call(function, before, x[here]))]

    def steps(i: Index) -> Size:
        return length if is_whole else sizes.minimum(run, length - i[axis] * run)

    local.in_order(replaced(x.shape, axis, runs), steps, step)
    if is_whole:
        return converted(local, x.dtype)
    totals = scanned(
        narrowed(local, axis, run - 1, sizes.maximum(runs - 1, 0), run), axis, function
    )

    def element(i: Index) -> Scalar:
        before = choose(i[axis] >= run, totals[replaced(i, axis, i[axis] // run - 1)], start)
        return call(function, before, local[i]).cast(x.dtype)

    return Computed(x.shape, element)


@operator("CumSum", "CumProd", sizes=[1])
def cumulative(node: Node) -> Lowering:
    function: Reducer = "add" if node.op_type == "CumSum" else "multiply"

    def lower(x: Tensor, given: Tensor) -> Tensor:
        require(sizes.equal(given.count, 1), "axis must be a scalar")
        axis = axis_of(numbers_of(given)[0], x.rank)

        def ordered(t: Tensor) -> Tensor:
            return (
                narrowed(t, axis, x.shape[axis] - 1, x.shape[axis], -1)
                if node.attributes.get("reverse")
                else t
            )

        result = scanned(ordered(x), axis, function)
        if not node.attributes.get("exclusive"):
            return ordered(result)
        start = identity(function, x.dtype)
        return ordered(
            Computed(
                x.shape,
                lambda i: choose(i[axis] > 0, result[replaced(i, axis, i[axis] - 1)], start),
            )
        )

    return lower


def compacted(keep: Tensor) -> tuple[Tensor, Tensor, Scalar]:
    """For a vector of booleans: where the true ones are, how many so far, and how many in all."""
    (length,) = keep.shape
    so_far = scanned(converted(keep, INT32), 0, "add")
    places = winners(
        [length],
        [length],
        lambda i: ((position(so_far[i] - 1, length),), where(keep[i], scalar(i[0], INT32), -1)),
    )
    return places, so_far, choose(length > 0, so_far[length - 1], 0)


def taken(x: Tensor, axis: int, places: Tensor) -> Tensor:
    return Computed(
        replaced(x.shape, axis, *places.shape),
        lambda i: x[replaced(i, axis, position(places[i[axis]], x.shape[axis]))],
    )


@operator("NonZero", trims=True)
def non_zero(node: Node) -> Lowering:
    def lower(x: Tensor) -> Tensor:
        places, _, count = compacted(converted(reshaped(x, [x.count]), BOOL))
        shape = x.shape or (1,)  # as on the CPU provider

        def element(i: Index) -> Scalar:
            result = scalar(0, INT64)
            for axis, part in enumerate(sizes.unflatten(position(places[i[1]], x.count), shape)):
                result = choose(i[0] >= axis, scalar(part, INT64), result)
            return result

        return Trimmed(Computed((len(shape), x.count), element), 1, count)

    return lower


@operator("Compress", trims=True)
def compress(node: Node) -> Lowering:
    def lower(x: Tensor, condition: Tensor) -> Tensor:
        require(condition.rank == 1, "the condition must be a vector")
        if "axis" not in node.attributes:
            x = reshaped(x, [x.count])
        axis = axis_of(node.attributes.get("axis", 0), x.rank)
        places, _, count = compacted(
            narrowed(condition, 0, 0, sizes.minimum(condition.count, x.shape[axis]))
        )
        return Trimmed(taken(x, axis, places), axis, count)

    return lower
