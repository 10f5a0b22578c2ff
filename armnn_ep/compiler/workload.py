"""Schedules are right for all sizes, but chosen for one. One coarse guard keeps them near it."""

from collections.abc import Sequence

from armnn_ep.compiler.fusion import Group
from armnn_ep.ir import sizes
from armnn_ep.ir.guards import holds
from armnn_ep.ir.sizes import Size

REACH = 4  # A Plan serves from a quarter to four times the work that it was made for.
SMALL = 2**24  # Below this many operations, no schedule is worth another build.


def guard_workload(groups: Sequence[Group]) -> None:
    work = sizes.total(map(_work, groups))
    present = sizes.hint(work)
    holds(work <= min(max(present * REACH, SMALL), 2**62))
    if present > SMALL:
        holds(work >= present // REACH)


def _work(group: Group) -> Size:
    if group.product:
        return group.product.count * sizes.product(group.product.depth)
    return sizes.total(
        tensor.count for tensor in (group.root, *sorted(group.sources, key=lambda t: t.serial))
    )
