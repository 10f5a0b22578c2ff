"""Quantised operators, in the affine scheme of Jacob et al. (2018): (q - zero point) * scale.

Weights stay packed: unpacking them is part of the GEMM's loads.
"""

from collections.abc import Sequence

import numpy as np

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import DType, Node
from armnn_ep.ir.guards import require, same
from armnn_ep.ir.scalars import FLOAT32, INT32, Scalar, call, where
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, MinMax, Tensor
from armnn_ep.ops.building import (
    axis_of,
    channels_first,
    channels_last,
    converted,
    expect_shape,
    output_type,
    pointwise,
    reduced,
    replaced,
    reshaped,
    single,
    stretched,
)
from armnn_ep.ops.math.matmul import matrix_product
from armnn_ep.ops.nn.convolution import convolved, with_bias
from armnn_ep.ops.nn.windows import padding_mode
from armnn_ep.ops.registry import Lowering, operator
from armnn_ep.ops.schemas import Schema

CONVOLUTION_ATTRIBUTES = "auto_pad dilations group kernel_shape pads strides"


def bit_field(byte: Scalar, number: Size, bits: int) -> Scalar:
    """Extracts one of the values that are packed into a byte, counting from the lowest bits."""
    return (
        byte if bits == 8 else call("shift_down", byte.cast(INT32), number * bits) & (2**bits - 1)
    )


