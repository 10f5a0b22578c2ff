"""Compiles one partition into one Plan, for the inputs at hand and all that meet its guards."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, TypeVar

from armnn_ep.compiler.backend.assemble import assemble
from armnn_ep.compiler.backend.count_finished_items import count_finished_items
from armnn_ep.compiler.backend.generate_kernels import generate_kernels
from armnn_ep.compiler.backend.share_launches import share_launches
from armnn_ep.compiler.fusion.choose_layouts import choose_layouts
from armnn_ep.compiler.fusion.choose_storage import choose_storage
from armnn_ep.compiler.fusion.fuse import fuse
from armnn_ep.compiler.fusion.guard_workload import guard_workload
from armnn_ep.compiler.fusion.round_exactly import round_exactly
from armnn_ep.compiler.loops.bufferise import bufferise
from armnn_ep.compiler.loops.fuse_horizontally import fuse_horizontally
from armnn_ep.compiler.loops.fuse_matrix_vectors import fuse_matrix_vectors
from armnn_ep.compiler.loops.generalise_kernels import generalise_kernels
from armnn_ep.compiler.loops.unpack_weights import unpack_weights
from armnn_ep.compiler.tensor.copy_float16_outputs import copy_float16_outputs
from armnn_ep.compiler.tensor.fuse_attention import fuse_attention
from armnn_ep.compiler.tensor.lower import lower
from armnn_ep.compiler.tensor.multiply_int8 import multiply_int8
from armnn_ep.compiler.tensor.split_weights import split_weights
from armnn_ep.compiler.tensor.tabulate_int8 import tabulate_int8
from armnn_ep.compiler.tensor.transpose_inputs import transpose_inputs
from armnn_ep.ir.graph import Graph
from armnn_ep.ir.plans.example import Sample
from armnn_ep.ir.plans.plan import Plan
from armnn_ep.ir.printer import Printable
from armnn_ep.ir.scalars import own_expressions
from armnn_ep.ir.tensors import Constant
from armnn_ep.kernels.target import Target

Before = TypeVar("Before")
After = TypeVar("After", bound=Printable)
Trace: TypeAlias = Callable[[str, Printable], None]  # takes each pass's name and result


@own_expressions()
def compile_plan(
    graph: Graph, samples: Sequence[Sample], target: Target, trace: Trace = lambda *_: None
) -> tuple[Plan, Mapping[str, Constant]]:
    """The Plan, and the constants that its weights are packed from. No pass changes its input."""

    def run(compiler_pass: Callable[[Before, Target], After], ir: Before) -> After:
        trace(compiler_pass.__name__, result := compiler_pass(ir, target))
        return result

    trace("lower", tensors := lower(graph, samples, target))
    tensors = run(copy_float16_outputs, tensors)
    tensors = run(fuse_attention, tensors)
    tensors = run(tabulate_int8, tensors)
    tensors = run(multiply_int8, tensors)
    tensors = run(split_weights, tensors)
    tensors = run(transpose_inputs, tensors)
    fused = run(fuse, tensors)
    fused = run(guard_workload, fused)
    fused = run(choose_storage, fused)
    fused = run(round_exactly, fused)
    fused = run(choose_layouts, fused)
    nests = run(bufferise, fused)
    nests = run(unpack_weights, nests)
    nests = run(fuse_matrix_vectors, nests)
    nests = run(fuse_horizontally, nests)
    nests = run(generalise_kernels, nests)
    kernels = run(generate_kernels, nests)
    kernels = run(share_launches, kernels)
    kernels = run(count_finished_items, kernels)
    return run(assemble, kernels), nests.buffers.constants
