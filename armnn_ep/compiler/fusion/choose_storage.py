"""Which tensors lie in memory as float16. Kernels compute those, like all others, in float32.

They are the activations of a float16 model or of `precision=fp16`: what GEMMs read and write, and
what follows from that at a similar size. Statistics, masks, positions and coordinates keep float32's
range and precision. So does everything on a target that would only lose time by converting.
"""

from collections.abc import Sequence
from dataclasses import replace

from armnn_ep.compiler.fusion.approximations import approximated
from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.fused_graph import FusedGraph, Fusion
from armnn_ep.ir.plans.speculations import Speculation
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
    find,
    walk,
)
from armnn_ep.ir.tensors import Attention, Computed, Constant, Gemm, Softmax, Tensor
from armnn_ep.ir.updates import Update
from armnn_ep.kernels.half_range import is_exact_as_half
from armnn_ep.kernels.target import Target

SHRINKING = 8  # A tensor this much smaller than its source counts as a statistic of it.
HALF_MAX, HALF_LEAST_NORMAL = 65504, 2**-14
_MOVES: set[Op] = {Read, Branch, Const, AssumeFinite}


def choose_storage(fused: FusedGraph, target: Target) -> FusedGraph:
    graph = fused.graph
    activations = _activations(fused.fusions) if target.half_activations_pay else set()
    ends = {*graph.inputs, *graph.results}
    # Scores hold masks, which are often at the very end of float16's range.
    scores = {tensor.scores for tensor in graph.tensors if isinstance(tensor, Softmax)}
    types = (FLOAT16, FLOAT32) if target.settings.half else (FLOAT16,)
    halves = {tensor for tensor in activations - scores - ends if tensor.dtype in types}
    if Speculation.HALF_RANGE not in target.settings.speculations:
        halves = set()
    read = {source for fusion in fused.fusions for source in fusion.sources}
    # Later runs read a cache as float16 in any case.
    halves |= {t for t in ends & read if t.dtype == FLOAT16 and not isinstance(t, Update)}
    return replace(fused, halves=frozenset(halves))


def as_half(value: Scalar, may_approximate: bool = False) -> Scalar:
    """For a store as float16, with a test of its range."""
    if is_exact_as_half(value):
        return value
    return AssumeHalfRange(value.dtype, approximated(value) if may_approximate else value, "result")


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
                if all(
                    part.op in _MOVES or (isinstance(part, Cast) and part.is_exact)
                    for part in walk(side)
                ):
                    found.update(read.tensor for read in find(Read, side))
        elif any(
            source in found and sizes.hint(source.count) < SHRINKING * sizes.hint(fusion.root.count)
            for source in fusion.sources
        ):
            found.add(fusion.root)
    return {tensor for tensor in found if isinstance(tensor, Computed | Gemm)}
