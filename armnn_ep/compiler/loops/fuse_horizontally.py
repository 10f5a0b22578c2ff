"""Lets equal GEMMs of one input share a launch, as attention's Q, K and V projections can."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from armnn_ep.compiler.loops.fingerprint import Fingerprint
from armnn_ep.ir.graphs.nest_graph import NestGraph, Task, loaded, touched
from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.kernels.target import Target

MAX_SIBLINGS, REACH = 4, 16  # REACH: how many tasks ahead to look for them


def fuse_horizontally(nests: NestGraph, target: Target) -> NestGraph:
    if not target.fuses_horizontally:
        return nests
    tasks = [task for bundle in nests.bundles for task in bundle]
    return replace(nests, bundles=tuple(_bundles(tasks)))


def _bundles(tasks: Sequence[Task]) -> Iterator[tuple[Task, ...]]:
    inputs = [set(loaded(*t.nest.inputs)) if isinstance(t.nest, GemmNest) else None for t in tasks]
    moved: set[int] = set()
    for position, first in enumerate(tasks):
        if position in moved:
            continue
        bundle, written = [first], {first.nest.store.buffer, first.nest.store.min_max}
        for later in range(position + 1, min(position + REACH, len(tasks))):
            nest = tasks[later].nest
            # A sibling needs nothing that is made in between. Two pointers to one buffer would
            # break `restrict`.
            if (
                inputs[later] == inputs[position] is not None
                and later not in moved
                and len(bundle) < MAX_SIBLINGS
                and written.isdisjoint(touched(nest))
                and Fingerprint(nest).key == Fingerprint(first.nest).key
            ):
                bundle.append(tasks[later])
                moved.add(later)
            written |= {nest.store.buffer, nest.store.min_max}
        yield tuple(bundle)
