"""GEMM in small register tiles with vector loads along K, for GPUs with few registers.

A work-group is a square of tiles, so that neighbours share the cache lines of both A and B.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Domain, GemmNest
from armnn_ep.ir.guards import may_rely_on
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.ir.rewriting import Substitution
from armnn_ep.ir.scalars import Load, Scalar, find
from armnn_ep.ir.sizes import Index, Shape, Size
from armnn_ep.kernels.gemm import split_k
from armnn_ep.kernels.gemm.arithmetic import WIDTH, Arithmetic
from armnn_ep.kernels.gemm.epilogue import write_epilogue
from armnn_ep.kernels.gemm.family import GemmFamily, GemmLaunch, GemmShape, ranked_microseconds
from armnn_ep.kernels.gemm.operands.cursors import OPAQUE_ZERO, Cursor, cursor_for
from armnn_ep.kernels.gemm.operands.operand import operands
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.long_sums import is_long
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.templates import render
from armnn_ep.kernels.writing import syntax
from armnn_ep.kernels.writing.lanes import Lanes
from armnn_ep.kernels.writing.writer import Writer

Tiles: TypeAlias = Sequence[tuple[int, int, int]]  # rows, columns, and terms in a step
LONGEST_STEP, PART_TERMS = 16, 16  # terms
LARGE_TILES = (
    (8, 4),
    (4, 8),
    (8, 8),
)  # They fill a phone's registers, but load less for each product.
GROUPS = (8, 4), (4, 8), (32, 2), (16, 4), (4, 16), (2, 32), (32, 4), (16, 8), (8, 16)  # of tiles


class VectorTiles(GemmFamily):
    stem = "vector_tiles"

    def __init__(
        self,
        arithmetic: Arithmetic,
        tiles: Tiles,
        hides_strides: bool = False,
    ) -> None:
        """The best of the `tiles` is first.

        `hides_strides` is for a compiler that would fold the strides into constant offsets, and then
        take several instructions to add each.
        """
        self.name, self.operand_type = self.stem + arithmetic.suffix, arithmetic.operand_type
        self.int8_operands = arithmetic.int8_operands
        self.is_optional = arithmetic.operand_type != "exact"
        self.arithmetic, self.hides_strides = arithmetic, hides_strides
        self.tiles = [Schedule(self.name, m, n, k, m, n) for m, n, k in tiles]

    def applies(self, nest: GemmNest, target: Target) -> bool:
        return self.arithmetic.applies(nest, target)

    def schedules(self, nest: GemmNest, shape: GemmShape, target: Target) -> Iterable[Schedule]:
        """Each is for one work-item, which leaves the work-group's shape to `_across`."""
        return self._with_splits(self.tiles, nest)

    def unranked_schedules(
        self, nest: GemmNest, shape: GemmShape, target: Target
    ) -> Iterator[Schedule]:
        k = self.arithmetic.a_width
        large = [Schedule(self.name, m, n, k, m, n) for m, n in LARGE_TILES]
        large = [tile for tile in large if tile not in self.tiles]
        yield from self._with_splits(large, nest)
        for tile in self._with_splits(self.tiles + large, nest):
            for down, across in GROUPS:
                if down * across <= target.device.max_work_group:
                    yield tile._replace(rows=tile.rows * down, columns=tile.columns * across)

    def _with_splits(self, tiles: Sequence[Schedule], nest: GemmNest) -> list[Schedule]:
        is_packed = all(load.buffer.weight for load in find(Load, nest.b))
        is_whole = is_packed or sizes.is_multiple(nest.columns.count, 2 * WIDTH)
        tiles = [tile for tile in tiles if is_whole or tile.columns == WIDTH]  # to move back
        splits = split_k.even_splits(nest, LONGEST_STEP)
        return [tile._replace(split_k=ways) for ways in splits for tile in tiles]

    def cost(self, schedule: Schedule, shape: GemmShape, target: Target) -> float:
        best, ways = self.tiles[0], schedule.split_k
        items = shape.batch * -(-shape.rows // best.rows) * -(-shape.columns // best.columns)
        # A split takes registers that are short, so only a nearly idle device starts with one.
        idling = max(1, target.busy_items / 8 / (items * ways))
        rank = self.tiles.index(schedule._replace(split_k=1))
        time = ranked_microseconds(rank, shape, target) * idling
        # Adding up the parts costs about as much as so many more terms in each.
        adding = time / idling * PART_TERMS * ways / shape.k + target.launch_microseconds(0)
        return time + (adding if ways > 1 else 0)

    def vectors_of_b(self, writer: Writer, cursor: Cursor, width: int) -> Iterator[str] | None:
        """One after another, if the family has a better way to read them than a pointer."""
        return None

    def emit(self, nest: GemmNest, tile: Schedule, launch: GemmLaunch, target: Target) -> Kernel:
        return _Tile(self, split_k.parts_as_batch(nest, launch.split), tile, target).kernel()


class _Loop(NamedTuple):
    """Over some of a tap's terms."""

    steps: str
    before: str
    body: str


class _Tile:
    def __init__(self, family: VectorTiles, nest: GemmNest, tile: Schedule, target: Target) -> None:
        self.family, self.arithmetic, self.nest = family, family.arithmetic, nest
        self.writer, self.columns = Writer(), tile.subtile_columns
        self.group_size = tile.items if tile.items > 1 else target.group_size
        self.rows = min(tile.subtile_rows, sizes.bounds(nest.rows.count)[1])
        self.a, self.b = operands(
            self.arithmetic.as_read(nest), self.columns, self.arithmetic.k_together
        )
        self._is_computed = len(find(Load, self.b.value)) > 1  # as from scales and zero points
        if self._is_computed and target.item_registers <= 64:
            self.rows = min(self.rows, 3)  # They take one row's registers.
        self._is_ragged = not (self.b.padded or sizes.is_multiple(nest.columns.count, WIDTH))
        self._stopped: dict[tuple[int, Cursor], str] = {}  # by row, where the last loop left them
        self.groups = self._place(tile.columns // self.columns if tile.items > 1 else None)
        self.taps, self.terms, self.k = self._divide_k(tile.k)

    def _place(self, across: int | None) -> Size:
        """Finds the work-item's tile, and gives the number of work-groups."""
        nest, writer = self.nest, self.writer
        tiles = sizes.opaque(sizes.ceil_div(nest.rows.count, self.rows))
        panels = sizes.opaque(sizes.ceil_div(nest.columns.count, self.columns))
        all_tiles = nest.batch.count * tiles
        # One CPU driver's compiler crashes if all work-items but one return.
        if all_tiles * panels == 1:
            self.group_size = across = 1
        across = across or _across(sizes.hint(all_tiles), sizes.hint(panels), self.group_size)
        down = self.group_size // across
        grid = [sizes.opaque(sizes.ceil_div(*n)) for n in ((all_tiles, down), (panels, across))]
        groups = sizes.product(grid)
        y, x = sizes.unflatten(writer.variable(groups, "group_id"), grid)
        item = writer.variable(self.group_size, "get_local_id(0)")
        tile, panel = y * down + item // across, x * across + item % across
        writer.line(f"if (!{writer.size((tile < all_tiles) * (panel < panels))}) return;")
        tile = writer.variable(all_tiles, writer.size(tile))
        self.batch, tile = sizes.unflatten(tile, (nest.batch.count, tiles))
        self.first_row = tile * self.rows
        self.panel = writer.variable(panels, writer.size(panel))
        return groups

    def _divide_k(self, most: int) -> tuple[Domain, Domain, int]:
        """Into taps, such as a convolution's, and the longest run along which A is contiguous."""
        k = self.nest.k
        for first in range(len(k)):
            taps, terms = k[:first], k[first:]
            step = sizes.loop(terms.count)
            element = self.a.clamped(self.batch, self.first_row, taps.loops + terms.at(step))
            if (cursor := cursor_for([(element,)], step)) and cursor.stride == 1:
                break
        else:
            taps, terms = k[:-1], k[-1:]
            most = min(most, self.arithmetic.a_width)  # Its gathers take registers enough.
        if self._is_ragged or self._is_computed:  # and so do unaligned loads, and scales
            most = min(most, self.arithmetic.a_width)
        while most > WIDTH and not sizes.is_multiple(terms.count, most):
            most //= 2
        return taps, terms, most

    def kernel(self) -> Kernel:
        writer, nest, arithmetic = self.writer, self.nest, self.arithmetic
        writer.signature.include(*arithmetic.preludes)
        steps, rest = sizes.divide(self.terms.count, self.k)
        shift = self._shift()
        with writer.scope() as per_tap:
            tap = self.taps.at(writer.bind(sizes.loop(self.taps.count), "tap"))
            rows = self._rows_of_a()
            main = self._loop(rows, tap, shift, steps, 0, self.k) if steps != 0 else None
            tail = self._loop(rows, tap, shift, rest, steps * self.k, 1) if rest != 0 else None
        is_carried = is_long(nest.k.count, nest.total.dtype, arithmetic.run)
        vector, vectors = syntax.type_name(nest.total.dtype, WIDTH), self.columns // WIDTH
        if is_carried:
            writer.signature.reserve(vector, "all_totals", self.rows * vectors * self.group_size)
        body = render(
            "kernels/gemm/vector_tiles",
            rows=self.rows,
            vectors=vectors,
            k=self.k,
            items=self.group_size,
            opaque_zero=OPAQUE_ZERO,
            vector=vector,
            sum_type=arithmetic.sum_type(nest),
            run=arithmetic.run // self.k if is_carried else None,
            taps=writer.size(self.taps.count),
            first_row=writer.size(self.first_row),
            first_column=writer.size(self.panel * self.columns),
            is_shifted=shift != 0,
            columns=writer.size(nest.columns.count),
            test=arithmetic.test_of_total(writer),
            epilogue=write_epilogue(writer, nest, self.batch, WIDTH),
            loops=[loop for loop in (main, tail) if loop],
            per_tap=str(per_tap),
            setup=str(writer.top),
        )
        return writer.signature.finish(
            f"gemm_{self.family.name}", body, self.groups, self.group_size
        )

    def _shift(self) -> Size:
        """How far a last vector of B that would pass the edge moves back, to be loaded whole."""
        columns = self.nest.columns.count
        if not self._is_ragged or self.columns != WIDTH or not may_rely_on(columns >= WIDTH):
            return 0
        self.writer.signature.rely_on(columns >= WIDTH)
        shift = sizes.maximum(self.panel * WIDTH + WIDTH - columns, 0)
        return self.writer.variable(WIDTH, self.writer.size(shift))

    def _rows_of_a(self) -> list[Callable[[Index], Scalar]]:
        """Each gives its element for an index of K."""
        nest, writer = self.nest, self.writer
        if not (self.taps and nest.rows):
            rows = (self.first_row + row for row in range(self.rows))
            return [functools.partial(self.a.clamped, self.batch, row) for row in rows]
        # There is no room to keep each row's position, so each tap counts on from the first row's.
        *outer, inner = nest.rows.at(self.first_row)
        anew = f"{writer.size(inner)} + (tap & {OPAQUE_ZERO})"
        indices = [(*outer, writer.variable(nest.rows.extents[-1], anew))]
        while len(indices) < self.rows:
            indices.append(_next_index(writer, indices[-1], nest.rows.extents))
        loops, batch = (nest.batch + nest.rows + nest.k).loops, nest.batch.at(self.batch)

        def element(row: Index, k: Index) -> Scalar:
            return Substitution(loops, batch + row + k)(self.a.value)

        return [functools.partial(element, row) for row in indices]

    def _line_of_b(self, shift: Size, k: Index) -> Lanes:
        if shift == 0:
            return self.b.vector(self.batch, self.panel, k, self.columns)
        return tuple(self.b.at(self.batch, self.panel * WIDTH - shift + n, k) for n in range(WIDTH))

    def _loop(
        self,
        rows: Sequence[Callable[[Index], Scalar]],
        tap: Index,
        shift: Size,
        steps: Size,
        start: Size,
        k: int,
    ) -> _Loop:
        """Each step takes `k` terms, a vector of A at a time."""
        writer, step, width = self.writer, sizes.loop(steps), min(k, self.arithmetic.a_width)
        terms = [tap + self.terms.at(start + step * k + n) for n in range(k)]
        parts = [terms[first : first + width] for first in range(0, k, width)]
        places = list(self.arithmetic.order_of_b(width, self.columns))
        lines = [[self._line_of_b(shift, term) for term in part] for part in parts]
        loads = [tuple(part[term][n] for term, n in load) for part in lines for load in places]
        vectors = self.columns // WIDTH
        with writer.scope(conditional=True) as before:
            a_readers = [
                self._reader("a", [tuple(map(row, p)) for p in parts], step, steps, number)
                for number, row in enumerate(rows)
            ]
            b_reader = self._reader("b", loads, step, steps, len(rows))
            with writer.scope(conditional=True) as body:
                writer.bind(step, "step")
                for _ in parts:
                    a = [next(reader) for reader in a_readers]
                    self.arithmetic.note(writer, a[0], width)
                    for load, b in zip(places, b_reader, strict=False):
                        for row, values in enumerate(a):
                            sums = [f"sum{row * vectors + n}" for n in range(vectors)]
                            writer.line(self.arithmetic.multiply_add(sums, values, width, b, load))
        return _Loop(writer.size(steps), str(before), str(body))

    def _reader(
        self, side: str, vectors: Sequence[Lanes], step: Size, steps: Size, number: int
    ) -> Iterator[str]:
        """Declares a cursor now, if one can be used. Each vector is read when it is asked for."""
        writer, terms, cursor = self.writer, self.terms.count, cursor_for(vectors, step)
        operand = functools.partial(self.arithmetic.operand, writer, self.nest, side)
        if not cursor or (
            cursor.padding is not None and (side == "b" or not isinstance(terms, int))
        ):
            return (operand(writer.value(lanes), len(lanes)) for lanes in vectors)
        if side == "b" and (own := self.family.vectors_of_b(writer, cursor, len(vectors[0]))):
            return (operand(next(own), len(lanes)) for lanes in vectors)
        # The tail goes on with the main loop's pointers, or its own would wait in registers.
        pointer = self._stopped.get((number, cursor._replace(stride=0)))
        pointer, dtype = pointer or cursor.declare(writer, sizes.hint(terms)), cursor.buffer.dtype
        end = cursor.start + steps * len(vectors) * cursor.stride
        self._stopped[number, cursor._replace(start=end, stride=0)] = pointer
        advance = cursor.advance(writer, pointer, self.family.hides_strides)

        def read(width: int) -> str:
            name = operand(
                self.arithmetic.load(pointer, dtype, width, cursor.is_aligned(width)), width
            )
            writer.line(advance)
            return name

        return (read(len(lanes)) for lanes in vectors)


def _next_index(writer: Writer, index: Index, shape: Shape) -> Index:
    """In row-major order, without a division. Past the end it is some index that exists."""
    following: list[Size] = []
    carry: Size = 1
    for position, extent in zip(index[::-1], shape[::-1], strict=True):
        moved, carry = position + carry, position + carry >= extent
        following.append(
            writer.variable(extent, f"{writer.size(carry)} ? 0 : {writer.size(moved)}")
        )
    return tuple(following[::-1])


def _across(tiles: int, panels: int, group_size: int) -> int:
    """How many panels a work-group takes: as near a square as leaves few work-items idle."""

    def cost(across: int) -> float:
        down = group_size // across
        groups = -(-tiles // down) * -(-panels // across)
        return groups * (1 + (down + across) / group_size / 2)

    return min((1 << n for n in range(group_size.bit_length())), key=cost)
