"""Schedules are right for all sizes, but chosen for one. One coarse guard keeps them near it."""

from dataclasses import replace

from armnn_ep.ir import sizes
from armnn_ep.ir.fusions import FusedGraph, Fusion
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.target import Target

REACH = 4  # A Plan serves from a quarter to four times the work that it was made for.
SMALL = 2**24  # Below this many operations, no schedule is worth another build.


def guard_workload(fused: FusedGraph, _: Target) -> FusedGraph:
    work = sizes.total(map(_work, fused.fusions))
    present = sizes.hint(work)
    limits = [work <= min(max(present * REACH, SMALL), 2**62)]
    limits += [work >= present // REACH] if present > SMALL else []
    guards = (limit for limit in limits if limit != 1 and sizes.hint(limit))
    return replace(fused, graph=replace(fused.graph, guards=(*fused.graph.guards, *guards)))


def _work(fusion: Fusion) -> Size:
    if fusion.gemm:
        return fusion.gemm.multiplications
    sources = sorted(fusion.sources, key=lambda tensor: tensor.serial)
    return sizes.total(tensor.count for tensor in (fusion.root, *sources))
