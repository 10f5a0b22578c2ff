"""The schedule in which a team of work-items shares a row: long reductions and what surrounds them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import FLOAT16, Scalar, Substitution, identity, walk
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.kernels import syntax
from armnn_ep.kernels.elements import CPU_CHUNK, vector_width, work_items, work_per_row
from armnn_ep.kernels.folds import by_stride, outer_folds, stride
from armnn_ep.kernels.jobs import Space, Sweep
from armnn_ep.kernels.long_sums import RUN
from armnn_ep.kernels.signature import Kernel
from armnn_ep.kernels.targets import Target
from armnn_ep.kernels.writer import Lanes, Writer, moved

SHORT_ROW = 16
RADIX = 8  # how many members' results one of them combines between two barriers
MOST_PITCH = 8  # Eight vectors side by side fill a cache line.
MOST_KEPT = 4  # vectors of a row that a member keeps in registers, from one pass to the next


class _Shape(NamedTuple):
    size: int = 1  # members of a team
    group: int = 1
    # If neighbours in memory belong to different rows:
    rows: int = 1  # how many a team takes, as the lanes of its vectors
    pitch: int = 1  # how many teams take turns among the work-items


def suits(job: Sweep, target: Target) -> bool:
    folds = outer_folds(job.store.value)
    if not folds:
        return False
    if sizes.bounds(by_stride(folds[0]).count)[1] < SHORT_ROW:
        return False
    if _is_contiguous(folds[0]):
        return True
    idle = sizes.hint(job.rows.count) < target.busy_items
    return not target.serial and idle and work_per_row(job) >= 2 * SHORT_ROW


def _is_contiguous(fold: Scalar) -> bool:
    space = by_stride(fold)
    return stride(fold, space.loops[-1]) == 1 and sizes.bounds(space.extents[-1])[1] >= 7


def generate(job: Sweep, target: Target) -> Kernel:
    length, writer = max(work_per_row(job), SHORT_ROW), Writer()
    if target.serial:
        shape = _Shape()
        with work_items(writer, job.rows.count, target, CPU_CHUNK // length) as (row, groups):
            _Team(writer, job, target, shape).write(row, "1")
    else:
        shape = _across_rows(job, length, target) or _along_rows(job, length, target)
        size, pitch, teams = shape.size, shape.pitch, job.rows.count // shape.rows
        groups = sizes.ceil_div(teams, shape.group // size)
        writer.line(f"const int member = get_local_id(0) / {pitch} % {size};")
        writer.line(f"const int team = item_id / {size * pitch} * {pitch} + item_id % {pitch};")
        # Teams past the last row repeat it, because every work-item must reach the barriers.
        team = writer.variable(teams, f"min(team, {writer.size(teams)} - 1)")
        _Team(writer, job, target, shape).write(team, f"team < {writer.size(teams)}")
    return writer.signature.finish("rows", str(writer.top), groups, shape.group)


def _along_rows(job: Sweep, length: int, target: Target) -> _Shape:
    # With rows enough to fill the device, longer loops and shallower trees are faster.
    busy = sizes.hint(job.rows.count) * 32 >= target.busy_items
    size = min(target.group, max(8, _power_of_two(length // (16 if busy else 8))))
    # Otherwise each unit gets one group.
    share = size * sizes.hint(job.rows.count) // target.device.compute_units
    group = 128 if busy else max(64, _power_of_two(2 * share))
    return _Shape(size, max(size, min(target.group, group)))


def _across_rows(job: Sweep, length: int, target: Target) -> _Shape | None:
    """A group takes as many neighbouring rows as still leaves work for every compute unit."""
    folds, device = outer_folds(job.store.value), target.device
    if _is_contiguous(folds[0]) or not job.rows or stride(folds[0], job.rows.loops[-1]) != 1:
        return None
    # A few idle units cost less than half the span would.
    span = _power_of_two(sizes.hint(job.rows.count) * 5 // (4 * device.compute_units))
    room = device.local_memory // (target.group * sum(max(f.dtype.itemsize, 4) for f in folds))
    rows = min(span, _power_of_two(room), _widest(job, job.rows.extents[-1], target))
    if not all(syntax.has_vector_form(f.args[0], f.dtype, f.dtype) for f in folds):
        rows = 1
    members = max(target.group // min(span // rows, MOST_PITCH), 1)
    size = min(members, _power_of_two(length // 4))
    pitch = min(target.group // size, MOST_PITCH)
    return _Shape(size, size * pitch, rows, pitch)


def _power_of_two(most: int) -> int:
    return 1 << max(most, 1).bit_length() - 1


def _widest(job: Sweep, count: Size, target: Target) -> int:
    halves = any(v.op == "load" and v.args[0].dtype == FLOAT16 for v in walk(job.store.value))
    return vector_width(count, target, halves)


class _Team:
    def __init__(self, writer: Writer, job: Sweep, target: Target, shape: _Shape) -> None:
        self.writer, self.job, self.target, self.shape = writer, job, target, shape
        self.member = writer.variable(shape.size, "member") if shape.size > 1 else 0

    def write(self, number: Size, stores_if: str) -> None:
        job, count = self.job, self.shape.rows
        rows = [job.rows.at(number * count + lane) for lane in range(count)]
        to_rows = [Substitution(job.rows.loops, row) for row in rows]
        for fold in outer_folds(job.store.value):
            lanes = tuple(to_row(fold) for to_row in to_rows)
            self.writer.assume(lanes, self._reduce(lanes, by_stride(fold)))
        stores = [moved(job.store, job.rows.loops, row) for row in rows]
        with self.writer.block(f"if ({stores_if})"):
            self._share(
                job.columns,
                lambda indices: self.writer.store(
                    [moved(store, job.columns.loops, i) for store in stores for i in indices]
                ),
            )

    def _width(self, space: Space) -> int:
        is_across = self.shape.rows > 1 or self.shape.pitch > 1
        return 1 if is_across else _widest(self.job, space.count, self.target)

    def _share(self, space: Space, write: Callable[[list[Index]], None], carry: str = "") -> None:
        """Deals the indices out to the members, as vectors and then a tail."""
        writer, width, size = self.writer, self._width(space), self.shape.size
        member, vectors = writer.size(self.member), space.count // width

        def write_vector(vector: Size) -> None:
            write([space.at(vector * width + lane) for lane in range(width)])

        if size > 1 and vectors in [size * n for n in range(1, MOST_KEPT + 1)]:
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
        if not sizes.is_multiple(space.count, width):
            start = f"{writer.size(vectors * width)} + {member}"
            with writer.repeat(space.count, start, size) as position:
                write([space.at(position)])

    def _reduce(self, folds: Lanes, space: Space) -> str:
        """One fold for each of the team's rows."""
        writer, function, dtype, rows = self.writer, folds[0].args[0], folds[0].dtype, len(folds)
        width = self._width(space) * rows
        start = syntax.literal(identity(function, dtype))
        totals = {
            w: writer.declare(syntax.type_name(dtype, w), start) for w in sorted({rows, width})
        }

        def add(indices: list[Index]) -> None:
            lanes = tuple(Substitution(space.loops, i)(f.args[3]) for f in folds for i in indices)
            writer.accumulate(totals[len(lanes)], function, lanes)

        result, vector = totals[rows], totals[width]
        terms = space.count // (self._width(space) * self.shape.size)
        with writer.summing(
            vector, syntax.type_name(dtype, width), function, dtype, terms
        ) as carry:
            self._share(space, add, carry)
        while width > rows:
            width //= 2
            vector = self._combine(folds[0], [f"{vector}.lo", f"{vector}.hi"], width)
        if vector != result:
            result = self._combine(folds[0], [result, vector], rows)
        return self._pool(folds, result) if self.shape.size > 1 else result

    def _pool(self, folds: Lanes, own: str) -> str:
        """Gives every member the result of all."""
        writer, (left, group, rows, pitch) = self.writer, self.shape
        shared = writer.fresh("shared")
        writer.signature.reserve(syntax.type_name(folds[0].dtype, rows), shared, group)
        writer.line(f"{shared}[get_local_id(0)] = {own};")
        writer.line("barrier(CLK_LOCAL_MEM_FENCE);")
        while left > RADIX:
            left //= RADIX
            with writer.block(f"if (member < {left})"):
                parts = [f"{shared}[get_local_id(0) + {n * left * pitch}]" for n in range(RADIX)]
                writer.line(f"{parts[0]} = {self._combine(folds[0], parts, rows)};")
            writer.line("barrier(CLK_LOCAL_MEM_FENCE);")
        parts = [f"{shared}[get_local_id(0) + ({n} - member) * {pitch}]" for n in range(left)]
        return self._combine(folds[0], parts, rows)

    def _combine(self, fold: Scalar, parts: Sequence[str], width: int) -> str:
        if len(parts) == 1:
            return parts[0]
        halves = [self._combine(fold, parts[first::2], width) for first in (0, 1)]
        return self.writer.declare(
            f"const {syntax.type_name(fold.dtype, width)}",
            syntax.function(fold.args[0], fold.dtype, halves, width),
        )
