"""The schedule in which work-items share nothing: element-wise work, views and short reductions."""

from collections.abc import Iterator
from contextlib import contextmanager

from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import FLOAT16, walk
from armnn_ep.ir.sizes import Expr, Index, Size
from armnn_ep.kernels.jobs import Space, Store, Sweep
from armnn_ep.kernels.signature import Kernel
from armnn_ep.kernels.targets import Target
from armnn_ep.kernels.writer import Writer, moved

CPU_CHUNK = 8192  # elements for one work-item; fewer cost more to hand out than to compute


def generate(job: Sweep, target: Target) -> Kernel:
    inner = _contiguous_suffix(job.rows, job.store)
    outer = job.rows[: len(job.rows) - len(inner)]
    width = vector_width(inner.count, target, job.store.buffer.dtype == FLOAT16)
    vectors = sizes.sealed(sizes.ceil_div(inner.count, width))
    # A CPU takes a run of vectors at a time, to work out their common position once.
    chunk = max(1, CPU_CHUNK // (width * work_per_row(job)))
    run = min(chunk, sizes.bounds(vectors)[1]) if target.serial else 1
    runs = sizes.sealed(sizes.ceil_div(vectors, run))
    writer = Writer()

    def write(outer_index: Index, start: Size, lanes: int) -> None:
        with writer.repeat(job.columns.count) as column:
            loops = (outer + inner + job.columns).loops
            indices = [
                outer_index + inner.at(start + i) + job.columns.at(column) for i in range(lanes)
            ]
            writer.store([moved(job.store, loops, index) for index in indices])

    def write_vector(outer_index: Index, vector: Size) -> None:
        if sizes.is_multiple(inner.count, width):
            return write(outer_index, vector * width, width)
        start = writer.size(vector * width)

        def whole() -> None:
            write(
                outer_index,
                writer.variable(sizes.maximum(inner.count - width + 1, 1), start),
                width,
            )

        def tail() -> None:
            with writer.repeat(inner.count, start) as position:
                write(outer_index, position, 1)

        writer.either(writer.size(vector * width + width <= inner.count), whole, tail)

    items_each = chunk // max(1, min(run, sizes.hint(vectors)))
    with work_items(writer, outer.count * runs, target, items_each) as (item, groups):
        *outer_index, number = sizes.unflatten(item, (*outer.extents, runs))
        if run == 1:
            write_vector(tuple(outer_index), number)
        else:
            end = sizes.minimum(number * run + run, vectors)
            with writer.repeat(end, writer.size(number * run), loop=sizes.loop(vectors)) as vector:
                write_vector(tuple(outer_index), vector)
    return writer.signature.finish("elements", str(writer.top), groups, target.group)


@contextmanager
def work_items(
    writer: Writer, count: Size, target: Target, chunk: int
) -> Iterator[tuple[Size, Size]]:
    """Gives a position below `count`, and the groups to launch. On a CPU each takes a chunk."""
    if target.serial:
        chunk = max(chunk, 1)
        first = writer.declare("const int", f"item_id * {chunk}")
        steps = writer.declare("const int", f"min({chunk}, {writer.size(count)} - {first})")
        header, position = f"for (int item = 0; item < {steps}; ++item)", f"{first} + item"
    else:
        chunk, position = target.group, "item_id"
        header = f"if ({position} < (uint){writer.size(count)})"
    with writer.block(header):
        yield writer.variable(count, position), sizes.ceil_div(count, chunk)


def vector_width(count: Size, target: Target, halves: bool = False) -> int:
    """The widest that leaves no tail. A CPU takes a tail rather than narrow vectors."""
    width = max(target.vector, 8 * halves)
    while not sizes.is_multiple(count, width):
        width //= 2
    if target.serial and width < 8:
        return next((w for w in (16, 8, 4) if isinstance(count, Expr) or count >= w), width)
    return width


def work_per_row(job: Sweep) -> int:
    folds = [value.args[2] for value in walk(job.store.value) if value.op == "fold"]
    return max(sizes.hint(job.columns.count), *(sizes.hint(sizes.product(f)) for f in folds), 1)


def _contiguous_suffix(space: Space, store: Store) -> Space:
    """The innermost loops that every offset and condition treats as one long loop."""
    used = [store.offset]
    for value in walk(store.value):
        used += [arg for arg in value.args if isinstance(arg, Expr)]

    def merges(axis: int) -> bool:
        for size in used:
            outer, inner = (
                sizes.stride_of(size, loop) for loop in space.loops[axis - 1 : axis + 1]
            )
            if inner is None or outer != inner * space.extents[axis]:
                return False
        return True

    start = max(len(space) - 1, 0)
    while start > 0 and merges(start):
        start -= 1
    return space[start:]
