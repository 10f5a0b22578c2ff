"""Operators from bytes to bytes, which ONNX Runtime's quantiser writes in its QOperator format.

Each dequantises its inputs, applies the float operator and quantises the result. Fusion keeps the
floats out of memory.
"""

from collections.abc import Callable

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require
from armnn_ep.ir.scalars import FLOAT32, Scalar, where
from armnn_ep.ir.tensors import Tensor
from armnn_ep.kernels.target import Target
from armnn_ep.ops.building import (
    axis_of,
    channels_first,
    channels_last,
    concatenated,
    output_type,
    pointwise,
    reduced,
    single,
)
from armnn_ep.ops.contrib.microsoft import microsoft
from armnn_ep.ops.nn.normalisation import softmax
from armnn_ep.ops.quantised.quantisation import dequantised, quantised
from armnn_ep.ops.registry import Lowering, define_as
from armnn_ep.ops.schemas import Schema

_BINARY = Schema("A A_scale A_zero_point B B_scale B_zero_point C_scale C_zero_point", "C")
_ACTIVATION = "X X_scale X_zero_point Y_scale Y_zero_point"
_POOL = "X x_scale x_zero_point y_scale y_zero_point"
_WINDOW = "auto_pad ceil_mode kernel_shape pads strides"


def _level(zero: Tensor | None) -> Scalar | float:
    return single(zero).cast(FLOAT32) if zero else 0.0


def _as_bytes(node: Node, x: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    return pointwise(lambda v: quantised(v / single(scale), _level(zero), output_type(node)), x)


def _rounded_last(node: Node, x: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    """Adds the zero point before rounding, as the CPU provider does in some operators."""
    return pointwise(lambda v: quantised(v / single(scale) + _level(zero), 0, output_type(node)), x)


def _between_bytes(
    node: Node, operate: Callable[..., Tensor], quantise: Callable[..., Tensor] = _as_bytes
) -> Lowering:
    def lower(
        target: Target, x: Tensor, x_scale: Tensor, x_zero: Tensor | None,
        y_scale: Tensor, y_zero: Tensor | None = None,
    ) -> Tensor:  # fmt: skip
        return quantise(node, operate(target, dequantised(x, x_scale, x_zero)), y_scale, y_zero)

    return lower


@microsoft("QLinearSigmoid", takes_target=True, schema=Schema(_ACTIVATION, "Y"))
@microsoft("QLinearLeakyRelu", takes_target=True, schema=Schema(_ACTIVATION, "Y", "alpha"))
@microsoft(
    "QLinearReduceMean",
    takes_target=True,
    schema=Schema(
        "data data_scale data_zero_point reduced_scale reduced_zero_point",
        "reduced",
        "axes keepdims",
    ),
)
def qlinear_unary(node: Node) -> Lowering:
    return _between_bytes(node, define_as(node, node.op_type.removeprefix("QLinear")))


@microsoft(
    "QLinearSoftmax",
    takes_target=True,
    schema=Schema("X X_scale x_zero_point y_scale y_zero_point", "Y", "axis opset"),
)
def qlinear_softmax(node: Node) -> Lowering:
    def operate(_: Target, x: Tensor) -> Tensor:
        axis = axis_of(node.attributes.get("axis", -1), x.rank)
        return softmax(x, range(axis, axis + 1 if node.attributes["opset"] >= 13 else x.rank))

    return _between_bytes(node, operate)


@microsoft(
    "QLinearAveragePool",
    takes_target=True,
    schema=Schema(_POOL, "Y", f"{_WINDOW} channels_last count_include_pad"),
)
def qlinear_average_pool(node: Node) -> Lowering:
    pool = define_as(node, "AveragePool")
    return _between_bytes(
        node,
        _on_channels_last(pool) if node.attributes.get("channels_last") else pool,
        _rounded_last,
    )


@microsoft("NhwcMaxPool", takes_target=True, schema=Schema("x", "y", f"{_WINDOW} dilations"))
def nhwc_max_pool(node: Node) -> Lowering:
    return _on_channels_last(define_as(node, "MaxPool"))


def _on_channels_last(pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda target, x: channels_last(pool(target, channels_first(x)))


@microsoft("QLinearGlobalAveragePool", schema=Schema(_POOL, "Y", "channels_last"))
def qlinear_global_average_pool(node: Node) -> Lowering:
    def lower(
        x: Tensor, x_scale: Tensor, x_zero: Tensor, y_scale: Tensor, y_zero: Tensor
    ) -> Tensor:
        axes = range(1, x.rank - 1) if node.attributes.get("channels_last") else range(2, x.rank)
        count = sizes.maximum(sizes.product(x.shape[axis] for axis in axes), 1)
        levels = pointwise(lambda v: v.cast(FLOAT32) - _level(x_zero), x)
        factor = single(x_scale) / (single(y_scale) * count)
        return pointwise(
            lambda total: quantised(total * factor, single(y_zero), x.dtype),
            reduced(levels, axes, "add"),
        )

    return lower


@microsoft("QLinearAdd", "QLinearMul", schema=_BINARY)
def qlinear_binary(node: Node) -> Lowering:
    operate = Scalar.__add__ if node.op_type == "QLinearAdd" else Scalar.__mul__

    def lower(
        a: Tensor, a_scale: Tensor, a_zero: Tensor | None,
        b: Tensor, b_scale: Tensor, b_zero: Tensor | None,
        c_scale: Tensor, c_zero: Tensor | None = None,
    ) -> Tensor:  # fmt: skip
        c = pointwise(operate, dequantised(a, a_scale, a_zero), dequantised(b, b_scale, b_zero))
        return _rounded_last(node, c, c_scale, c_zero)

    return lower


@microsoft(
    "QLinearWhere",
    schema=Schema(
        "condition X x_scale x_zero_point Y y_scale y_zero_point z_scale z_zero_point", "Z"
    ),
)
def qlinear_where(node: Node) -> Lowering:
    def lower(condition: Tensor, *rest: Tensor) -> Tensor:
        chosen = pointwise(where, condition, dequantised(*rest[:3]), dequantised(*rest[3:6]))
        return _as_bytes(node, chosen, *rest[6:])

    return lower


@microsoft("QLinearConcat", schema=Schema("Y_scale Y_zero_point inputs...", "Y", "axis"))
def qlinear_concat(node: Node) -> Lowering:
    def lower(scale: Tensor, zero: Tensor, *rest: Tensor) -> Tensor:
        require(len(rest) > 0 == len(rest) % 3, "each input needs a scale and a zero point")
        parts = [
            _as_bytes(node, dequantised(*rest[first : first + 3]), scale, zero)
            for first in range(0, len(rest), 3)
        ]
        return concatenated(parts, axis_of(node.attributes["axis"], parts[0].rank))

    return lower
