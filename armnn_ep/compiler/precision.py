"""Which tensors lie in memory as float16. Kernels compute those, like all others, in float32.

They are the activations of a float16 model or of `precision=fp16`: what GEMMs read and write, and
what follows from that at a similar size. Statistics, masks, positions and coordinates keep float32's
range and precision. So does everything on a target that would only lose time by converting.
"""

from collections.abc import Sequence
from dataclasses import replace

from armnn_ep.compiler.approximations import approximated
from armnn_ep.ir import sizes
from armnn_ep.ir.assumptions import Assumption
from armnn_ep.ir.fusions import FusedGraph, Fusion, HalfStorage
from armnn_ep.ir.scalars import (
    FLOAT16,
    FLOAT32,
    AssumeFinite,
    AssumeHalfRange,
    Branch,
    Cast,
    Const,
    Op,
    Read,
    Scalar,
    call,
    find,
    walk,
)
from armnn_ep.ir.tensor_graph import TensorGraph
from armnn_ep.ir.tensors import Attention, Computed, Constant, Gemm, Input, Softmax, Tensor, Trimmed
from armnn_ep.ir.updates import Update
from armnn_ep.kernels.half_range import is_exact_as_half
from armnn_ep.kernels.target import Target

SHRINKING = 8  # A tensor this much smaller than its source counts as a statistic of it.
HALF_MAX, HALF_LEAST_NORMAL = 65504, 2**-14
_MOVES: set[Op] = {Read, Branch, Const, AssumeFinite}


def copy_float16_outputs(graph: TensorGraph, target: Target) -> TensorGraph:
    """Once a run has left float16's range, other tensors must not be made from a float16 output."""

    def copied(tensor: Tensor) -> Tensor:
        if tensor.dtype != FLOAT16 or isinstance(tensor, Input | Constant | Trimmed | Update):
            return tensor
        copy = Computed(tensor.shape, tensor.__getitem__)
        copy.take_name(tensor.node)
        return copy

    if Assumption.HALF_RANGE in target.settings.assumptions:
        return graph
    return replace(graph, outputs=tuple(map(copied, graph.outputs)))


def choose_storage(fused: FusedGraph, target: Target) -> FusedGraph:
    graph = fused.graph
    activations = _activations(fused.fusions) if target.half_activations_pay else set()
    ends = {*graph.inputs, *graph.results}
    # Scores hold masks, which are often at the very end of float16's range.
    scores = {tensor.scores for tensor in graph.tensors if isinstance(tensor, Softmax)}
    checked = {tensor for tensor in activations - scores - ends if tensor.dtype == FLOAT16}
    clamped: set[Tensor] = set()
    if target.settings.half:
        copies = {fusion.root for fusion in fused.fusions if _only_moves_inputs(fusion)}
        floats = {tensor for tensor in activations - ends if tensor.dtype == FLOAT32}
        checked, clamped = checked | (floats & copies), floats - copies
    if Assumption.HALF_RANGE not in target.settings.assumptions:
        checked = set()
    read = {source for fusion in fused.fusions for source in fusion.sources}
    # Later runs read a cache as float16 in any case.
    checked |= {t for t in ends & read if t.dtype == FLOAT16 and not isinstance(t, Update)}
    halves: dict[Tensor, HalfStorage] = dict.fromkeys(checked, "checked")
    halves.update(dict.fromkeys(clamped, "clamped"))
    return replace(fused, halves=halves)


def as_stored(value: Scalar, storage: HalfStorage | None) -> Scalar:
    if storage == "clamped":  # A huge finite value, such as a mask's, must stay finite.
        return call("minimum", call("maximum", approximated(value), -HALF_MAX), HALF_MAX)
    if storage == "checked" and not is_exact_as_half(value):
        return AssumeHalfRange(value.dtype, value, "result")
    return value


def suits_float16(weight: Constant) -> bool:
    if weight.dtype != FLOAT32:
        return False
    content = weight.take()
    largest = max(content.max(), -content.min())
    return bool(largest == 0 or HALF_LEAST_NORMAL <= largest <= HALF_MAX)


def _activations(fusions: Sequence[Fusion]) -> set[Tensor]:
    found: set[Tensor] = set()
    for fusion in fusions:
        if fusion.gemm:
            found.add(fusion.root)
            # A mask inside attention's scores is no operand, and its Q, K and V come from GEMMs.
            for side in () if isinstance(fusion.gemm, Attention) else fusion.operands:
                # What a side is worked out from may have a larger range than the side itself.
                if all(part.op in _MOVES or part.op is Cast for part in walk(side)):
                    found.update(read.tensor for read in find(Read, side))
        elif any(
            source in found and sizes.hint(source.count) < SHRINKING * sizes.hint(fusion.root.count)
            for source in fusion.sources
        ):
            found.add(fusion.root)
    return {tensor for tensor in found if isinstance(tensor, Computed | Gemm)}


def _only_moves_inputs(fusion: Fusion) -> bool:
    reads_inputs = not fusion.gemm and any(isinstance(s, Input) for s in fusion.sources)
    return reads_inputs and all(part.op in _MOVES for part in walk(*fusion.expressions))