def fields_of(packed: Tensor, count: Size, bits: int) -> Tensor:
    """The `count` values in each row of bytes."""
    per_byte = 8 // bits
    fits = packed.rank > 0 and sizes.equal(packed.shape[-1], sizes.ceil_div(count, per_byte))
    require(fits, f"a packed input must have {sizes.hint(count)} values in a row")
    return Computed(
        (*packed.shape[:-1], count),
        lambda i: bit_field(packed[(*i[:-1], i[-1] // per_byte)], i[-1] % per_byte, bits),
    )


def unpacked(packed: Tensor, shape: Sequence[Size], dtype: DType) -> Tensor:
    """A tensor of int4 or uint4."""

    def element(i: Index) -> Scalar:
        byte, half = sizes.divide(sizes.flatten(i, shape), 2)
        value = bit_field(packed[byte], half, 4)
        return ((value ^ 8) - 8 if dtype.kind == "i" else value).cast(dtype)

    return Computed(shape, element)


def parameter(values: Tensor, x: Tensor, index: Index, axis: int, block: int = 0) -> Scalar:
    """The scale or zero point of an element: per tensor, per axis or per block."""
    if not block and values.rank <= 1 and same(values.count, 1):
        return single(values)
    axis = axis_of(axis, x.rank)
    if not block:
        expect_shape(values, [x.shape[axis]], "a scale or zero point")
        return values[index[axis]]
    expect_shape(
        values,
        replaced(x.shape, axis, sizes.ceil_div(x.shape[axis], block)),
        "a scale or zero point",
    )
    return values[replaced(index, axis, index[axis] // block)]


def quantised(value: Scalar, zero: Scalar | float, dtype: DType) -> Scalar:
    limits, shifted = np.iinfo(dtype), call("rint", value.cast(FLOAT32)) + zero
    return call("minimum", where(shifted > limits.min, shifted, limits.min), limits.max).cast(dtype)


@operator("QuantizeLinear")
@operator(
    "QuantizeLinear", domain="com.microsoft", schema=Schema("x y_scale y_zero_point", "y", "axis")
)
def quantize_linear(node: Node) -> Lowering:
    layout = node.attributes.get("axis", 1), node.attributes.get("block_size", 0)

    def lower(x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
        def element(i: Index) -> Scalar:
            value = x[i].cast(FLOAT32) / parameter(scale, x, i, *layout)
            return quantised(
                value, parameter(zero, x, i, *layout) if zero else 0, output_type(node)
            )

        return Computed(x.shape, element)

    return lower


@operator("DequantizeLinear")
@operator(
    "DequantizeLinear", domain="com.microsoft", schema=Schema("x x_scale x_zero_point", "y", "axis")
)
def dequantize_linear(node: Node) -> Lowering:
    layout = node.attributes.get("axis", 1), node.attributes.get("block_size", 0)

    def lower(x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
        def element(i: Index) -> Scalar:
            value = (
                x[i].cast(FLOAT32) - parameter(zero, x, i, *layout) if zero else x[i].cast(FLOAT32)
            )
            return (value * parameter(scale, x, i, *layout)).rounded_to(output_type(node))

        return Computed(x.shape, element)

    return lower


def dynamically_quantised(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Bytes that span the range of x, their scale and their zero point."""
    dtype = np.dtype("uint8")
    # The largest of -x and of x, in one reduction.
    signed = Computed((2, *x.shape), lambda i: x[i[1:]] * (2 * i[0] - 1))
    pair = reshaped(reduced(signed, range(1, signed.rank), "maximum"), [2])
    min_max = MinMax(pointwise(lambda value: call("maximum", value, 0), pair), x)
    low, high = -min_max[0], min_max[1]
    scale = Computed((), lambda _: where(high.equals(low), 1, (high - low) / 255))
    zero = Computed((), lambda _: quantised(-low / scale[()], 0, dtype))
    return pointwise(lambda v, s, z: quantised(v / s, z, dtype), x, scale, zero), scale, zero


@operator("DynamicQuantizeLinear")
def dynamic_quantize_linear(node: Node) -> Lowering:
    return dynamically_quantised


def along(values: Tensor, trailing: int) -> Tensor:
    """Reshapes per-axis scales or zero points, to broadcast against an axis with `trailing` after it."""
    if values.rank > 1:
        return values
    return reshaped(values, () if same(values.count, 1) else (values.count, *[1] * trailing))


def dequantised(x: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    """In float32, with a scale and a zero point for the whole tensor or for each column."""

    def element(i: Index) -> Scalar:
        level = x[i].cast(FLOAT32)
        centred = level - parameter(zero, x, i, -1) if zero else level
        return centred * parameter(scale, x, i, -1)

    return Computed(x.shape, element)


def _centred(x: Tensor, zero: Tensor | None, trailing: int) -> Tensor:
    if not zero:
        return converted(x, INT32)
    offsets = along(zero, trailing)
    return Computed(x.shape, lambda i: x[i].cast(INT32) - stretched(offsets, i, x.shape))


def requantised(
    total: Tensor, a_scale: Tensor, b_scale: Tensor, y_scale: Tensor, y_zero: Tensor
) -> Tensor:
    def element(value: Scalar, a: Scalar, b: Scalar) -> Scalar:
        return quantised(
            value.cast(FLOAT32) * (a.cast(FLOAT32) * b / single(y_scale)),
            single(y_zero),
            y_zero.dtype,
        )

    return pointwise(element, total, a_scale, b_scale)


def integer_matmul(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    return matrix_product(_centred(a, a_zero, 1), _centred(b, b_zero, 0))


@operator("MatMulInteger")
def matmul_integer(node: Node) -> Lowering:
    return integer_matmul


@operator("QLinearMatMul")
def qlinear_matmul(node: Node) -> Lowering:
    def lower(
        a: Tensor,
        a_scale: Tensor,
        a_zero: Tensor,
        b: Tensor,
        b_scale: Tensor,
        b_zero: Tensor,
        *y: Tensor,
    ) -> Tensor:
        return requantised(
            integer_matmul(a, b, a_zero, b_zero), along(a_scale, 1), along(b_scale, 0), *y
        )

    return lower


@operator("ConvInteger")
def conv_integer(node: Node) -> Lowering:
    padding_mode(node)
    return lambda x, w, x_zero=None, w_zero=None: convolved(
        node, _centred(x, x_zero, x.rank - 2), _centred(w, w_zero, w.rank - 1)
    )


@operator("QLinearConv")
@operator(
    "QLinearConv",
    domain="com.microsoft",
    schema=Schema(
        "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B",
        "y",
        f"{CONVOLUTION_ATTRIBUTES} channels_last",
    ),
)
def qlinear_conv(node: Node) -> Lowering:
    integer, is_last = conv_integer(node), node.attributes.get("channels_last")

    def lower(
        x: Tensor, x_scale: Tensor, x_zero: Tensor, w: Tensor, w_scale: Tensor, w_zero: Tensor,
        y_scale: Tensor, y_zero: Tensor, bias: Tensor | None = None,
    ) -> Tensor:  # fmt: skip
        total = integer(channels_first(x) if is_last else x, w, x_zero, w_zero)
        assert isinstance(total, Tensor)
        scales = along(x_scale, x.rank - 2), along(w_scale, x.rank - 2)
        y = requantised(with_bias(total, bias), *scales, y_scale, y_zero)
        return channels_last(y) if is_last else y

    return lower
