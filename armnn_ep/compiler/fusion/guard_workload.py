"""Schedules are right for all sizes, but chosen for one. A speed guard says when they are far off."""

from dataclasses import replace

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.fused_graph import FusedGraph, Fusion
from armnn_ep.ir.graphs.tensor_graph import Workload
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.target import Target

REACH = 4  # A Plan is ideal from a quarter to four times the work that it was made for.
SMALL = 2**24  # Below this many operations, no schedule is worth another build.


def guard_workload(fused: FusedGraph, _: Target) -> FusedGraph:
    work = sizes.total(map(_work, fused.fusions))
    present = sizes.hint(work)
    least = present // REACH if present > SMALL else 0
    workload = Workload(work, least, max(present * REACH, SMALL))
    return replace(fused, graph=replace(fused.graph, workload=workload))


def _work(fusion: Fusion) -> Size:
    if fusion.gemm:
        return fusion.gemm.multiplications
    sources = sorted(fusion.sources, key=lambda tensor: tensor.serial)
    return sizes.total(tensor.count for tensor in (fusion.root, *sources))
