"""Long reductions and what surrounds them. A team of work-items shares a row, and combines in a tree."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Domain, ParallelNest
from armnn_ep.ir.plans.schedule import Problem, Schedule
from armnn_ep.ir.rewriting import Substitution
from armnn_ep.ir.scalars import FLOAT16, Load, Reduction, find, identity
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.kernels import selection
from armnn_ep.kernels.elementwise.pointwise import CPU_CHUNK, vector_width, work_items, work_per_row
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.long_sums import RUN
from armnn_ep.kernels.reductions import sub_group_reduction
from armnn_ep.kernels.reductions.reduction_loops import by_stride, outer_reductions, stride
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.writing import syntax
from armnn_ep.kernels.writing.lanes import all_of
from armnn_ep.kernels.writing.masked_loads import writer_for
from armnn_ep.kernels.writing.writer import Writer

SHORT_ROW = 16
RADIX = 8  # how many members' results one of them combines between two barriers
MAX_PITCH = 8  # Eight vectors side by side fill a cache line.
MAX_KEPT = 4  # vectors of a row that a member keeps in registers, from one pass to the next
GROUPS, MEMBERS = (64, 128, 256, 32), (32, 16, 64, 8, 128, 4, 256, 2)  # for the tuner


class _Shape(NamedTuple):
    size: int = 1  # members of a team
    group: int = 1
    # If neighbours in memory belong to different rows:
    rows: int = 1  # how many a team takes, as the lanes of its vectors
    pitch: int = 1  # how many teams are interleaved among the work-items
    in_sub_groups: bool = False  # Then the team is the whole group.

    @property
    def family(self) -> str:
        return sub_group_reduction.FAMILY if self.in_sub_groups else "reduction"

    @property
    def schedule(self) -> Schedule:
        rows = self.group // self.size * self.rows
        return Schedule(self.family, rows, 1, 1, self.rows, 1, sliced_k=self.size)


def suits(nest: ParallelNest, target: Target) -> bool:
    reductions = outer_reductions(nest.store.value)
    if not reductions:
        return False
    if sizes.bounds(by_stride(reductions[0]).count)[1] < SHORT_ROW:
        return False
    if _is_contiguous(reductions[0]):
        # Windows that slide along memory fill a CPU's vectors better side by side.
        slides = bool(nest.rows) and stride(reductions[0], nest.rows.loops[-1]) == 1
        return not (target.is_serial and slides and work_per_row(nest) <= RUN)
    idle = sizes.hint(nest.rows.count) < target.busy_items
    return not target.is_serial and idle and work_per_row(nest) >= 2 * SHORT_ROW


def _is_contiguous(reduction: Reduction) -> bool:
    domain = by_stride(reduction)
    return stride(reduction, domain.loops[-1]) == 1 and sizes.bounds(domain.extents[-1])[1] >= 7


def generate(nest: ParallelNest, target: Target) -> Kernel:
    length, writer = max(work_per_row(nest), SHORT_ROW), writer_for(target)
    if target.is_serial:
        with work_items(writer, nest.rows.count, target, CPU_CHUNK // length) as (row, groups):
            _Team(writer, nest, target, _Shape()).write(row, "1")
        return writer.signature.finish("reduction", str(writer.top), groups, 1)
    chosen = _choose_shape(nest, length, target)
    shape = chosen.form
    size, pitch, teams = shape.size, shape.pitch, nest.rows.count // shape.rows
    groups = sizes.ceil_div(teams, shape.group // size)
    writer.line(f"const int member = get_local_id(0) / {pitch} % {size};")
    writer.line(f"const int team = item_id / {size * pitch} * {pitch} + item_id % {pitch};")
    # Teams past the last row repeat it, because every work-item must reach the barriers.
    team = writer.variable(teams, f"min(team, {writer.size(teams)} - 1)")
    _Team(writer, nest, target, shape).write(team, f"team < {writer.size(teams)}")
    kernel = writer.signature.finish(shape.family, str(writer.top), groups, shape.group)
    return chosen.marked(kernel)


def _choose_shape(nest: ParallelNest, length: int, target: Target) -> selection.Selection[_Shape]:
    across = _across_rows(nest, length, target)
    guess, reductions = (
        across or _along_rows(nest, length, target),
        outer_reductions(nest.store.value),
    )

    def shapes() -> Iterator[_Shape]:
        yield guess
        for group, size in itertools.product(GROUPS, MEMBERS):
            pitch = min(group // size, MAX_PITCH) if across else 1
            if size <= min(group, length) and group <= target.group_size:
                yield _Shape(size, group, guess.rows, pitch)

    family = "reduction_across" if across else guess.family
    counts = sizes.hint(nest.rows.count), length
    problem = Problem.of(family, reductions[0].dtype.name, counts, len(reductions))
    return selection.select(problem, lambda: ((s.schedule, s) for s in shapes()), target)


def _along_rows(nest: ParallelNest, length: int, target: Target) -> _Shape:
    fills_group = length >= target.group_size * target.vector
    can_combine = all(map(sub_group_reduction.applies, outer_reductions(nest.store.value)))
    if target.reduces_in_sub_groups and fills_group and can_combine:
        return _Shape(target.group_size, target.group_size, in_sub_groups=True)
    # With rows enough to fill the device, longer loops and shallower trees are faster.
    busy = sizes.hint(nest.rows.count) * 32 >= target.busy_items
    size = min(target.group_size, max(8, power_of_two(length // (16 if busy else 8))))
    # Otherwise each unit gets one group.
    share = size * sizes.hint(nest.rows.count) // target.device.compute_units
    group = 128 if busy else max(64, power_of_two(2 * share))
    return _Shape(size, max(size, min(target.group_size, group)))


def _across_rows(nest: ParallelNest, length: int, target: Target) -> _Shape | None:
    """A group takes as many neighbouring rows as still leaves work for every compute unit."""
    reductions, device = outer_reductions(nest.store.value), target.device
    if (
        _is_contiguous(reductions[0])
        or not nest.rows
        or stride(reductions[0], nest.rows.loops[-1]) != 1
    ):
        return None
    # A few idle units cost less than half the span would.
    span = power_of_two(sizes.hint(nest.rows.count) * 5 // (4 * device.compute_units))
    room = target.local_memory // (
        target.group_size * sum(max(f.dtype.itemsize, 4) for f in reductions)
    )
    rows = min(span, power_of_two(room), _widest(nest, nest.rows.extents[-1], target))
    if not all(syntax.has_vector_form(f.function, f.dtype, f.dtype) for f in reductions):
        rows = 1
    members = max(target.group_size // min(span // rows, MAX_PITCH), 1)
    size = min(members, power_of_two(length // 4))
    pitch = min(target.group_size // size, MAX_PITCH)
    return _Shape(size, size * pitch, rows, pitch)


def power_of_two(most: int) -> int:
    return 1 << max(most, 1).bit_length() - 1


def _widest(nest: ParallelNest, count: Size, target: Target) -> int:
    halves = any(load.buffer.dtype == FLOAT16 for load in find(Load, nest.store.value))
    return vector_width(count, target, halves)


def _waves(reductions: Sequence[Reduction]) -> list[list[Reduction]]:
    """Those of a wave do not use each other's results, so they can share their barriers."""
    waves: list[list[Reduction]] = []
    for reduction in reductions:
        if not waves or not set(waves[-1]).isdisjoint(find(Reduction, reduction.term)):
            waves.append([])
        waves[-1].append(reduction)
    return waves


