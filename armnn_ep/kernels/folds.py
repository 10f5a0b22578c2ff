"""What the schedules need to know about the reductions in an expression."""

import math

from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import Scalar, walk
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.jobs import Space


def outer_folds(value: Scalar) -> list[Scalar]:
    """The reductions that the value needs under any condition, each after those that it uses."""
    inner_loops = sizes.loops_in(
        *(loop for v in walk(value) if v.op == "fold" for loop in v.args[1])
    )
    found = [value]
    for each in found:
        found += [v for v in each.operands if each.op != "choose" and v not in found]
    folds = [v for v in found if v.op == "fold" and not v.loops & inner_loops]
    return sorted((v for v in folds if all(map(sizes.on_host, v.args[2]))), key=lambda v: v.depth)


def stride(fold: Scalar, loop: Size) -> float:
    """The least that a step of the loop moves one of the reads that the fold runs over, weights aside."""
    own = sizes.loops_in(*fold.args[1])
    loads = [v for v in walk(fold.args[3]) if v.op == "load" and v.loops & own]
    offsets = [v.args[1] for v in loads if not v.args[0].weight]
    strides = (sizes.stride_of(offset, loop) for offset in offsets)
    return min((abs(sizes.hint(s)) for s in strides if s is not None and s != 0), default=math.inf)


def by_stride(fold: Scalar) -> Space:
    """Its loops, in the order that reads memory best."""
    space = Space(fold.args[1], tuple(map(sizes.sealed, fold.args[2])))
    return space.pick(sorted(range(len(space)), key=lambda i: -stride(fold, space.loops[i])))
