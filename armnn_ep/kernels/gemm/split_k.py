"""Split-K: with too few tiles to fill the device, parts of K are summed apart and then added up."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Buffer, Domain, GemmNest, ParallelNest, Store
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.ir.rewriting import Replacement, Substitution
from armnn_ep.ir.scalars import arithmetic_type, reduce
from armnn_ep.kernels.gemm.family import GemmShape
from armnn_ep.kernels.target import Target

SPLITS = (1, 2, 3, 4, 6, 8, 12, 16)


def with_splits(tiles: Iterable[Schedule], shape: GemmShape, target: Target) -> Iterator[Schedule]:
    """Each tile that fits a work-group, with every split that leaves a part two steps or more."""
    for tile in (tile for tile in tiles if tile.items <= target.group_size):
        yield from (tile._replace(split_k=n) for n in SPLITS if n == 1 or 2 * n * tile.k <= shape.k)


def even_splits(nest: GemmNest, step: int) -> list[int]:
    """Those that leave K's innermost loop whole steps."""
    inner = nest.k.extents[-1] if nest.k else 1
    return [n for n in SPLITS if n == 1 or (isinstance(inner, int) and inner % (n * step) == 0)]


def parts_as_batch(nest: GemmNest, parts: Domain) -> GemmNest:
    """For an even split, which a family then need know nothing of."""
    if not parts:
        return nest
    each = nest.k.extents[-1] // parts.count
    inner = Domain.of([sizes.loop(each)], [each])
    moved = Substitution(nest.k.loops[-1:], [(parts + inner).flat])
    return replace(
        nest, batch=parts + nest.batch, k=nest.k[:-1] + inner, a=moved(nest.a), b=moved(nest.b)
    )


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
