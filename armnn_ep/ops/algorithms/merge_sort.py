"""A parallel merge sort, which can stop at the first few items of the order.

Blocks are sorted by counting. Then each round merges pairs of runs, and each work-item finds its
own part of a merge by bisection (Odeh et al., Merge Path, 2012).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import DType
from armnn_ep.ir.procedures import Procedure, Write, suits_one_group
from armnn_ep.ir.scalars import (
    INT32,
    INT64,
    Bitcast,
    Scalar,
    call,
    choose,
    position,
    reduce,
    scalar,
    where,
)
from armnn_ep.ir.sizes import Index, Shape, Size
from armnn_ep.ir.tensors import Computed, Tensor
from armnn_ep.ops.algorithms.binary_search import bisect, doublings, power_of_two

BLOCK, LONGEST_BLOCK = 16, 64  # items; the second is for rows that then need no merge
SPAN = 8  # items of a merge that one work-item makes
PLANES, CURSORS = 3, 2  # A round reads one of the first two planes of a row, and writes the other.

# Whether, in a row, one item comes before another. No two may be equal.
Precedes: TypeAlias = Callable[[Index, Scalar, Scalar], Scalar]


class Order(NamedTuple):
    """What stands for the elements while they are sorted. An item's low 32 bits are its position."""

    item: Callable[[Index, Size], Scalar]
    precedes: Precedes
    dtype: DType


def by_key(key: Callable[[Index, Size], Scalar]) -> Order:
    """By rising int32 keys, which travel in the items."""
    return Order(lambda row, at: packed(key(row, at), at), lambda _, a, b: a < b, INT64)


def packed(key: Scalar, at: Size) -> Scalar:
    return key.cast(INT64) * 2**32 + scalar(at, INT64)


def by_comparison(precedes: Callable[[Index, Size, Size], Scalar], length: Size) -> Order:
    """Given whether the element at one position strictly comes before the one at another."""

    def first(row: Index, a: Scalar, b: Scalar) -> Scalar:
        p, q = position(a, length), position(b, length)
        return precedes(row, p, q) | (~precedes(row, q, p) & (a < b))

    return Order(lambda _, at: scalar(at, INT32), first, INT32)


def sort_key(value: Scalar, falling: bool = False) -> Scalar:
    """An int32 in the order of a value of up to 32 bits. NaN is largest, and the zeros are equal."""
    if value.dtype.kind == "f":
        bits = Bitcast(INT32, value.cast("float32"))
        size = call("minimum", bits & 0x7FFFFFFF, 0x7F800001)
        sign = call("shift_down", bits & (size - 0x7F800001), 31)
        key = (size ^ sign) - sign
    else:
        key = Bitcast(INT32, value ^ 2**31) if value.dtype == "uint32" else value.cast(INT32)
    return ~key if falling else key


@dataclass
class MergeSort:
    """Sorts the first `length` items of a row's plane 0. Only the first `wanted` come out right."""

    work: Procedure
    row: Index
    precedes: Precedes
    length: Size  # It may be read from a tensor, if the row stays together.
    wanted: Size

    def run(self) -> None:
        room, length = self.work.shape[-1], self.length
        varies = not sizes.on_host(length)
        self.work.each([room if varies else length], self._place, length if varies else None)
        with self.work.repeat(self._rounds(length)) as number:
            self.work.in_order(
                [sizes.ceil_div(room if varies else length, SPAN)],
                lambda i: position(self._outputs(number, i[0]), SPAN + 1),
                lambda i, step: self._merge(number, i[0], step),
                sizes.ceil_div(length, SPAN) if varies else None,
            )

    @staticmethod
    def result(work: Tensor, row: Index, length: Size, rank: Size) -> Scalar:
        return work[(*row, (MergeSort._rounds(length) + 1) % 2, rank)]

    @staticmethod
    def _block(length: Size) -> int:
        return length if isinstance(length, int) and 0 < length <= LONGEST_BLOCK else BLOCK

    @staticmethod
    def _rounds(length: Size) -> Size:
        return doublings(MergeSort._block(length), length)

    def _item(self, plane: Size, at: Scalar) -> Scalar:
        # A search may look past a run's end, but never at what the round is writing.
        return self.work[(*self.row, plane, position(at, self.work.shape[-1]))]

    def _place(self, i: Index) -> Write:
        block, own = self._block(self.length), self.work[(*self.row, 0, *i)]
        start = i[0] // block * block
        rank = reduce(
            "add",
            [sizes.minimum(block, self.length - start)],
            lambda k: self.precedes(self.row, self.work[(*self.row, 0, start + k[0])], own).cast(
                INT32
            ),
        )
        return (*self.row, 1, start + position(rank, block)), own

    def _runs(self, number: Size, span: Size) -> tuple[Scalar, Scalar, Scalar, Scalar]:
        """Where the two runs of a span's merge start, and how many items of each count."""
        width = power_of_two(number) * BLOCK
        a = scalar(span * SPAN, INT32) & -width & ~width
        left = scalar(self.length, INT32) - a
        most = call("minimum", width, self.wanted)
        in_b = call("minimum", call("maximum", left - width, 0), most)
        return a, a + call("minimum", width, left), call("minimum", left, most), in_b

    def _outputs(self, number: Size, span: Size) -> Scalar:
        a, _, in_a, in_b = self._runs(number, span)
        return call("minimum", in_a + in_b, self.wanted) + a - span * SPAN

    def _merge(self, number: Size, span: Size, step: Size) -> list[Write]:
        (a, b, in_a, in_b), source = self._runs(number, span), (number + 1) % 2
        done, cursor = span * SPAN + step - a, (*self.row, CURSORS, span)

        def b_leads(from_a: Scalar) -> Scalar:
            last_of_b = self._item(source, b + done - from_a - 1)
            return self.precedes(self.row, last_of_b, self._item(source, a + from_a))

        steps = sizes.minimum(number + BLOCK.bit_length(), doublings(1, self.wanted + 1))
        found = bisect(call("maximum", done - in_b, 0), call("minimum", done, in_a), steps, b_leads)
        from_a = choose(step > 0, self.work[cursor].cast(INT32), found)
        first, second = self._item(source, a + from_a), self._item(source, b + done - from_a)
        takes_a = (done - from_a >= in_b) | (
            (from_a < in_a) & self.precedes(self.row, first, second)
        )
        return [
            ((*self.row, number % 2, span * SPAN + step), where(takes_a, first, second)),
            (cursor, from_a + takes_a),
        ]


def sorted_items(rows: Shape, length: Size, order: Order, wanted: Size | None = None) -> Tensor:
    """For each row, its first `wanted` items in order. Equal elements keep theirs."""
    wanted = length if wanted is None else wanted
    work = Procedure((*rows, PLANES, length), order.dtype)
    is_one_block = isinstance(length, int) and length <= LONGEST_BLOCK
    with work.for_rows(rows, together=not is_one_block and suits_one_group(length)) as row:
        work.each([length], lambda i: ((*row, 0, *i), order.item(row, i[0])))
        MergeSort(work, row, order.precedes, length, wanted).run()
    return Computed((*rows, wanted), lambda i: MergeSort.result(work, i[:-1], length, i[-1]))


def argsort(rows: Shape, length: Size, order: Order, wanted: Size | None = None) -> Tensor:
    items = sorted_items(rows, length, order, wanted)
    return Computed(items.shape, lambda i: items[i].cast(INT32))
