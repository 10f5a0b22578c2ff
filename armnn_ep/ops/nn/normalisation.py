"""Softmax and the normalisations. Fusion makes each one kernel, so they are plain formulas."""

from collections.abc import Sequence

import numpy as np

from armnn_ep.ir import sizes
from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require
from armnn_ep.ir.scalars import FLOAT32, Scalar, call, reduce, where
from armnn_ep.ir.sizes import Index
from armnn_ep.ir.tensors import Computed, Softmax, Tensor
from armnn_ep.ops.building import (
    axes_of,
    axis_of,
    converted,
    expect_shape,
    mean,
    output_type,
    pointwise,
    reduced,
    replaced,
    reshaped,
    stretched,
)
from armnn_ep.ops.math.reductions import arg_extreme
from armnn_ep.ops.registry import Lowering, operator
from armnn_ep.ops.schemas import Schema
from armnn_ep.ops.shape.views import padded_element


def softmax(x: Tensor, axes: Sequence[int], logarithm: bool = False) -> Tensor:
    shifted = pointwise(Scalar.__sub__, x, reduced(x, axes, "maximum"))
    total = reduced(shifted, axes, "add", lambda v: call("exp", v))
    if logarithm:
        return pointwise(lambda v, s: v - call("log", s), shifted, total)
    weights = pointwise(lambda v, s: call("exp", v) * (1 / s), shifted, total)
    return Softmax(weights, x) if list(axes) == [x.rank - 1] else weights


@operator("Softmax", "LogSoftmax", "Hardmax")
def soft_or_hard_max(node: Node) -> Lowering:
    def lower(x: Tensor) -> Tensor:
        # Before opset 13, all axes from `axis` on count as one.
        axis = axis_of(node.attributes.get("axis", -1 if node.version >= 13 else 1), x.rank)
        end = axis + 1 if node.version >= 13 else x.rank
        if node.op_type != "Hardmax":
            return softmax(x, range(axis, end), node.op_type == "LogSoftmax")
        flat = reshaped(x, (*x.shape[:axis], sizes.product(x.shape[axis:end]), *x.shape[end:]))
        best = arg_extreme(flat, axis, "maximum")
        return reshaped(
            Computed(
                flat.shape, lambda i: best[replaced(i, axis, 0)].equals(i[axis]).cast(x.dtype)
            ),
            x.shape,
        )

    return lower


