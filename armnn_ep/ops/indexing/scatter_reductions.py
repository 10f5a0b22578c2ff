"""Scatters that combine their updates. No float atomics are used, so results repeat."""

from collections.abc import Callable
from dataclasses import dataclass

from armnn_ep.ir import sizes
from armnn_ep.ir.functions import Reducer
from armnn_ep.ir.guards import specially
from armnn_ep.ir.procedures import Procedure, Write
from armnn_ep.ir.scalars import (
    BOOL,
    INT32,
    Scalar,
    call,
    choose,
    constant,
    identity,
    iterate,
    position,
    reduce,
    scalar,
    where,
)
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Materialised, Tensor
from armnn_ep.kernels.target import Target
from armnn_ep.ops.algorithms.binary_search import bisect, doublings
from armnn_ep.ops.algorithms.merge_sort import by_key, sorted_items
from armnn_ep.ops.building import reduced, replaced

FEW = 64  # updates that a work-item can take one by one in the time of a sort
FEW_PLACES = (
    32  # Up to so many, each looks through all updates, which takes fewer launches than a sort.
)
BLOCK = 256  # So many updates of one element in a row are combined ahead, side by side.
_ON_BOOLEANS: dict[Reducer, Reducer] = {"add": "maximum", "multiply": "minimum"}


def combined(
    x: Tensor, axis: int, places: Tensor, updates: Tensor, function: Reducer, target: Target
) -> Tensor:
    """Each update goes to its own index in x, but for `axis`, on which it goes to its place.

    `places` is of int32, and has an extent of 1 on the axes along which it is the same.
    """
    function = _ON_BOOLEANS.get(function, function) if x.dtype == BOOL else function
    scatter = _Scatter(x, axis, places, updates, function)
    count, free = updates.shape[axis], sizes.product(replaced(updates.shape, axis))

    def needs_no_sort(slack: int) -> Size:
        return sizes.maximum(count <= FEW * slack, free * 8 * slack >= target.busy_items)

    if target.is_serial or (sizes.hint(needs_no_sort(1)) and specially(needs_no_sort(16))):
        return scatter.one_by_one()
    # So many updates of each element would be combined in blocks, and not in order, after a sort too.
    extent = x.shape[axis]
    is_dense = isinstance(extent, int) and extent <= min(FEW_PLACES, sizes.hint(count) // BLOCK)
    if is_dense and x.shape == replaced(updates.shape, axis, extent):
        return scatter.by_comparing()
    return scatter.by_sorting()


@dataclass
class _Scatter:
    x: Tensor
    axis: int
    places: Tensor
    updates: Tensor
    function: Reducer

    def one_by_one(self) -> Tensor:
        """Updates that differ on another axis cannot collide."""
        axis, shape, result = self.axis, self.updates.shape, Procedure(self.x.shape, self.x.dtype)
        result.fill(self.x.__getitem__)

        def update(i: Index) -> Write:
            at = replaced(i, axis, position(self.places[i], self.x.shape[axis]))
            return at, call(self.function, result[at], self.updates[i])

        free = replaced(shape, axis, 1)
        result.in_order(free, lambda _: shape[axis], lambda i, n: [update(replaced(i, axis, n))])
        return result

    def by_comparing(self) -> Tensor:
        """As for a histogram: each element looks through all updates for its own."""
        x, axis, function = self.x, self.axis, self.function

        def term(i: Index) -> Scalar:
            at = replaced(i[:-1], axis, i[-1])
            return where(
                self.places[at].equals(i[axis]), self.updates[at], identity(function, x.dtype)
            )

        totals = reduced(Computed((*x.shape, self.updates.shape[axis]), term), [x.rank], function)
        return Computed(x.shape, lambda i: call(function, x[i], totals[(*i, 0)]))

    def by_sorting(self) -> Tensor:
        """A stable sort by place puts the updates of each element side by side, in their order."""
        x, axis, updates, function = self.x, self.axis, self.updates, self.function
        count, rows = updates.shape[axis], replaced(self.places.shape, axis)
        order = by_key(lambda row, n: self.places[(*row[:axis], n, *row[axis:])])
        items = sorted_items(rows, count, order)

        def place(i: Index, rank: Size) -> Scalar:
            return call("shift_down", items[(*replaced(i, axis), rank)], 32).cast(INT32)

        def update(i: Index, rank: Size) -> Scalar:
            number = position(items[(*replaced(i, axis), rank)].cast(INT32), count)
            return updates[replaced(i, axis, number)]

        def first_rank(i: Index) -> Scalar:
            low, high, steps = constant(0, INT32), scalar(count, INT32), doublings(1, count + 1)
            return bisect(low, high, steps, lambda n: place(i, position(n, count)) >= i[axis])

        def block_total(i: Index) -> Scalar:
            start = i[axis] * BLOCK
            is_whole = position(place(i, start).equals(place(i, start + BLOCK - 1)), 2)
            return reduce(function, [is_whole * BLOCK], lambda k: update(i, start + k[0]))

        starts = Materialised(replaced(self.places.shape, axis, x.shape[axis] + 1), first_rank)
        totals = Materialised(replaced(updates.shape, axis, count // BLOCK), block_total)

        def element(i: Index) -> Scalar:
            pairs = replaced(list(zip(i, updates.shape, strict=True)), axis)
            has_updates = sizes.product(at < extent for at, extent in pairs)
            first, end = (
                position(choose(has_updates, starts[replaced(i, axis, i[axis] + n)], 0), count + 1)
                for n in (0, 1)
            )
            head = sizes.minimum(sizes.round_up(first, BLOCK), end)
            tail = sizes.maximum(end // BLOCK * BLOCK, head)

            def fold(value: Scalar, steps: Size, term: Callable[[Size], Scalar]) -> Scalar:
                return iterate(steps, value, lambda n, so_far: call(function, so_far, term(n)))

            value = fold(x[i], head - first, lambda n: update(i, first + n))
            value = fold(
                value,
                (tail - head) // BLOCK,
                lambda n: totals[replaced(i, axis, head // BLOCK + n)],
            )
            return fold(value, end - tail, lambda n: update(i, tail + n))

        return Materialised(x.shape, element)
