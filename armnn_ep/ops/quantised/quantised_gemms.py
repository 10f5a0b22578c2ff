"""ONNX Runtime's own products of bytes, which fuse the scaling and the bias that follow."""

from collections.abc import Sequence

from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require, same
from armnn_ep.ir.scalars import FLOAT32
from armnn_ep.ir.tensors import Tensor
from armnn_ep.ops.building import converted, filled, output_type, pointwise, single, transposed
from armnn_ep.ops.contrib.microsoft import microsoft, plus
from armnn_ep.ops.contrib.microsoft_attention import attention
from armnn_ep.ops.quantised.quantisation import (
    dequantised,
    dynamically_quantised,
    integer_matmul,
    requantised,
)
from armnn_ep.ops.registry import Lowering
from armnn_ep.ops.schemas import Schema


def _scaled(total: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
    return pointwise(
        lambda value, a, b: value.cast(FLOAT32) * (a.cast(FLOAT32) * b), total, a_scale, b_scale
    )


def _matmul_to_float(
    a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor,
    a_zero: Tensor | None = None, b_zero: Tensor | None = None, bias: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The scales broadcast as those of the Mul that was fused, so they may come in either order."""
    total = integer_matmul(a, b, a_zero, b_zero)
    scales = [filled((), single(s), s.dtype) if same(s.count, 1) else s for s in (a_scale, b_scale)]
    return converted(plus(_scaled(total, *scales), bias), b_scale.dtype)


@microsoft(
    "MatMulIntegerToFloat", schema=Schema("A B a_scale b_scale a_zero_point b_zero_point bias", "Y")
)
def matmul_integer_to_float(node: Node) -> Lowering:
    return _matmul_to_float


@microsoft("DynamicQuantizeMatMul", schema=Schema("A B b_scale b_zero_point bias", "Y"))
def dynamic_quantize_matmul(node: Node) -> Lowering:
    def lower(a: Tensor, b: Tensor, b_scale: Tensor, *rest: Tensor | None) -> Tensor:
        levels, scale, zero = dynamically_quantised(a)
        return _matmul_to_float(levels, b, scale, b_scale, zero, *rest)

    return lower


@microsoft(
    "QGemm",
    schema=Schema(
        "A a_scale a_zero_point B b_scale b_zero_point C y_scale y_zero_point",
        "Y",
        "alpha transA transB",
    ),
)
def qgemm(node: Node) -> Lowering:
    alpha = node.attributes.get("alpha", 1.0)
    if bool(node.input(7)) != bool(node.input(8)):
        raise Unsupported("only one of y_scale and y_zero_point is given")

    def lower(
        a: Tensor, a_scale: Tensor, a_zero: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor,
        c: Tensor | None = None, y_scale: Tensor | None = None, y_zero: Tensor | None = None,
    ) -> Tensor:  # fmt: skip
        require(a.rank == b.rank == 2, "A and B must be matrices")
        a, b = (
            transposed(x, (1, 0)) if node.attributes.get(f"trans{name}") else x
            for x, name in ((a, "A"), (b, "B"))
        )
        total = plus(integer_matmul(a, b, a_zero, b_zero), c)
        factor = filled((), single(a_scale) * alpha, FLOAT32)
        if y_scale and y_zero:
            return requantised(total, factor, b_scale, y_scale, y_zero)
        return _scaled(total, factor, b_scale)

    return lower


@microsoft(
    "QAttention",
    schema=Schema(
        "input weight bias input_scale weight_scale mask_index "
        "input_zero_point weight_zero_point past",
        "output present",
        "mask_filter_value num_heads scale unidirectional",
        only={"do_rotary": 0, "past_present_share_buffer": 0},
    ),
)
def qattention(node: Node) -> Lowering:
    attend = attention(node)

    def lower(
        x: Tensor, w: Tensor, bias: Tensor, x_scale: Tensor, w_scale: Tensor, *rest: Tensor | None
    ) -> Sequence[Tensor]:
        mask, x_zero, w_zero, past = (*rest, *[None] * 4)[:4]
        x, w = dequantised(x, x_scale, x_zero), dequantised(w, w_scale, w_zero)
        results = attend(x, w, bias, mask, past and converted(past, FLOAT32))
        assert isinstance(results, Sequence)
        return [converted(result, output_type(node)) for result in results]

    return lower
