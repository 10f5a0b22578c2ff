"""The schedule for windows that overlap, as in depthwise convolutions and pools.

A work-item takes a strip of neighbouring positions, and reads once what their windows share.
"""

import math
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.guards import holds
from armnn_ep.ir.scalars import Scalar, Substitution, identity
from armnn_ep.ir.sizes import Index
from armnn_ep.kernels import syntax
from armnn_ep.kernels.elements import vector_width, work_items
from armnn_ep.kernels.folds import outer_folds, stride
from armnn_ep.kernels.jobs import Sweep
from armnn_ep.kernels.long_sums import is_long
from armnn_ep.kernels.signature import Kernel
from armnn_ep.kernels.targets import Target
from armnn_ep.kernels.writer import Writer, moved

MOST_TAPS = 9  # along the strip; they are written out
LENGTHS = (4, 3, 2)


class Strip(NamedTuple):
    length: int  # positions along the last axis but one
    width: int  # channels, which lie along the last


def choose_strip(job: Sweep, target: Target) -> Strip | None:
    folds = outer_folds(job.store.value)
    if target.serial or job.columns or len(job.rows) < 2 or len(folds) != 1:
        return None
    (fold,), (along, channel) = folds, job.rows.loops[-2:]
    extent, channels = job.rows.extents[-2:]
    tap, taps = fold.args[1][-1], fold.args[2][-1]
    if not (isinstance(taps, int) and taps <= MOST_TAPS and stride(fold, channel) == 1):
        return None
    if fold.args[0] == "add" and is_long(sizes.product(fold.args[2]), fold.dtype):
        return None
    if not stride(fold, along) < stride(fold, tap) * taps < math.inf:  # no overlap
        return None
    width = vector_width(channels, target)
    spare = sizes.hint(job.rows.count) // (width * target.busy_items)
    lengths = [n for n in LENGTHS if n <= min(spare, sizes.hint(extent))]
    length = min(lengths, key=lambda n: -(-sizes.hint(extent) // n) * (n + taps), default=None)
    return Strip(length, width) if length and holds(extent >= length) else None


def generate(job: Sweep, strip: Strip, target: Target) -> Kernel:
    writer, (fold,) = Writer(), outer_folds(job.store.value)
    *outer, extent, channels = job.rows.extents
    grid = (*outer, sizes.sealed(sizes.ceil_div(extent, strip.length)), channels // strip.width)
    with work_items(writer, sizes.product(grid), target, 1) as (item, groups):
        *outer_index, number, vector = sizes.unflatten(item, grid)
        # The last strip moves back to fit, and leaves the overlap to the one before it.
        wanted = number * strip.length
        first = writer.variable(
            sizes.maximum(extent - strip.length + 1, 1),
            writer.size(sizes.minimum(wanted, extent - strip.length)),
        )
        vectors = [
            [(*outer_index, first + n, vector * strip.width + lane) for lane in range(strip.width)]
            for n in range(strip.length)
        ]
        _fold_together(writer, fold, job.rows.loops, vectors)
        for n, indices in enumerate(vectors):
            with writer.block(f"if ({writer.size(first + n >= wanted)})"):
                writer.store([moved(job.store, job.rows.loops, index) for index in indices])
    return writer.signature.finish("strips", str(writer.top), groups, target.group)


def _fold_together(writer: Writer, fold: Scalar, loops: Index, vectors: list[list[Index]]) -> None:
    """Works the fold out at all these indices in one loop, where equal reads are written once."""
    function, (*outer, tap), (*extents, taps), _ = fold.args
    start = syntax.literal(identity(function, fold.dtype))
    totals = {
        writer.declare(syntax.type_name(fold.dtype, len(indices)), start): tuple(
            Substitution(loops, index)(fold) for index in indices
        )
        for indices in vectors
    }
    with writer.repeat(sizes.product(extents)) as line:
        for position in range(taps):
            at_tap = Substitution((*outer, tap), (*sizes.unflatten(line, extents), position))
            for total, lanes in totals.items():
                writer.accumulate(total, function, tuple(at_tap(lane.args[3]) for lane in lanes))
    for total, lanes in totals.items():
        writer.assume(lanes, total)
