"""The fused activations, matmul and normalisations of `com.microsoft`."""

import functools
from collections.abc import Sequence

from armnn_ep.ir import sizes
from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require
from armnn_ep.ir.scalars import (
    FLOAT32,
)
from armnn_ep.ir.tensors import Computed, Tensor
from armnn_ep.kernels.target import Target
from armnn_ep.ops.building import (
    channels_first,
    channels_last,
    converted,
    filled,
    pointwise,
    reshaped,
    stretched,
    transposed,
)
from armnn_ep.ops.math.matmul import matrix_product
from armnn_ep.ops.nn.activations import gelu_erf, gelu_tanh, swish
from armnn_ep.ops.nn.normalisation import scaled, standardised
from armnn_ep.ops.registry import Lowering, define_as, operator
from armnn_ep.ops.schemas import Schema
from armnn_ep.ops.shape.views import narrowed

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


@microsoft("BiasSplitGelu", schema=Schema("X bias", "Y"))
def bias_split_gelu(node: Node) -> Lowering:
    """GEGLU (Shazeer, GLU Variants Improve Transformer, 2020)."""

    def lower(x: Tensor, bias: Tensor) -> Tensor:
        require(x.rank > 0 and sizes.equal(x.shape[-1] % 2, 0), "the last axis must be even")
        total, half = plus(x, bias), x.shape[-1] // 2
        halves = (narrowed(total, x.rank - 1, start, half) for start in (0, half))
        return pointwise(lambda value, gate: value * gelu_erf(gate), *halves)

    return lower


@microsoft("BiasAdd", schema=Schema("X bias skip", "Y"))
def bias_add(node: Node) -> Lowering:
    return lambda x, bias, skip: plus(plus(x, bias), skip)


@microsoft("TransposeMatMul", schema=Schema("A B", "Y", "alpha transA transB"))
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


_GROUP_NORM = "activation epsilon groups"


@microsoft(
    "GroupNorm",
    takes_target=True,
    schema=Schema("X gamma beta", "Y", f"{_GROUP_NORM} channels_last"),
)
@microsoft(
    "SkipGroupNorm",
    takes_target=True,
    schema=Schema("X gamma beta skip bias", "Y S", _GROUP_NORM, only={"channels_last": 1}),
)
def group_norm(node: Node) -> Lowering:
    normalise = define_as(node, "GroupNormalization", num_groups=node.attributes["groups"])
    is_last, activation = node.attributes.get("channels_last", 1), node.attributes["activation"]
    if activation not in (0, 1):
        raise Unsupported(f"activation={activation} is not implemented")

    def lower(
        target: Target, x: Tensor, gain: Tensor, shift: Tensor,
        skip: Tensor | None = None, bias: Tensor | None = None,
    ) -> Sequence[Tensor]:  # fmt: skip
        if skip and skip.rank == 2:  # one value for each image and channel
            skip = reshaped(skip, (skip.shape[0], *[1] * (x.rank - 2), skip.shape[1]))
        total = plus(plus(x, skip), bias)
        y = normalise(target, channels_first(total) if is_last else total, gain, shift)
        y = pointwise(swish, y) if activation else y
        return channels_last(y) if is_last else y, total

    return lower
