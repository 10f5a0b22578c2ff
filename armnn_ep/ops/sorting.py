"""Operators that sort. All sorts are stable."""

from collections.abc import Callable, Sequence

import numpy as np

from armnn_ep.ir import sizes
from armnn_ep.ir.constant_folding import sizes_of
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import holds, require
from armnn_ep.ir.procedures import Procedure
from armnn_ep.ir.scalars import (
    INT32,
    INT64,
    Scalar,
    call,
    choose,
    position,
    reduce,
    scalar,
    where,
)
from armnn_ep.ir.sizes import Index, Shape, Size
from armnn_ep.ir.tensors import Computed, Constant, Tensor, Trimmed
from armnn_ep.ops.building import axis_of, converted, replaced, reshaped, transposed
from armnn_ep.ops.registry import Lowering, operator
from armnn_ep.ops.scans import compacted, taken

COUNTED = 256  # Up to this length, a rank sort, which counts smaller elements, beats bitonic.

# Whether, in a row, the element at one position strictly comes before the one at another.
Precedes = Callable[[Index, Size, Size], Scalar]

# Bitonic sort (Batcher, Sorting Networks and Their Applications, 1968), in the form whose
# comparators all sort upwards. In each round, position i is compared with i ^ mask.
_MASKS = np.array(
    [
        (2 << level) - 1 if bit == level else 1 << bit
        for level in range(31)
        for bit in range(level, -1, -1)
    ],
    np.int32,
)


def argsort(rows: Shape, length: Size, precedes: Precedes) -> Tensor:
    """For each row, the positions in sorted order."""

    def first(row: Index, a: Size, b: Size) -> Scalar:
        return precedes(row, a, b) | (~precedes(row, b, a) & (scalar(a, INT32) < b))

    if holds(length <= COUNTED):
        ranks = Computed(
            (*rows, length),
            lambda i: reduce("add", [length], lambda k: first(i[:-1], k[0], i[-1]).cast(INT32)),
        )
        order = Procedure(ranks.shape, INT32)
        order.each(
            ranks.shape, lambda i: ((*i[:-1], position(ranks[i], length)), scalar(i[-1], INT32))
        )
        return order

    levels = sizes.opaque(sizes.total(length > 1 << level for level in range(31)))
    rounds, masks = levels * (levels + 1) // 2, Constant.table(_MASKS)
    both = Procedure((2, *rows, length), INT32)  # A round reads one half and writes the other.
    both.each(both.shape[1:], lambda i: ((0, *i), scalar(i[-1], INT32)))
    with both.repeat(rounds) as number:

        def exchange(i: Index) -> tuple[Index, Scalar]:
            row, partner = i[:-1], masks[number] ^ i[-1]
            mine, other = (
                both[(number % 2, *row, at)] for at in (i[-1], position(partner, length))
            )
            ahead = first(row, position(mine, length), position(other, length))
            return (1 - number % 2, *i), where(
                (partner >= length) | ahead.equals(partner > i[-1]), mine, other
            )

        both.each(both.shape[1:], exchange)
    return Computed(both.shape[1:], lambda i: both[(rounds % 2, *i)])


def below(a: Scalar, b: Scalar) -> Scalar:
    """A total order, in which NaN is largest."""
    return (a < b) | (call("isnan", b) & ~call("isnan", a)) if a.dtype.kind == "f" else a < b


@operator("TopK", sizes=[1])
def top_k(node: Node) -> Lowering:
    def lower(x: Tensor, given: Tensor | None = None) -> Sequence[Tensor]:
        axis = axis_of(node.attributes.get("axis", -1), x.rank)
        counts, length = sizes_of(given) if given else [node.attributes["k"]], x.shape[axis]
        require(
            len(counts) == 1 and (counts[0] >= 0) * (counts[0] <= length),
            "k must be one number, within the axis",
        )

        def precedes(row: Index, a: Size, b: Size) -> Scalar:
            pair = [x[(*row[:axis], at, *row[axis:])] for at in (a, b)]
            return below(*(pair[::-1] if node.attributes.get("largest", 1) else pair))

        order = argsort(replaced(x.shape, axis), length, precedes)
        indices = Computed(
            replaced(x.shape, axis, counts[0]), lambda i: order[(*replaced(i, axis), i[axis])]
        )
        values = Computed(
            indices.shape, lambda i: x[replaced(i, axis, position(indices[i], length))]
        )
        return values, converted(indices, INT64)

    return lower


@operator("Unique", trims=True)
def unique(node: Node) -> Lowering:
    def lower(x: Tensor) -> Sequence[Tensor]:
        if "axis" not in node.attributes:
            x = reshaped(x, [x.count])
        axis = axis_of(node.attributes.get("axis", 0), x.rank)
        length, width = x.shape[axis], sizes.product(replaced(x.shape, axis))
        items = reshaped(transposed(x, (axis, *replaced(range(x.rank), axis))), (length, width))

        def precedes(_: Index, a: Size, b: Size) -> Scalar:
            def first_below(p: Size, q: Size) -> Scalar:
                return reduce(
                    "minimum",
                    [width],
                    lambda k: where(
                        below(items[p, k[0]], items[q, k[0]]), scalar(k[0], INT32), width
                    ),
                )

            return first_below(a, b) < first_below(b, a)

        def at(vector: Tensor, index: Scalar) -> Scalar:
            return vector[position(index, length)]

        def vector(element: Callable[[Size], Scalar]) -> Tensor:
            return Computed([length], lambda i: element(i[0]))

        order = argsort((), length, precedes)
        is_new = vector(
            lambda i: choose(
                i > 0,
                precedes((), position(order[i - 1], length), position(order[i], length)),
                True,
            )
        )
        starts, so_far, count = compacted(is_new)
        firsts = vector(lambda u: at(order, starts[u]))
        counts = vector(
            lambda u: (
                where(count > u + 1, starts[sizes.minimum(u + 1, length - 1)], length) - starts[u]
            )
        )
        groups = Procedure([length], INT32)
        groups.each([length], lambda i: ((position(order[i], length),), so_far[i] - 1))
        inverse: Tensor = groups
        if not node.attributes.get("sorted", 1):
            seen, rank, _ = compacted(vector(lambda i: at(firsts, groups[i]).equals(i)))
            inverse = vector(lambda i: at(rank, at(firsts, groups[i])) - 1)
            firsts, counts = seen, taken(counts, 0, taken(groups, 0, seen))
        return (
            Trimmed(taken(x, axis, firsts), axis, count),
            Trimmed(converted(firsts, INT64), 0, count),
            converted(inverse, INT64),
            Trimmed(converted(counts, INT64), 0, count),
        )

    return lower
