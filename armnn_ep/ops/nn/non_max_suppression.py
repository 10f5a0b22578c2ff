"""NonMaxSuppression, greedy as ONNX specifies it: by falling score, keep what no kept box overlaps.

A work-group takes one class of one image. It sorts the boxes that pass the threshold, and then
decides on a tile of them at a time, until it has kept enough.
"""

from dataclasses import dataclass
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.constant_folding import sizes_of
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require
from armnn_ep.ir.procedures import Procedure, Write
from armnn_ep.ir.scalars import (
    BOOL,
    FLOAT32,
    INT32,
    INT64,
    Bitcast,
    Scalar,
    call,
    choose,
    constant,
    iterate,
    position,
    reduce,
    scalar,
    where,
)
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Constant, Materialised, Tensor, Trimmed
from armnn_ep.kernels.target import Target
from armnn_ep.ops.algorithms.binary_search import bisect, doublings, power_of_two
from armnn_ep.ops.algorithms.merge_sort import (
    CURSORS,
    PLANES,
    MergeSort,
    by_key,
    sort_key,
)
from armnn_ep.ops.building import expect_shape, single
from armnn_ep.ops.exact import rounded_product
from armnn_ep.ops.math.scans import scanned
from armnn_ep.ops.registry import Lowering, operator

TILE = 32  # boxes, with a bit of an int32 each
STRETCH = 128  # tiles in one launch
NUMBER, FIELDS = 4, 5  # What is held of a box: its four sides, and then its number.
# The notes on a tile: whether a kept box overlaps each of its boxes, which of its own do, which are
# chosen and how many were kept before them, and how many are kept.
HIT, RIVALS, CHOSEN, COUNT = range(4)


class _Box(NamedTuple):
    top: Scalar
    left: Scalar
    bottom: Scalar
    right: Scalar

    @staticmethod
    def read(boxes: Tensor, at: Index, centred: bool) -> "_Box":
        a, b, c, d = (boxes[(*at, n)] for n in range(4))
        if centred:
            return _Box(a - c / 2, b - d / 2, a + c / 2, b + d / 2)
        return _Box(
            *(call(end, *pair) for end in ("minimum", "maximum") for pair in ((a, c), (b, d)))
        )

    @property
    def area(self) -> Scalar:
        return rounded_product(self.bottom - self.top, self.right - self.left)

    def overlaps(self, other: "_Box", threshold: Scalar) -> Scalar:
        """One or zero. As a float, it has a vector form."""
        height = call("minimum", self.bottom, other.bottom) - call("maximum", self.top, other.top)
        width = call("minimum", self.right, other.right) - call("maximum", self.left, other.left)
        shared = rounded_product(height, width)
        is_over = shared / (self.area + other.area - shared) > threshold
        return where(height > 0, where(width > 0, where(is_over, constant(1, FLOAT32), 0), 0), 0)


def _ranked(scores: Tensor, least: Tensor | None, members: int) -> tuple[Tensor, Tensor]:
    """For each row, the boxes that pass by falling score, and how many they are."""
    *rows, length = scores.shape
    order = by_key(lambda row, at: sort_key(scores[(*row, at)], falling=True))

    def share(member: Size) -> Size:
        return sizes.ceil_div(length - member, members)

    def passes(row: Index, at: Size) -> Scalar:
        return (scores[(*row, at)] > single(least) if least else constant(True, BOOL)).cast(INT32)

    counts = Materialised(
        (*rows, members),
        lambda i: reduce("add", [share(i[-1])], lambda k: passes(i[:-1], k[0] * members + i[-1])),
    )
    starts = Materialised(
        (*rows, members + 1), lambda i: reduce("add", [i[-1]], lambda k: counts[i[:-1] + k])
    )
    room = sizes.maximum(length, 2 * members)
    work = Procedure((*rows, PLANES, room), INT64)

    def count(row: Index) -> Size:
        return position(starts[(*row, members)], length + 1)

    with work.for_rows(rows, together=True) as row:

        def collect(i: Index, step: Size) -> list[Write]:
            """A box that fails goes to a spare place beside the cursors."""
            cursor, at = (*row, CURSORS, *i), step * members + i[0]
            place = choose(step > 0, work[cursor].cast(INT32), starts[row + i])
            fails = 1 - position(passes(row, at), 2)
            slot = position(where(passes(row, at) > 0, place, members + i[0]), room)
            return [
                ((*row, CURSORS * fails, slot), order.item(row, at)),
                (cursor, place + passes(row, at)),
            ]

        work.in_order([members], lambda i: share(i[0]) * position(counts[row + i], 2), collect)
        MergeSort(work, row, order.precedes, count(row), length).run()
    return (
        Computed(
            scores.shape, lambda i: MergeSort.result(work, i[:-1], count(i[:-1]), i[-1]).cast(INT32)
        ),
        Computed(rows, lambda row: starts[(*row, members)]),
    )


