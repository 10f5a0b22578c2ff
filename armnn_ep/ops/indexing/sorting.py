"""Operators that sort. All sorts are stable."""

from collections.abc import Callable, Sequence

from armnn_ep.ir import sizes
from armnn_ep.ir.constant_folding import sizes_of
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require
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
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Tensor, Trimmed
from armnn_ep.ops.algorithms.merge_sort import (
    LONGEST_BLOCK,
    Order,
    argsort,
    by_comparison,
    by_key,
    sort_key,
)
from armnn_ep.ops.building import axis_of, converted, replaced, reshaped, transposed
from armnn_ep.ops.math.scans import compacted, taken
from armnn_ep.ops.registry import Lowering, operator


def below(a: Scalar, b: Scalar) -> Scalar:
    """A total order, in which NaN is largest."""
    return (a < b) | (call("isnan", b) & ~call("isnan", a)) if a.dtype.kind == "f" else a < b


def _order(x: Tensor, falling: bool = False) -> Order:
    """Along the last axis."""
    if x.dtype.itemsize <= 4:
        return by_key(lambda row, at: sort_key(x[(*row, at)], falling))

    def precedes(row: Index, a: Size, b: Size) -> Scalar:
        return below(*(x[(*row, at)] for at in ((b, a) if falling else (a, b))))

    return by_comparison(precedes, x.shape[-1])


def _first(x: Tensor, k: Size, falling: bool) -> Tensor:
    """The positions of the first k elements in the order, along the last axis.

    They lie in the k groups of neighbours whose own first elements come first, or past the last
    whole group. With groups of about sqrt(length / k), both sorts are of about sqrt(length * k).
    """
    rows, length, order = x.shape[:-1], x.shape[-1], _order(x, falling)
    few = 4 * sizes.maximum(k, 1)
    size = sizes.opaque(1 + sizes.total((length >= few * 4**n) * 2**n for n in range(15)))
    if size == 1 or x.dtype.itemsize > 4 or sizes.bounds(length)[1] <= LONGEST_BLOCK:
        return argsort(rows, length, order, k)
    groups, rest = sizes.divide(length, size)

    def best(i: Index) -> Scalar:
        return reduce(
            "minimum", [size], lambda j: sort_key(x[(*i[:-1], i[-1] * size + j[0])], falling)
        )

    bests = Computed((*rows, groups), best)
    chosen = argsort(rows, groups, by_key(lambda row, at: bests[(*row, at)]), k)

    def candidate(row: Index, at: Size) -> Scalar:
        group = choose(at < k * size, chosen[(*row, at // size)], groups)
        return order.item(row, position(group * size + at % size, length))

    return argsort(rows, k * size + rest, order._replace(item=candidate), k)


@operator("TopK", sizes=[1])
def top_k(node: Node) -> Lowering:
    def lower(x: Tensor, given: Tensor | None = None) -> Sequence[Tensor]:
        axis = axis_of(node.attributes.get("axis", -1), x.rank)
        counts, length = sizes_of(given) if given else [node.attributes["k"]], x.shape[axis]
        require(
            len(counts) == 1 and (counts[0] >= 0) * (counts[0] <= length),
            "k must be one number, within the axis",
        )
        k = sizes.opaque(sizes.clamp(counts[0], 0, length))
        moved = transposed(x, (*replaced(range(x.rank), axis), axis))
        order = _first(moved, k, bool(node.attributes.get("largest", 1)))
        indices = Computed(
            replaced(x.shape, axis, k), lambda i: order[(*replaced(i, axis), i[axis])]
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

        by_value = _order(reshaped(items, [length])) if width == 1 else None
        order = argsort((), length, by_value or by_comparison(precedes, length))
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
