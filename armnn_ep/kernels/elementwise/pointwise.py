"""The family in which work-items share nothing: element-wise work, views and short reductions."""

from collections.abc import Iterator
from contextlib import contextmanager

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Domain, ParallelNest, Store
from armnn_ep.ir.scalars import FLOAT16, Reduction, find, walk
from armnn_ep.ir.sizes import Expr, Index, Size
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.writing.masked_loads import writer_for
from armnn_ep.kernels.writing.writer import Writer

CPU_CHUNK = 8192  # elements for one work-item; fewer cost more to hand out than to compute


def generate(nest: ParallelNest, target: Target) -> Kernel:
    inner = _contiguous_suffix(nest.rows, nest.store)
    if target.is_serial and inner.count in (2, 4):  # as of coordinates: too few to fill a vector
        inner = nest.rows[-len(inner) - 1 :]
    outer = nest.rows[: len(nest.rows) - len(inner)]
    width = vector_width(inner.count, target, nest.store.buffer.dtype == FLOAT16)
    vectors = sizes.opaque(sizes.ceil_div(inner.count, width))
    # A CPU takes a run of vectors at a time, to work out their common position once.
    chunk = max(1, CPU_CHUNK // (width * work_per_row(nest)))
    run = min(chunk, sizes.bounds(vectors)[1]) if target.is_serial else 1
    runs = sizes.opaque(sizes.ceil_div(vectors, run))
    writer = writer_for(target)

    def write(outer_index: Index, start: Size, lanes: int) -> None:
        with writer.repeat(nest.columns.count) as column:
            loops = (outer + inner + nest.columns).loops
            indices = [
                outer_index + inner.at(start + i) + nest.columns.at(column) for i in range(lanes)
            ]
            writer.store([nest.store.at(loops, index) for index in indices])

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

    # By powers of two, so that nearby sizes share a kernel.
    items_each = chunk // max(1, min(run, 1 << (sizes.hint(vectors) - 1).bit_length()))
    with work_items(writer, outer.count * runs, target, items_each) as (item, groups):
        *outer_index, number = sizes.unflatten(item, (*outer.extents, runs))
        if run == 1:
            write_vector(tuple(outer_index), number)
        else:
            end = sizes.minimum(number * run + run, vectors)
            # Unrolled around the unrolled loops of a window, it would take long to build.
            start, loop = writer.size(number * run), sizes.loop(vectors)
            with writer.repeat(end, start, loop=loop, unrolls=work_per_row(nest) == 1) as vector:
                write_vector(tuple(outer_index), vector)
    return writer.signature.finish("pointwise", str(writer.top), groups, target.group_size)


@contextmanager
def work_items(
    writer: Writer, count: Size, target: Target, chunk: int
) -> Iterator[tuple[Size, Size]]:
    """Gives a position below `count`, and the groups to launch. On a CPU each takes a chunk."""
    if target.is_serial:
        chunk = max(chunk, 1)
        first = writer.declare("const int", f"item_id * {chunk}")
        steps = writer.declare("const int", f"min({chunk}, {writer.size(count)} - {first})")
        header, position = f"for (int item = 0; item < {steps}; ++item)", f"{first} + item"
    else:
        chunk, position = target.group_size, "item_id"
        header = f"if ({position} < (uint){writer.size(count)})"
    with writer.block(header):
        yield writer.variable(count, position), sizes.ceil_div(count, chunk)


def vector_width(count: Size, target: Target, halves: bool = False) -> int:
    """The widest that leaves no tail. A CPU takes a tail rather than narrow vectors."""
    width = max(target.vector, 8 * halves)
    while not sizes.is_multiple(count, width):
        width //= 2
    if target.is_serial and width < 8:
        return next((w for w in (16, 8, 4) if isinstance(count, Expr) or count >= w), width)
    return width


def work_per_row(nest: ParallelNest) -> int:
    reductions = [each.extents for each in find(Reduction, nest.store.value)]
    return max(
        sizes.hint(nest.columns.count), *(sizes.hint(sizes.product(f)) for f in reductions), 1
    )


def _contiguous_suffix(domain: Domain, store: Store) -> Domain:
    """The innermost loops that every offset and condition treats as one long loop."""
    used = [store.offset]
    for value in walk(store.value):
        used += [field for field in value.fields if isinstance(field, Expr)]

    def merges(axis: int) -> bool:
        for size in used:
            outer, inner = (
                sizes.stride_of(size, loop) for loop in domain.loops[axis - 1 : axis + 1]
            )
            if inner is None or outer != inner * domain.extents[axis]:
                return False
        return True

    start = max(len(domain) - 1, 0)
    while start > 0 and merges(start):
        start -= 1
    return domain[start:]