@dataclass
class _Greedy:
    """A row of `state` has a column for each box of the tile, then for its notes, then for each kept box."""

    ranked: Tensor
    candidates: Tensor
    boxes: Tensor
    centred: bool
    threshold: Scalar
    limit: Scalar
    room: Size  # for kept boxes
    parts: int  # Each box of the tile has so many work-items, which share out the kept boxes.

    def __post_init__(self) -> None:
        rows, self._first_kept = self.candidates.shape, TILE * (1 + self.parts)
        self.state = state = Procedure((*rows, FIELDS, self._first_kept + self.room), INT32)
        state.each(rows, lambda row: ((*row, COUNT, TILE), constant(0, INT32)))
        most = sizes.ceil_div(self.ranked.shape[-1], TILE)

        def tiles(row: Index) -> Size:
            needed = (self.candidates[row] + (TILE - 1)) / TILE
            return position(where(self.count(row) < self.limit, needed, 0), most + 1)

        with state.in_stretches(rows, most, STRETCH, tiles) as (self._row, tile):
            self._decide(tile)

    def count(self, row: Index) -> Scalar:
        return self.state[(*row, COUNT, TILE)]

    def kept(self, row: Index, slot: Size) -> Scalar:
        return self.state[(*row, NUMBER, self._first_kept + slot)]

    def _note(self, kind: int, box: Size = 0, part: Size = 0) -> Index:
        return *self._row, kind, TILE * (1 + part) + box

    def _box(self, column: Size) -> _Box:
        return _Box(*(Bitcast(FLOAT32, self.state[(*self._row, n, column)]) for n in range(4)))

    def _decide(self, tile: Size) -> None:
        state, row, length = self.state, self._row, self.ranked.shape[-1]
        present = position(self.candidates[row] - tile * TILE, TILE + 1)

        def load(i: Index, _: Size) -> list[Write]:
            number = self.ranked[(*row, tile * TILE + sizes.minimum(i[0], present - 1))]
            box = _Box.read(self.boxes, (row[0], position(number, length)), self.centred)
            fields = [*(Bitcast(INT32, side) for side in box), number]
            return [((*row, n, *i), field) for n, field in enumerate(fields)]

        state.in_order([TILE], lambda _: 1, load)
        state.each([self.parts, TILE], self._test_against_kept)
        state.each([self.parts, TILE], self._test_within_tile)
        state.in_order([], lambda _: 1, lambda *_: self._choose(present))
        state.in_order([TILE], self._is_kept, self._keep)

    def _test_against_kept(self, i: Index) -> Write:
        (part, box), count = i, position(self.count(self._row), self.room + 1)

        def clashes(k: Index) -> Scalar:
            other = self._box(self._first_kept + k[0] * self.parts + part)
            return self._box(box).overlaps(other, self.threshold)

        hits = reduce("maximum", [sizes.ceil_div(count - part, self.parts)], clashes)
        return self._note(HIT, box, part), call("maximum", hits, 0)

    def _test_within_tile(self, i: Index) -> Write:
        """Gives a bit for each box of the tile that overlaps."""
        part, box = i

        def bit(k: Index) -> Scalar:
            other = k[0] * self.parts + part
            return self._box(box).overlaps(self._box(other), self.threshold).cast(
                INT32
            ) * power_of_two(other)

        return self._note(RIVALS, box, part), reduce("add", [TILE // self.parts], bit)

    def _choose(self, present: Size) -> list[Write]:
        state = self.state

        def consider(box: Size, chosen: Scalar) -> Scalar:
            def is_free(part: Index) -> Scalar:
                rivals = state[self._note(RIVALS, box, *part)] & chosen
                return (rivals | state[self._note(HIT, box, *part)]).equals(0).cast(INT32)

            return chosen | reduce("minimum", [self.parts], is_free) * power_of_two(box)

        chosen, before = iterate(present, constant(0, INT32), consider), self.count(self._row)
        return [
            (self._note(CHOSEN), chosen),
            (self._note(CHOSEN, 1), before),
            (self._note(COUNT), call("minimum", before + call("popcount", chosen), self.limit)),
        ]

    def _slot(self, box: Size) -> Scalar:
        earlier = self.state[self._note(CHOSEN)] & ~call("left_shift", constant(-1, INT32), box)
        return self.state[self._note(CHOSEN, 1)] + call("popcount", earlier)

    def _is_kept(self, i: Index) -> Size:
        is_chosen = ~(self.state[self._note(CHOSEN)] & power_of_two(*i)).equals(0)
        return position(is_chosen & (self._slot(*i) < self.limit), 2)

    def _keep(self, i: Index, _: Size) -> list[Write]:
        column = self._first_kept + position(self._slot(*i), self.room)
        return [((*self._row, n, column), self.state[(*self._row, n, *i)]) for n in range(FIELDS)]


def _selection(greedy: _Greedy) -> Tensor:
    """The image, class and number of every kept box."""
    rows = greedy.candidates.shape
    count = sizes.product(rows)
    ends = scanned(Computed([count], lambda i: greedy.count(sizes.unflatten(i[0], rows))), 0, "add")
    total = choose(count > 0, ends[count - 1], 0)

    def element(i: Index) -> Scalar:
        def is_past(row: Scalar) -> Scalar:
            return ends[position(row, count)] > i[0]

        found = bisect(constant(0, INT32), scalar(count, INT32), doublings(1, count + 1), is_past)
        row = sizes.unflatten(flat := position(found, count), rows)
        slot = position(greedy.count(row) - ends[flat] + i[0], greedy.room)
        origin = choose(i[1] < 1, scalar(row[0], INT64), row[1])
        is_used = position(total - i[0], 2)
        return choose(is_used, choose(i[1] < 2, origin, greedy.kept(row, slot)), 0)

    return Trimmed(Computed((count * greedy.room, 3), element), 0, total)


@operator("NonMaxSuppression", trims=True, takes_target=True)
def non_max_suppression(node: Node) -> Lowering:
    centred = bool(node.attributes.get("center_point_box"))

    def lower(
        target: Target,
        boxes: Tensor,
        scores: Tensor,
        most: Tensor | None = None,
        overlap: Tensor | None = None,
        least: Tensor | None = None,
    ) -> Tensor:
        require(scores.rank == 3, "scores must have rank 3")
        images, _, length = scores.shape
        expect_shape(boxes, (images, length, 4), "boxes")
        wanted = single(most) if most else constant(0, INT64)
        limit = call("minimum", call("maximum", wanted, 0), length).cast(INT32)
        room = sizes.clamp(sizes_of(most)[0], 1, length) if isinstance(most, Constant) else length
        threshold = single(overlap) if overlap else constant(0, boxes.dtype)
        ranked, candidates = _ranked(scores, least, target.group_size)
        parts = min(max(target.group_size // TILE, 1), TILE)
        return _selection(
            _Greedy(ranked, candidates, boxes, centred, threshold, limit, room, parts)
        )

    return lower