def find_together(writer: Writer, nest: ParallelNest, items: int, target: Target) -> None:
    """Has a whole work-group find the reductions of one row, for whatever the writer does next.

    A variable `member` must hold the work-item's number.
    """
    _Team(writer, nest, target, _Shape(items, items)).find([()])


class _Team:
    def __init__(self, writer: Writer, nest: ParallelNest, target: Target, shape: _Shape) -> None:
        self.writer, self.nest, self.target, self.shape = writer, nest, target, shape
        self.member = writer.variable(shape.size, "member") if shape.size > 1 else 0

    def find(self, rows: Sequence[Index]) -> None:
        to_rows = [Substitution(self.nest.rows.loops, row) for row in rows]
        for wave in _waves(outer_reductions(self.nest.store.value)):
            lanes = [tuple(to_row(reduction) for to_row in to_rows) for reduction in wave]
            results = [
                self._reduce(all_of(Reduction, each), by_stride(reduction))
                for each, reduction in zip(lanes, wave, strict=True)
            ]
            for each, result in zip(lanes, self._pool(wave, results), strict=True):
                self.writer.assume(each, result)

    def write(self, number: Size, stores_if: str) -> None:
        nest, count = self.nest, self.shape.rows
        self.find(rows := [nest.rows.at(number * count + lane) for lane in range(count)])
        stores = [nest.store.at(nest.rows.loops, row) for row in rows]
        with self.writer.block(f"if ({stores_if})"):
            self._share(
                nest.columns,
                lambda indices: self.writer.store(
                    [store.at(nest.columns.loops, i) for store in stores for i in indices]
                ),
            )

    def _width(self, domain: Domain) -> int:
        is_across = self.shape.rows > 1 or self.shape.pitch > 1
        return 1 if is_across else _widest(self.nest, domain.count, self.target)

    def _share(self, domain: Domain, write: Callable[[list[Index]], None], carry: str = "") -> None:
        """Deals the indices out to the members, as vectors and then a tail."""
        writer, width, size = self.writer, self._width(domain), self.shape.size
        member, vectors = writer.size(self.member), domain.count // width

        def write_vector(vector: Size) -> None:
            write([domain.at(vector * width + lane) for lane in range(width)])

        kept = min(MAX_KEPT, self.target.item_registers // (4 * width))
        if size > 1 and vectors in [size * n for n in range(1, kept + 1)]:
            # With no loop, later passes find what this one has read.
            for first in range(0, sizes.hint(vectors), size):
                write_vector(first + self.member)
        elif carry:
            loop = sizes.loop(vectors)
            with writer.repeat_in_runs(loop, vectors, RUN, carry, member, size) as vector:
                write_vector(vector)
        else:
            with writer.repeat(vectors, member, size) as vector:
                write_vector(vector)
        if not sizes.is_multiple(domain.count, width):
            start = f"{writer.size(vectors * width)} + {member}"
            with writer.repeat(domain.count, start, size) as position:
                write([domain.at(position)])

    def _reduce(self, reductions: Sequence[Reduction], domain: Domain) -> str:
        """One reduction for each of the team's rows."""
        writer, function, dtype, rows = (
            self.writer,
            reductions[0].function,
            reductions[0].dtype,
            len(reductions),
        )
        width = self._width(domain) * rows
        start = syntax.literal(identity(function, dtype))
        totals = {
            w: writer.declare(syntax.type_name(dtype, w), start) for w in sorted({rows, width})
        }

        def add(indices: list[Index]) -> None:
            lanes = tuple(
                Substitution(domain.loops, i)(f.term) for f in reductions for i in indices
            )
            writer.accumulate(totals[len(lanes)], function, lanes)

        result, vector = totals[rows], totals[width]
        terms = domain.count // (self._width(domain) * self.shape.size)
        with writer.summing(
            vector, syntax.type_name(dtype, width), function, dtype, terms
        ) as carry:
            self._share(domain, add, carry)
        while width > rows:
            width //= 2
            vector = self._combine(reductions[0], [f"{vector}.lo", f"{vector}.hi"], width)
        if vector != result:
            result = self._combine(reductions[0], [result, vector], rows)
        return result

    def _pool(self, wave: Sequence[Reduction], own: Sequence[str]) -> Sequence[str]:
        """Gives every member the results of all."""
        writer, (left, group, rows, pitch, in_sub_groups) = self.writer, self.shape
        if left == 1:
            return own
        if in_sub_groups:
            return sub_group_reduction.pool(writer, wave, own, group)
        arrays = {writer.fresh("shared"): reduction for reduction in wave}
        for (shared, reduction), value in zip(arrays.items(), own, strict=True):
            writer.signature.reserve(syntax.type_name(reduction.dtype, rows), shared, group)
            writer.line(f"{shared}[get_local_id(0)] = {value};")
        writer.line("barrier(CLK_LOCAL_MEM_FENCE);")

        def combined(shared: str, offsets: Iterable[object]) -> str:
            parts = [f"{shared}[get_local_id(0) + {offset}]" for offset in offsets]
            return self._combine(arrays[shared], parts, rows)

        while left > RADIX:
            left //= RADIX
            with writer.block(f"if (member < {left})"):
                for shared in arrays:
                    total = combined(shared, (n * left * pitch for n in range(RADIX)))
                    writer.line(f"{shared}[get_local_id(0) + 0] = {total};")
            writer.line("barrier(CLK_LOCAL_MEM_FENCE);")
        others = [f"({n} - member) * {pitch}" for n in range(left)]
        return [combined(shared, others) for shared in arrays]

    def _combine(self, reduction: Reduction, parts: Sequence[str], width: int) -> str:
        if len(parts) == 1:
            return parts[0]
        halves = [self._combine(reduction, parts[first::2], width) for first in (0, 1)]
        return self.writer.declare(
            f"const {syntax.type_name(reduction.dtype, width)}",
            syntax.function(reduction.function, reduction.dtype, halves, width),
        )
