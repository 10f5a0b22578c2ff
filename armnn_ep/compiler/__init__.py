"""Compiles one partition into one Plan, for the inputs at hand and all that meet its guards."""

from collections.abc import Mapping, Sequence

from armnn_ep import kernels
from armnn_ep.compiler.assembly import Assembly
from armnn_ep.compiler.fusion import fuse
from armnn_ep.compiler.layout import Layouts
from armnn_ep.compiler.lowering import Sample, lower
from armnn_ep.compiler.workload import guard_workload
from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.graph import Array, Graph
from armnn_ep.ir.plan import Plan


def compile_plan(
    graph: Graph, samples: Sequence[Sample], device: DeviceInfo
) -> tuple[Plan, Mapping[str, Array]]:
    """The Plan, and the constants that its weights are packed from."""
    lowered = lower(graph, samples)
    groups = fuse(lowered.results, device)
    guard_workload(groups)
    layouts = Layouts(lowered)
    launches = [
        (group, kernel)
        for group in groups
        for kernel in kernels.generate(layouts.job(group), device)
    ]
    return Assembly(lowered, layouts, launches, device).plan(), layouts.constants
