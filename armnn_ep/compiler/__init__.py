"""Compiles one partition into one Plan, for the inputs at hand and all that meet its guards."""

from collections.abc import Mapping, Sequence

from armnn_ep.compiler import generation
from armnn_ep.compiler.assembly import Assembly
from armnn_ep.compiler.attention import fuse_attention
from armnn_ep.compiler.fusion import fuse
from armnn_ep.compiler.layout import Layouts
from armnn_ep.compiler.lowering import Sample, lower
from armnn_ep.compiler.precision import Precision, with_copied_outputs
from armnn_ep.compiler.rounding import exact_expressions
from armnn_ep.compiler.workload import guard_workload
from armnn_ep.ir.assumptions import Assumption
from armnn_ep.ir.graph import Graph
from armnn_ep.ir.plan import Plan
from armnn_ep.ir.scalars import own_expressions
from armnn_ep.ir.settings import Settings
from armnn_ep.ir.tensors import Constant
from armnn_ep.kernels.targets import target_for


@own_expressions()
def compile_plan(
    graph: Graph, samples: Sequence[Sample], settings: Settings
) -> tuple[Plan, Mapping[str, Constant]]:
    """The Plan, and the constants that its weights are packed from."""
    target = target_for(settings)
    lowered = lower(graph, samples, target)
    if Assumption.HALF_RANGE not in settings.assumptions:
        lowered = with_copied_outputs(lowered)
    fuse_attention(lowered.results, target)
    groups, places = fuse(lowered.results, target)
    guard_workload(groups)
    layouts = Layouts(lowered, places, Precision(groups, lowered, settings))
    if not target.local_tiles:
        layouts.favour_columns(groups)
    expressions = exact_expressions(groups, settings.device)
    jobs = [layouts.job(group, expressions[group]) for group in groups]
    steps = generation.with_range_audit(list(generation.generate(groups, jobs, target)), target)
    return Assembly(lowered, layouts, steps, settings).plan(), layouts.constants
