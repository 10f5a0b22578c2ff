"""The family for windows that overlap, as in depthwise convolutions and pools.

A work-item takes a register tile of neighbouring positions, and reads once what their windows share.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import ParallelNest
from armnn_ep.ir.guards import may_rely_on
from armnn_ep.ir.plans.schedule import Problem, Schedule
from armnn_ep.ir.rewriting import Substitution
from armnn_ep.ir.scalars import Reduction, identity
from armnn_ep.ir.sizes import Index
from armnn_ep.kernels import selection
from armnn_ep.kernels.elementwise.pointwise import CPU_CHUNK, vector_width, work_items, work_per_row
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.long_sums import is_long
from armnn_ep.kernels.reductions.reduction_loops import outer_reductions, stride
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.writing import syntax
from armnn_ep.kernels.writing.lanes import all_of
from armnn_ep.kernels.writing.masked_loads import writer_for
from armnn_ep.kernels.writing.writer import Writer

MAX_TAPS = 9  # along the tile; they are written out
LENGTHS, LONG_LENGTHS = (4, 3, 2), (7, 8)  # Only the tuner tries the long ones.
FAMILY = "sliding_window"


class RegisterTile(NamedTuple):
    length: int  # positions along the last axis but one
    width: int  # channels, which lie along the last
    axis: int  # of the window, that runs the way of the tile


def choose_tile(
    nest: ParallelNest, target: Target
) -> selection.Selection[RegisterTile | None] | None:
    """None if its windows do not slide. Where no tile is chosen, the pointwise kernel serves."""
    reductions = outer_reductions(nest.store.value)
    if nest.columns or len(nest.rows) < 2 or len(reductions) != 1:
        return None
    (reduction,), (along, channel) = reductions, nest.rows.loops[-2:]
    extent, channels = nest.rows.extents[-2:]
    # Where a CPU's vectors run along a row of the image, the tile runs down.
    is_down = (
        target.is_serial and len(reduction.axes) > 1 and stride(reduction, reduction.axes[-1]) == 1
    )
    axis = len(reduction.axes) - 1 - is_down
    tap, taps = reduction.axes[axis], reduction.extents[axis]
    if not (isinstance(taps, int) and taps <= MAX_TAPS and stride(reduction, channel) == 1):
        return None
    if reduction.function == "add" and is_long(sizes.product(reduction.extents), reduction.dtype):
        return None
    if not stride(reduction, along) < stride(reduction, tap) * taps < math.inf:  # no overlap
        return None
    width = vector_width(channels, target)
    if not sizes.is_multiple(channels, width):
        return None
    spare = sizes.hint(nest.rows.count) // (width * target.busy_items)
    # It holds a line of its windows and their totals. A quarter of the registers hold addresses.
    step, room = stride(reduction, along) / stride(reduction, tap), target.item_registers * 3 / 4
    possible = [n for n in (*LENGTHS, *LONG_LENGTHS) if may_rely_on(extent >= n)]
    fitting = (n for n in LENGTHS if ((n - 1) * step + taps + n) * min(width, 4) <= room)
    lengths = [n for n in fitting if n <= spare and n in possible]
    guess = min(lengths, key=lambda n: -(-sizes.hint(extent) // n) * (n + taps), default=1)

    def options() -> Iterator[tuple[Schedule, RegisterTile | None]]:
        for n in dict.fromkeys((guess, *possible, 1)):
            family, tile = (FAMILY, RegisterTile(n, width, axis)) if n > 1 else ("pointwise", None)
            yield Schedule(family, n, width, taps, n, width), tile

    counts = nest.rows.count // channels, channels, sizes.product(reduction.extents)
    problem = Problem.of(FAMILY, reduction.dtype.name, map(sizes.hint, counts), round(step))
    return selection.select(problem, options, target)


def generate(nest: ParallelNest, tile: RegisterTile, target: Target) -> Kernel:
    writer, (reduction,) = writer_for(target), outer_reductions(nest.store.value)
    *outer, extent, channels = nest.rows.extents
    writer.signature.rely_on(extent >= tile.length)
    grid = (*outer, sizes.opaque(sizes.ceil_div(extent, tile.length)), channels // tile.width)
    chunk = CPU_CHUNK // (tile.length * tile.width * work_per_row(nest))
    with work_items(writer, sizes.product(grid), target, chunk) as (item, groups):
        *outer_index, number, vector = sizes.unflatten(item, grid)
        # The last tile moves back to fit, and leaves the overlap to the one before it.
        wanted = number * tile.length
        first = writer.variable(
            sizes.maximum(extent - tile.length + 1, 1),
            writer.size(sizes.minimum(wanted, extent - tile.length)),
        )
        vectors = [
            [(*outer_index, first + n, vector * tile.width + lane) for lane in range(tile.width)]
            for n in range(tile.length)
        ]
        _reduce_together(writer, reduction, tile.axis, nest.rows.loops, vectors)
        for n, indices in enumerate(vectors):
            with writer.block(f"if ({writer.size(first + n >= wanted)})"):
                writer.store([nest.store.at(nest.rows.loops, index) for index in indices])
    return writer.signature.finish(FAMILY, str(writer.top), groups, target.group_size)


def _reduce_together(
    writer: Writer, reduction: Reduction, axis: int, loops: Index, vectors: list[list[Index]]
) -> None:
    """Works the reduction out at all these indices in one loop, where equal reads are written once."""
    function, outer, extents = reduction.function, [*reduction.axes], [*reduction.extents]
    tap, taps = outer.pop(axis), extents.pop(axis)
    start = syntax.literal(identity(function, reduction.dtype))
    totals = {
        writer.declare(syntax.type_name(reduction.dtype, len(indices)), start): tuple(
            Substitution(loops, index)(reduction) for index in indices
        )
        for indices in vectors
    }
    with writer.repeat(sizes.product(extents), taps=taps) as line:
        for position in range(sizes.hint(taps)):
            at_tap = Substitution((*outer, tap), (*sizes.unflatten(line, extents), position))
            for total, lanes in totals.items():
                writer.accumulate(
                    total, function, tuple(at_tap(v.term) for v in all_of(Reduction, lanes))
                )
    for total, lanes in totals.items():
        writer.assume(lanes, total)
