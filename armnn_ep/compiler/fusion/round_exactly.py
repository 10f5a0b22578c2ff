"""Makes arithmetic round as the CPU provider's does, where OpenCL leaves a driver more freedom.

Before a floor or a quantiser, the last bit decides between two results that are far apart.
"""

import math
from dataclasses import replace

from armnn_ep.ir.graphs.fused_graph import FusedGraph, Fusion
from armnn_ep.ir.rewriting import Rewriter
from armnn_ep.ir.scalars import FLOAT32, Call, Cast, Scalar, arithmetic_type, call, walk
from armnn_ep.ir.tensors import Tensor
from armnn_ep.kernels.target import Target
from armnn_ep.ops.exact import rounded_product


def round_exactly(fused: FusedGraph, target: Target) -> FusedGraph:
    fusions: list[Fusion] = []
    before_rounding: set[Tensor] = set()
    for fusion in reversed(fused.fusions):
        if fusion.root in before_rounding or any(map(_is_rounding, walk(*fusion.expressions))):
            before_rounding |= set() if fusion.gemm else fusion.sources
            fusion = _rewritten(fusion, _NoContraction())
        # All of them, since a quotient may be rounded in another partition.
        if not target.device.exact_division:
            fusion = _rewritten(fusion, _ExactDivision())
        fusions.append(fusion)
    return replace(fused, fusions=tuple(reversed(fusions)))


def _rewritten(fusion: Fusion, rewrite: Rewriter) -> Fusion:
    return replace(
        fusion, value=rewrite(fusion.value), operands=tuple(map(rewrite, fusion.operands))
    )


def _is_rounding(value: Scalar) -> bool:
    if isinstance(value, Cast):
        return value.dtype.kind in "iu" and value.value.dtype.kind == "f"
    return value.op in ("floor", "ceil", "rint", "trunc", "round")


class _NoContraction(Rewriter):
    """Keeps a driver from turning a product and a sum into one fused multiply-add."""

    def rewrite(self, value: Scalar) -> Scalar:
        match value := super().rewrite(value):
            case Call(function="add" | "subtract") if value.dtype.kind == "f":
                terms = (
                    rounded_product(*term.children) if term.op == "multiply" else term
                    for term in value.arguments
                )
                return Call(value.dtype, value.function, tuple(terms))
        return value


class _ExactDivision(Rewriter):
    """The driver's result is the first guess of the functions in kernels/preludes/rounding.cl."""

    def rewrite(self, value: Scalar) -> Scalar:
        value = super().rewrite(value)
        match value if arithmetic_type(value.dtype) == FLOAT32 else None:
            case Call(function="divide", arguments=[a, b]) if not _is_power_of_two(b):
                return call("exact_quotient", value, a, b)
            case Call(function="sqrt", arguments=[x]):
                return call("exact_root", value, x)
        return value


def _is_power_of_two(value: Scalar) -> bool:
    return abs(math.frexp(value.literal or 0)[0]) == 0.5