def standardised(
    x: Tensor, axes: Sequence[int], epsilon: float, centred: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, the mean and the inverse deviation. Two passes, so a large mean cancels nothing."""
    centre = mean(x, axes)
    spread = pointwise(Scalar.__sub__, x, centre) if centred else x
    inverse = pointwise(
        lambda v: 1 / call("sqrt", v + epsilon), mean(spread, axes, lambda v: v * v)
    )
    return pointwise(Scalar.__mul__, spread, inverse), centre, inverse


def scaled(x: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    def element(i: Index) -> Scalar:
        value = x[i] * stretched(scale, i, x.shape)
        return value + stretched(bias, i, x.shape) if bias else value

    return Computed(x.shape, element)


def per_channel(values: Tensor, x: Tensor) -> Tensor:
    require(x.rank >= 2, "the input must have a channel axis")
    expect_shape(values, x.shape[1:2], "a per-channel input")
    return reshaped(values, (values.count, *[1] * (x.rank - 2)))


# Statistics are never narrower than float32, whatever stash_type allows.
@operator("RMSNormalization")
@operator(
    "LayerNormalization",
    schema=Schema("X Scale B", "Y Mean InvStdDev", "axis epsilon", inert="stash_type"),
)
@operator(
    "SimplifiedLayerNormalization",
    schema=Schema("X scale", "Y inv_std_var", "axis epsilon", inert="stash_type"),
)
def layer_normalization(node: Node) -> Lowering:
    """Layer normalisation (Ba et al., 2016) and RMSNorm (Zhang and Sennrich, 2019)."""
    centred = node.op_type == "LayerNormalization"

    def lower(x: Tensor, scale: Tensor, bias: Tensor | None = None) -> Sequence[Tensor]:
        axes = range(axis_of(node.attributes.get("axis", -1), x.rank), x.rank)
        wide = converted(x, np.promote_types(x.dtype, FLOAT32))
        result, centre, inverse = standardised(
            wide, axes, node.attributes.get("epsilon", 1e-5), centred
        )
        results = [scaled(result, scale, bias), *([centre] if centred else []), inverse]
        return [
            converted(t, output_type(node, i)) if node.has_output(i) else t
            for i, t in enumerate(results)
        ]

    return lower


@operator("BatchNormalization", since=7)
def batch_normalization(node: Node) -> Lowering:
    if node.attributes.get("training_mode") or any(node.outputs[1:]):
        raise Unsupported("training mode stays on the CPU")
    epsilon = node.attributes.get("epsilon", 1e-5)

    def formula(x: Scalar, scale: Scalar, bias: Scalar, centre: Scalar, variance: Scalar) -> Scalar:
        wide = x.cast(np.promote_types(x.dtype, variance.dtype))
        return (
            (wide - centre) * (scale.cast(wide.dtype) / call("sqrt", variance + epsilon)) + bias
        ).cast(x.dtype)

    def lower(x: Tensor, *statistics: Tensor) -> Tensor:
        if node.attributes.get("spatial", 1) and x.rank != 1:
            statistics = tuple(per_channel(values, x) for values in statistics)
        return pointwise(formula, x, *statistics)

    return lower


@operator(
    "MeanVarianceNormalization",
    schema=Schema("input", "output", "across_channels normalize_variance axes epsilon"),
)
def mean_variance_normalization(node: Node) -> Lowering:
    """Before opset 9 it is ONNX Runtime's own, with two switches in place of `axes`."""
    epsilon = node.attributes.get("epsilon", 1e-9)
    usual = [0, 1, 2, 3] if node.attributes.get("across_channels") else [0, 2, 3]

    def lower(x: Tensor) -> Tensor:
        axes = axes_of(node.attributes.get("axes", [a for a in usual if a < x.rank]), x.rank)
        spread = pointwise(Scalar.__sub__, x, mean(x, axes))
        if not node.attributes.get("normalize_variance", 1):
            return spread
        return pointwise(
            lambda v, s: v / (call("sqrt", s) + epsilon),
            spread,
            mean(spread, axes, lambda v: v * v),
        )

    return lower


@operator("LpNormalization")
def lp_normalization(node: Node) -> Lowering:
    p = node.attributes.get("p", 2)
    if p not in (1, 2):
        raise Unsupported(f"p={p} is neither 1 nor 2")

    def lower(x: Tensor) -> Tensor:
        total = reduced(
            x,
            [axis_of(node.attributes.get("axis", -1), x.rank)],
            "add",
            abs if p == 1 else lambda v: v * v,
        )
        return pointwise(
            lambda v, s: where(s.equals(0), 0, v / (s if p == 1 else call("sqrt", s))), x, total
        )

    return lower


@operator("LRN")
def local_response_normalization(node: Node) -> Lowering:
    size = node.attributes["size"]
    alpha, beta, bias = (
        node.attributes.get(n, d) for n, d in (("alpha", 1e-4), ("beta", 0.75), ("bias", 1.0))
    )

    def lower(x: Tensor) -> Tensor:
        require(x.rank >= 2 and size > 0, "the input must have channels and the window a size")

        def element(i: Index) -> Scalar:
            def square(step: Index) -> Scalar:
                value = padded_element(x, replaced(i, 1, i[1] + step[0] - (size - 1) // 2), 0)
                return value * value

            return x[i] * call(
                "power", reduce("add", [size], square) * (alpha / size) + bias, -beta
            )

        return Computed(x.shape, element)

    return lower
