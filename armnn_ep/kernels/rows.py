"""The schedule in which a team of work-items shares a row: long reductions and what surrounds them."""

import math
from collections.abc import Callable

from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import Scalar, Substitution, identity, walk
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.kernels import syntax
from armnn_ep.kernels.elements import CPU_CHUNK, vector_width, work_items, work_per_row
from armnn_ep.kernels.jobs import Space, Sweep
from armnn_ep.kernels.signature import Kernel
from armnn_ep.kernels.targets import Target
from armnn_ep.kernels.writer import Writer, moved

SHORT_ROW = 16
BUSY_ITEMS = 512  # per compute unit


def suits(job: Sweep, target: Target) -> bool:
    folds = _row_folds(job.store.value)
    if not folds:
        return False
    space = _by_stride(folds[0])
    if sizes.bounds(space.count)[1] < SHORT_ROW:
        return False
    if _stride(folds[0].args[3], space.loops[-1]) == 1 and sizes.bounds(space.extents[-1])[1] >= 7:
        return True
    idle = sizes.hint(job.rows.count) < target.device.compute_units * BUSY_ITEMS
    return not target.serial and idle and work_per_row(job) >= 2 * SHORT_ROW


def generate(job: Sweep, target: Target) -> Kernel:
    length, count = max(work_per_row(job), SHORT_ROW), job.rows.count
    writer = Writer()
    if target.serial:
        group = 1
        with work_items(writer, count, target, CPU_CHUNK // length) as (row, groups):
            _Team(writer, target, 1, 1).write(job, row, "1")
    else:
        # With rows enough to fill the device, longer loops and shallower trees are faster.
        busy = sizes.hint(count) * 32 >= target.device.compute_units * BUSY_ITEMS
        size = min(target.group, max(8, 1 << (length // (16 if busy else 4)).bit_length() - 1))
        group = max(size, min(target.group, 128 if busy else 64))
        groups = sizes.ceil_div(count, group // size)
        writer.line(f"const int member = get_local_id(0) % {size}, row = item_id / {size};")
        # Teams past the last row repeat it, because every work-item must reach the barriers.
        row = writer.variable(count, f"min(row, {writer.size(count)} - 1)")
        _Team(writer, target, size, group).write(job, row, f"row < {writer.size(count)}")
    return writer.signature.finish("rows", str(writer.top), groups, group)


class _Team:
    def __init__(self, writer: Writer, target: Target, size: int, group: int) -> None:
        self.writer, self.target, self.size, self.group = writer, target, size, group

    def write(self, job: Sweep, row: Size, stores_if: str) -> None:
        store = moved(job.store, job.rows.loops, job.rows.at(row))
        for fold in _row_folds(store.value):
            self.writer.assume((fold,), self._reduce(fold))
        with self.writer.block(f"if ({stores_if})"):
            self._share(
                job.columns,
                lambda indices: self.writer.store(
                    [moved(store, job.columns.loops, i) for i in indices]
                ),
            )

    def _share(self, space: Space, write: Callable[[list[Index]], None]) -> None:
        """Deals the indices out to the members, as vectors and then a tail."""
        width = vector_width(space.count, self.target)
        member = "member" if self.size > 1 else "0"
        with self.writer.repeat(space.count // width, member, self.size) as vector:
            write([space.at(vector * width + lane) for lane in range(width)])
        if not sizes.is_multiple(space.count, width):
            start = f"{self.writer.size(space.count // width * width)} + {member}"
            with self.writer.repeat(space.count, start, self.size) as position:
                write([space.at(position)])

    def _reduce(self, fold: Scalar) -> str:
        writer, function, body, space = self.writer, fold.args[0], fold.args[3], _by_stride(fold)
        width = vector_width(space.count, self.target)
        start = syntax.literal(identity(function, fold.dtype))
        totals = {
            w: writer.declare(syntax.type_name(fold.dtype, w), start) for w in sorted({1, width})
        }

        def combine(a: str, b: str, lanes: int = 1) -> str:
            return syntax.function(function, fold.dtype, [a, b], lanes)

        def add(indices: list[Index]) -> None:
            lanes = tuple(Substitution(space.loops, index)(body) for index in indices)
            writer.accumulate(totals[len(lanes)], function, lanes)

        self._share(space, add)
        result, vector = totals[1], totals[width]
        while width > 1:
            width //= 2
            vector = writer.declare(
                syntax.type_name(fold.dtype, width), combine(f"{vector}.lo", f"{vector}.hi", width)
            )
        if vector != result:
            writer.line(f"{result} = {combine(result, vector)};")
        if self.size > 1:
            shared = writer.fresh("shared")
            mine, other = f"{shared}[get_local_id(0)]", f"{shared}[get_local_id(0) + reach]"
            writer.line(f"local {syntax.type_name(fold.dtype)} {shared}[{self.group}];")
            writer.line(f"{mine} = {result};")
            writer.line("barrier(CLK_LOCAL_MEM_FENCE);")
            with writer.block(f"for (int reach = {self.size // 2}; reach > 0; reach /= 2)"):
                writer.line(f"if (member < reach) {mine} = {combine(mine, other)};")
                writer.line("barrier(CLK_LOCAL_MEM_FENCE);")
            writer.line(f"{result} = {shared}[get_local_id(0) - member];")
        return result


def _row_folds(value: Scalar) -> list[Scalar]:
    """The reductions that every index of a row needs, each after those that it uses."""
    inner_loops = sizes.loops_in(
        *(loop for v in walk(value) if v.op == "fold" for loop in v.args[1])
    )
    found = [value]
    for each in found:
        found += [v for v in each.operands if each.op != "choose" and v not in found]
    folds = [v for v in found if v.op == "fold" and not v.loops & inner_loops]
    return sorted((v for v in folds if all(map(sizes.on_host, v.args[2]))), key=lambda v: v.depth)


def _stride(body: Scalar, loop: Size) -> float:
    offsets = [v.args[1] for v in walk(body) if v.op == "load" and not v.args[0].weight]
    strides = (sizes.stride_of(offset, loop) for offset in offsets)
    return min((abs(sizes.hint(s)) for s in strides if s is not None and s != 0), default=math.inf)


def _by_stride(fold: Scalar) -> Space:
    space = Space(fold.args[1], tuple(map(sizes.sealed, fold.args[2])))
    return space.pick(
        sorted(range(len(space)), key=lambda i: -_stride(fold.args[3], space.loops[i]))
    )
