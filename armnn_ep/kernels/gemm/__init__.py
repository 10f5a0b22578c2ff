"""GEMM, for matmuls and convolutions. A target lists its families; this runs the best."""

from dataclasses import replace

from armnn_ep.ir.graphs.nests import Domain, GatedNest, GemmNest
from armnn_ep.kernels.elementwise import pointwise
from armnn_ep.kernels.gemm.family import GemmLaunch
from armnn_ep.kernels.gemm.selection import choose_schedule
from armnn_ep.kernels.gemm.split_k import split
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target


def generate(nest: GemmNest, target: Target, copies: int) -> list[Kernel]:
    choice, family, _ = selection = choose_schedule(nest, target, copies)
    schedule, parts, after = choice.schedule, Domain(), []
    if schedule.split_k > 1:
        parts, nest, ending = split(nest, schedule.split_k)
        after = [replace(pointwise.generate(ending, target), ends_split_k=True, choice=choice)]
    kernel = family.emit(nest, schedule, GemmLaunch(parts, copies), target)
    operations = (
        2
        * (1 + isinstance(nest, GatedNest))
        * (nest.batch + nest.rows + nest.columns + nest.k).count
    )
    return [selection.marked(replace(kernel, operations=operations)), *after]
