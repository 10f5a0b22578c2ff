"""Split-K: with too few tiles to fill the device, parts of K are summed apart and then added up."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Buffer, Domain, GemmNest, ParallelNest, Store
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.ir.rewriting import Replacement
from armnn_ep.ir.scalars import arithmetic_type, reduce
from armnn_ep.kernels.gemm.family import GemmShape
from armnn_ep.kernels.target import Target

SPLITS = (1, 2, 3, 4, 6, 8, 12, 16)


def with_splits(tiles: Iterable[Schedule], shape: GemmShape, target: Target) -> Iterator[Schedule]:
    """Each tile that fits a work-group, with every split that leaves a part two steps or more."""
    for tile in (tile for tile in tiles if tile.items <= target.group_size):
        yield from (tile._replace(split_k=n) for n in SPLITS if n == 1 or 2 * n * tile.k <= shape.k)


def split(nest: GemmNest, ways: int) -> tuple[Domain, GemmNest, ParallelNest]:
    """The loop over the parts, a GEMM that stores their sums, and a nest that finishes those."""
    parts, result = Domain.of([sizes.loop(ways)], [ways]), nest.batch + nest.rows + nest.columns
    sums = Buffer(arithmetic_type(nest.total.dtype), ways * result.count)
    total = reduce("add", [ways], lambda part: sums.load(part[0] * result.count + result.flat))
    value = Replacement({nest.total: total.cast(nest.total.dtype)})(nest.store.value)
    return (
        parts,
        replace(nest, store=Store(sums, (parts + result).flat, nest.total)),
        ParallelNest(result, Domain(), replace(nest.store, value=value)),
    )
