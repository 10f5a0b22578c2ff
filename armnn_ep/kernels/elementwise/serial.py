"""The families for writes that depend on each other or collide.

An index takes its steps in order. It has one work-item, or a work-group if it has inner nests.
"""

from collections.abc import Sequence
from dataclasses import replace

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Domain, SerialNest
from armnn_ep.ir.rewriting import Substitution
from armnn_ep.ir.scalars import INT32, Load, constant, find
from armnn_ep.ir.sizes import Index
from armnn_ep.kernels.elementwise.pointwise import CPU_CHUNK, work_items
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.writing import syntax
from armnn_ep.kernels.writing.writer import Writer

MIN_GROUP = 32  # work-items; GPUs run about so many in step anyway


def generate(nest: SerialNest, target: Target) -> Kernel:
    if target.is_serial and _runs_along_memory(nest):
        nest = _interchanged(nest)
    if nest.inner:
        return _Group(nest, target).kernel()
    # Long steps of few indices are spread over all compute units, each of which has its own cache.
    share = max(MIN_GROUP, sizes.hint(nest.domain.count) // target.device.compute_units)
    if _most_steps(nest) > 1 and share < target.group_size:
        target = replace(target, device=replace(target.device, max_work_group=share))
    writer = Writer()
    chunk = CPU_CHUNK // 16 if nest.keeps_largest else CPU_CHUNK // _most_steps(nest)
    with work_items(writer, nest.domain.count, target, chunk) as (item, groups):
        _take_steps(writer, nest, nest.domain.loops, nest.domain.at(item))
    return writer.signature.finish("serial", str(writer.top), groups, target.group_size)


def _runs_along_memory(nest: SerialNest) -> bool:
    """Whether neighbouring indices take the same steps, on neighbouring elements."""
    if nest.inner or not nest.domain or nest.step == 0:
        return False
    last = nest.domain.loops[-1]
    is_even = not sizes.loops_in(last) & nest.count.loops
    return is_even and sizes.typical_stride(nest.store.offset, last) == 1


def _interchanged(nest: SerialNest) -> SerialNest:
    """With its last axis inside the loop over steps."""
    once = constant(1, INT32)
    columns = replace(nest, domain=nest.domain[-1:], step=0, count=once)
    steps = replace(nest, domain=Domain(), stores=(), inner=(columns,))
    return replace(steps, domain=nest.domain[:-1], step=0, count=once, inner=(steps,))


def _most_steps(nest: SerialNest) -> int:
    loops = sizes.loops_in(nest.step)
    return max([1, *(sizes.hint(loop.extent) for loop in loops)])


def _take_steps(writer: Writer, nest: SerialNest, loops: Index, index: Index) -> None:
    count = writer.value((Substitution(loops, index)(nest.count),))
    # A conditional block, which nothing is hoisted out of: what a step reads may have changed.
    with writer.block(f"for (int step = 0; step < {count}; ++step)"):
        writer.bind(nest.step, "step")
        stores = [store.at(loops, index) for store in nest.stores]
        # Everything is read before anything is written.
        parts = [(writer.size(store.offset), writer.value((store.value,))) for store in stores]
        buffer = nest.store.buffer
        pointer = writer.signature.name(buffer, writes=True)
        for offset, value in parts:
            if nest.keeps_largest:
                writer.line(f"atomic_max({pointer} + {offset}, {value});")
            else:
                writer.line(syntax.store(pointer, offset, value, buffer.dtype, 1, True))


class _Group:
    """Its members share out the indices of each inner nest, and then meet at a barrier."""

    def __init__(self, nest: SerialNest, target: Target) -> None:
        self._nest, self._target, self._writer = nest, target, Writer()
        most = max(sizes.bounds(each.domain.count)[1] for each in nest.innermost)
        self._size = min(target.group_size, max(MIN_GROUP, 1 << (most - 1).bit_length()))

    def kernel(self) -> Kernel:
        writer, rows = self._writer, self._nest.domain
        writer.signature.share(self._nest.store.buffer)
        row = rows.at(writer.variable(rows.count, "group_id"))
        self._run(self._nest.inner, rows.loops, row)
        return writer.signature.finish("cooperative", str(writer.top), rows.count, self._size)

    def _run(self, nests: Sequence[SerialNest], loops: Index, row: Index) -> None:
        for nest in nests:
            if nest.inner:
                self._repeat(nest, loops, row)
            else:
                with self._writer.block(""):
                    self._share(nest, loops, row)
                self._barrier()

    def _repeat(self, nest: SerialNest, loops: Index, row: Index) -> None:
        writer, count = self._writer, Substitution(loops, row)(nest.count)
        rounds, number = writer.declare("int", "0", "rounds"), writer.fresh("i")
        changes = any(load.buffer == nest.store.buffer for load in find(Load, count))

        def read_count() -> None:
            with writer.block(""):
                writer.line(f"{rounds} = {writer.value((count,))};")
            if changes:
                self._barrier()

        read_count()
        with writer.block(f"for (int {number} = 0; {number} < {rounds}; ++{number})"):
            writer.bind(nest.step, number)
            self._run(nest.inner, loops, row)
            if changes:
                read_count()

    def _share(self, nest: SerialNest, loops: Index, row: Index) -> None:
        writer, domain = self._writer, nest.domain
        loops, width, name = loops + domain.loops, self._width(nest), writer.fresh("i")
        end = writer.size(domain.count // width)
        if nest.live is not None:
            end = writer.value((Substitution(loops[: len(row)], row)(nest.live),))
        header = f"for (int {name} = get_local_id(0); {name} < {end}; {name} += {self._size})"
        with writer.block(header):
            first = writer.bind(sizes.loop(domain.count // width), name) * width
            if width == 1:
                return _take_steps(writer, nest, loops, row + domain.at(first))
            indices = (row + domain.at(first + lane) for lane in range(width))
            writer.store([nest.store.at(loops, index) for index in indices])

    def _width(self, nest: SerialNest) -> int:
        """A CPU's one member takes vectors."""
        is_plain = nest.count.literal == 1 and len(nest.stores) == 1 and nest.live is None
        if not (self._target.is_serial and is_plain and nest.domain):
            return 1
        return next(w for w in (16, 8, 4, 1) if sizes.is_multiple(nest.domain.extents[-1], w))

    def _barrier(self) -> None:
        if self._size > 1:
            self._writer.line("barrier(CLK_GLOBAL_MEM_FENCE);")
