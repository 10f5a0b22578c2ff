"""Compiles one partition into one Plan, for the inputs at hand and all that meet its guards."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, TypeVar

from armnn_ep.compiler.assembly import assemble
from armnn_ep.compiler.attention import fuse_attention
from armnn_ep.compiler.bufferisation import bufferise
from armnn_ep.compiler.byte_gemms import multiply_bytes
from armnn_ep.compiler.byte_tables import tabulate_bytes
from armnn_ep.compiler.codegen import generate_kernels
from armnn_ep.compiler.fusion import fuse
from armnn_ep.compiler.generalisation import generalise_kernels
from armnn_ep.compiler.horizontal_fusion import fuse_horizontally
from armnn_ep.compiler.input_layouts import transpose_inputs
from armnn_ep.compiler.large_weights import split_weights
from armnn_ep.compiler.layout import choose_layouts
from armnn_ep.compiler.lowering import lower
from armnn_ep.compiler.matrix_vector_fusion import fuse_matrix_vectors
from armnn_ep.compiler.precision import choose_storage, copy_float16_outputs
from armnn_ep.compiler.rounding import round_exactly
from armnn_ep.compiler.shared_launches import share_launches
from armnn_ep.compiler.unpacking import unpack_weights
from armnn_ep.compiler.workload import guard_workload
from armnn_ep.ir.example import Sample
from armnn_ep.ir.graph import Graph
from armnn_ep.ir.plan import Plan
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
    tensors = run(tabulate_bytes, tensors)
    tensors = run(multiply_bytes, tensors)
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
    return run(assemble, kernels), nests.buffers.constants
