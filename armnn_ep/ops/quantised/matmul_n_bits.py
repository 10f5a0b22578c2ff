"""MatMulNBits. Its weights stay packed: unpacking them is part of the GEMM's loads."""

from collections.abc import Callable

import numpy as np

from armnn_ep.ir import sizes
from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require, same
from armnn_ep.ir.plans.speculations import Speculation
from armnn_ep.ir.scalars import FLOAT16, FLOAT32, Scalar, call, checked, choose, position
from armnn_ep.ir.sizes import Index, Shape, Size
from armnn_ep.ir.tensors import Computed, Constant, Gemm, Materialised, Tensor
from armnn_ep.kernels.target import Target
from armnn_ep.ops.building import (
    agreed,
    converted,
    expect_shape,
    filled,
    pointwise,
    reduced,
    reshaped,
)
from armnn_ep.ops.quantised.quantisation import bit_field
from armnn_ep.ops.registry import Lowering, operator
from armnn_ep.ops.schemas import Schema

INT8_LEVEL = 4  # of `accuracy_level`
ROW_MAGNITUDE = 2**14
MIN_SCALE = 2**-16  # float16 has 8 bits left there
Side = Callable[[Index, Index], Scalar]


def _packed_zero_points(zeros: Tensor, rows: Size, blocks: int, bits: int) -> Tensor:
    per_byte = 8 // bits
    width = -(-blocks // per_byte)
    require(sizes.equal(zeros.count, rows * width), "zero_points does not fit the weights")
    if isinstance(
        zeros, Constant
    ):  # A byte each, so that they are packed into panels like the scales.
        fields = zeros.array.reshape(-1, width, 1) >> np.arange(0, 8, bits, dtype=np.uint8) & (
            2**bits - 1
        )
        return Constant.table(fields.reshape(len(fields), -1)[:, :blocks])
    table = reshaped(zeros, (rows, width))
    return Computed(
        (rows, blocks), lambda i: bit_field(table[i[0], i[1] // per_byte], i[1] % per_byte, bits)
    )


def _gains_by_halves(a: Tensor, scales: Tensor, columns: int, target: Target) -> bool:
    """Whether matrix units would take them, and float16 keeps the digits of every column."""
    has_rows = sizes.hint(sizes.product(a.shape[:-1])) > target.most_rows_for_packed_weights
    has_units = any(family.operand_type == "float16" for family in target.gemm_families)
    may_assume = Speculation.HALF_RANGE in target.settings.speculations
    if not (has_rows and has_units and may_assume and isinstance(scales, Constant) and columns):
        return False
    largest = np.abs(scales.array).reshape(columns, -1).max(axis=1, initial=0)
    return bool(((largest == 0) | (largest >= MIN_SCALE)).all())


def _in_halves(shape: Shape, steps: Shape, a: Tensor, value: Side, weight: Side) -> Tensor:
    """Each row is scaled into float16's range by itself, so that a small one keeps its digits."""
    largest = reduced(a, [a.rank - 1], "maximum", abs)
    limits = np.finfo(FLOAT32)
    factors = Materialised(
        largest.shape,
        lambda i: (
            ROW_MAGNITUDE / call("minimum", call("maximum", largest[i], 1e-30), float(limits.max))
        ),
    )
    gemm = Gemm(shape, steps, lambda i, k: (value(i, k) * factors[i]).cast(FLOAT16), weight)
    return Computed(shape, lambda i: gemm[i].cast(FLOAT32) / factors[i])


@operator(
    "MatMulNBits",
    domain="com.microsoft",
    schema=Schema(
        "A B scales zero_points g_idx bias",
        "Y",
        "K N accuracy_level bits block_size",
        only={"weight_prepacked": 0},
    ),
    takes_target=True,
)
def matmul_n_bits(node: Node) -> Lowering:
    k_size, columns, bits, block = (
        node.attributes.get(name, 4) for name in ("K", "N", "bits", "block_size")
    )
    if bits not in (2, 4, 8) or block < 16 or block % 16:
        raise Unsupported(f"{bits} bits in blocks of {block} are not implemented")
    blocks, per_byte = -(-k_size // block), 8 // bits
    # That level allows operands of 8 bits. We go down to float16, where matrix units gain by it.
    may_round = node.attributes.get("accuracy_level") == INT8_LEVEL
    steps = (blocks, block // per_byte, per_byte)

    def lower(
        target: Target,
        a: Tensor,
        b: Tensor,
        scales: Tensor,
        zeros: Tensor | None = None,
        groups: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        require(a.rank > 0, "A cannot be a scalar")
        agreed(a.shape[-1], k_size, "inner sizes")
        shape, packed = (*a.shape[:-1], columns), (columns, *steps[:2])
        if bias:
            expect_shape(bias, [columns], "bias")
        if b.rank == 3 and same(b.count, 0):  # stands for a projection that is left out
            for extent, full in zip(b.shape, packed, strict=True):
                require(same(extent, 0) or same(extent, full), "an empty B has the wrong shape")
            return Computed(shape, lambda i: bias[i[-1]]) if bias else filled(shape, 0, a.dtype)
        b = reshaped(b, packed)
        given_scales, scales = scales, reshaped(scales, (columns, blocks))
        if zeros and zeros.dtype.kind == "f":
            zeros = reshaped(zeros, (columns, blocks))
        elif zeros:
            zeros = _packed_zero_points(zeros, columns, blocks, bits)

        if groups:
            fits = sizes.equal(groups.count, k_size) + sizes.equal(groups.count, blocks * block)
            require(fits * (groups.rank == 1), "g_idx must have one entry for each row of weights")

        def dequantised(column: Size, k: Index, group: Size) -> Scalar:
            level = bit_field(b[column, k[0], k[1]], k[2], bits).cast(FLOAT32)
            zero = zeros[column, group] if zeros else 2 ** (bits - 1)
            return (level - zero) * scales[column, group]

        def weight(i: Index, k: Index) -> Scalar:
            if not groups:
                return dequantised(i[-1], k, k[0])
            # GPTQ's activation order (Frantar et al., 2023): each row names the block of its scale.
            group = groups[sizes.minimum(sizes.flatten(k, steps), k_size - 1)]
            return checked(
                dequantised(i[-1], k, position(group, blocks)),
                (group >= 0) & (group < blocks),
                f"{node.label}: g_idx is out of range",
            )

        def value(i: Index, k: Index) -> Scalar:
            term = sizes.flatten(k, steps)
            return choose(term < k_size, a[(*i[:-1], term)], 0)

        if may_round and a.dtype == FLOAT32 and _gains_by_halves(a, given_scales, columns, target):
            gemm = _in_halves(shape, steps, a, value, weight)
        else:
            gemm = converted(Gemm(shape, steps, value, weight), a.dtype)
        return pointwise(Scalar.__add__, gemm, bias) if bias else gemm

    return lower
