"""What the kernel families need to know about the reductions in an expression."""

import math

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Domain, ParallelNest, SerialNest
from armnn_ep.ir.scalars import Branch, Iteration, Load, Reduction, Scalar, find, walk
from armnn_ep.ir.sizes import Loop, Size


def outer_reductions(value: Scalar) -> list[Reduction]:
    """Those that the value needs under any condition, each after those that it uses."""
    looping = (each for each in walk(value) if isinstance(each, Reduction | Iteration))
    inner_loops = sizes.loops_in(*(axis for each in looping for axis in each.axes))
    found = [value]
    for each in found:
        found += [v for v in each.operands if not isinstance(each, Branch) and v not in found]
    outer = [v for v in found if isinstance(v, Reduction) and not v.loops & inner_loops]
    return sorted((v for v in outer if all(map(sizes.on_host, v.extents))), key=lambda v: v.depth)


def stride(reduction: Reduction, loop: Size) -> float:
    """The least that the loop moves one of the loads that are reduced, weights aside."""
    own = sizes.loops_in(*reduction.axes)
    loads = [v for v in find(Load, reduction.term) if v.loops & own and not v.buffer.weight]
    strides = (sizes.stride_of(load.offset, loop) for load in loads)
    return min((abs(sizes.hint(s)) for s in strides if s is not None and s != 0), default=math.inf)


def by_stride(reduction: Reduction) -> Domain:
    """Its loops, in the order that reads memory best."""
    domain = Domain(reduction.axes, tuple(map(sizes.opaque, reduction.extents)))
    return domain.pick(
        sorted(range(len(domain)), key=lambda i: -stride(reduction, domain.loops[i]))
    )


def operations_in_loops(nest: ParallelNest | SerialNest) -> Size:
    """Two for each term of a reduction and each step, so that a launch's time can be foreseen."""
    nests = [each.loops | sizes.loops_in(*each.axes) for each in find(Reduction, *nest.expressions)]
    if isinstance(nest, SerialNest):
        nests += _loops_around_stores(nest)
    return 2 * sizes.total(map(_iterations, nests))


def _loops_around_stores(nest: SerialNest) -> list[frozenset[Loop]]:
    own = sizes.loops_in(*nest.domain.loops, nest.step)
    return [own | loops for inner in nest.inner for loops in _loops_around_stores(inner)] or [own]


def _iterations(loops: frozenset[Loop]) -> Size:
    """In one launch. A loop whose end is read from a tensor has no extent to go by."""
    known = (loop for loop in loops if not loop.is_round and loop.extent != sizes.MAX_ELEMENTS)
    return sizes.product(loop.extent for loop in sorted(known, key=lambda loop: loop.serial))
