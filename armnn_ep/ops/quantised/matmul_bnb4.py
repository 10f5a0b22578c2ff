"""MatMulBnb4: weights of four bits that pick a level, as in Dettmers et al., QLoRA (2023)."""

import numpy as np

from armnn_ep.ir import sizes
from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require
from armnn_ep.ir.scalars import Scalar, position
from armnn_ep.ir.sizes import Index
from armnn_ep.ir.tensors import Computed, Constant, Gemm, Materialised, Tensor
from armnn_ep.kernels.target import Target
from armnn_ep.ops.building import agreed, reshaped
from armnn_ep.ops.contrib.microsoft import microsoft
from armnn_ep.ops.quantised.quantisation import bit_field
from armnn_ep.ops.registry import Lowering
from armnn_ep.ops.schemas import Schema

# By quant_type: bitsandbytes' FP4, a sign and three bits, and NF4 from the paper's appendix E.
_LEVELS = {
    0: [sign * level / 12 for sign in (1, -1) for level in (0, 0.0625, 8, 12, 4, 6, 2, 3)],
    1: [
        -1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0,
        0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1,
    ],
}  # fmt: skip


@microsoft(
    "MatMulBnb4",
    schema=Schema("A B absmax", "Y", "K N block_size quant_type transB", inert="training_mode"),
    takes_target=True,
)
def matmul_bnb4(node: Node) -> Lowering:
    width, height, block, kind = (
        node.attributes[n] for n in ("K", "N", "block_size", "quant_type")
    )
    if kind not in _LEVELS or block < 2 or block % 2:
        raise Unsupported(f"quant_type={kind} in blocks of {block} is not implemented")
    is_forward = node.attributes.get("transB", 1)
    k_size, columns = (width, height) if is_forward else (height, width)
    # Where rows start with a block, K splits so that no index needs a division.
    steps = (width // block, block // 2, 2) if is_forward and width % block == 0 else (k_size,)

    def lower(target: Target, a: Tensor, b: Tensor, scales: Tensor) -> Tensor:
        require(a.rank > 0, "A cannot be a scalar")
        agreed(a.shape[-1], k_size, "inner sizes")
        b, scales = reshaped(b, [b.count]), reshaped(scales, [scales.count])
        require(b.count * 2 >= width * height, "B is too short")
        require(scales.count * block >= width * height, "absmax is too short")
        levels = Constant.table(np.array(_LEVELS[kind], np.float32))

        def weight(i: Index, k: Index) -> Scalar:
            inner = sizes.flatten(k, steps)
            flat = i[-1] * width + inner if is_forward else inner * width + i[-1]
            byte, half = sizes.divide(flat, 2)
            return levels[position(bit_field(b[byte], 1 - half, 4), 16)] * scales[flat // block]

        matrix = Computed((*steps, columns), lambda i: weight(i, i[:-1]))
        has_rows = sizes.hint(a.count) > target.most_rows_for_packed_weights * k_size
        if has_rows and 4 * width * height <= target.device.max_buffer // 4:
            matrix = Materialised(matrix.shape, matrix.__getitem__)  # unpacked once for all rows
        return Gemm(
            (*a.shape[:-1], columns),
            steps,
            lambda i, k: a[(*i[:-1], sizes.flatten(k, steps))],
            lambda i, k: matrix[(*k, i[-1])],
        )

    return lower
