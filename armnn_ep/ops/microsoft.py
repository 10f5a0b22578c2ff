"""The fused activations, matmul and normalisations of `com.microsoft`."""

import functools
from collections.abc import Sequence

from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require
from armnn_ep.ir.scalars import (
    FLOAT32,
)
from armnn_ep.ir.tensors import Computed, Tensor
from armnn_ep.ops.activations import gelu_erf, gelu_tanh, swish
from armnn_ep.ops.building import (
    converted,
    filled,
    pointwise,
    stretched,
    transposed,
)
from armnn_ep.ops.matmul import matrix_product
from armnn_ep.ops.normalisation import scaled, standardised
from armnn_ep.ops.registry import Lowering, operator
from armnn_ep.ops.schemas import Schema

microsoft = functools.partial(operator, domain="com.microsoft")


def plus(x: Tensor, bias: Tensor | None) -> Tensor:
    return Computed(x.shape, lambda i: x[i] + stretched(bias, i, x.shape)) if bias else x


@microsoft("FastGelu", schema=Schema("X bias", "Y"))
@microsoft("BiasGelu", schema=Schema("A B", "C"))
def biased_gelu(node: Node) -> Lowering:
    return lambda x, bias=None: pointwise(
        gelu_tanh if node.op_type == "FastGelu" else gelu_erf, plus(x, bias)
    )


@microsoft("QuickGelu", schema=Schema("X", "Y", "alpha"))
def quick_gelu(node: Node) -> Lowering:
    return functools.partial(
        pointwise, functools.partial(swish, alpha=node.attributes.get("alpha", 1.702))
    )


@microsoft("FusedMatMul", schema=Schema("A B", "Y", "alpha transA transB transBatchA transBatchB"))
def fused_matmul(node: Node) -> Lowering:
    def arranged(x: Tensor, side: str) -> Tensor:
        order = list(range(x.rank))
        if node.attributes.get(f"transBatch{side}") and x.rank > 2:
            order = [*order[1:-1], 0, order[-1]]
        if node.attributes.get(f"trans{side}"):
            order[-2:] = order[-2:][::-1]
        return transposed(x, order)

    alpha = node.attributes.get("alpha", 1.0)
    return lambda a, b: pointwise(
        lambda value: value * alpha, matrix_product(arranged(a, "A"), arranged(b, "B"))
    )


_SKIP_OUTPUTS = "output mean inv_std_var input_skip_bias_sum"


@microsoft(
    "SkipLayerNormalization", schema=Schema("input skip gamma beta bias", _SKIP_OUTPUTS, "epsilon")
)
@microsoft(
    "SkipSimplifiedLayerNormalization",
    schema=Schema("input skip gamma bias", _SKIP_OUTPUTS, "epsilon"),
)
def skip_layer_normalization(node: Node) -> Lowering:
    centred = node.op_type == "SkipLayerNormalization"

    def lower(x: Tensor, skip: Tensor, gain: Tensor, *rest: Tensor | None) -> Sequence[Tensor]:
        shift, bias = [*[None] * (not centred), *rest, None, None][:2]
        require(x.rank > 0, "the input cannot be a scalar")
        # The statistics are float32 outputs. Without them, a stored sum can stay narrow.
        wide = converted(x, FLOAT32) if any(node.outputs[1:3]) else x
        total = plus(plus(wide, skip), bias)
        result, centre, inverse = standardised(
            total, [x.rank - 1], node.attributes.get("epsilon", 1e-12), centred
        )
        return (
            converted(scaled(result, gain, shift), x.dtype),
            centre if centred else filled(centre.shape, 0, FLOAT32),
            inverse,
            converted(total, x.dtype),
        )

    return lower
