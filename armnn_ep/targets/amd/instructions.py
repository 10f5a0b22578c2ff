"""The instructions that multiply halves and bytes, as the compilers spell them.

They are defined in AMD's "RDNA3 Instruction Set Architecture" reference guide. Their speeds are from
the table in https://gpuopen.com/learn/wmma_on_rdna3, over a compute unit's 128 float32 operations.
"""

from typing import NamedTuple

import numpy as np

from armnn_ep.ir.graph import DType
from armnn_ep.ir.scalars import FLOAT16

INT8 = np.dtype("int8")


class Instruction(NamedTuple):
    family: str
    dtype: DType  # of A and B; the sums are float32 or int32
    speed: int  # in multiples of float32's
    call: str  # {c} plus the product of {a} and {b}, which are words or vectors of them


DOT2 = Instruction(
    "dot2_f16", FLOAT16, 2, "__builtin_amdgcn_fdot2(as_half2({a}), as_half2({b}), {c}, false)"
)
# Mesa makes v_pk_fma_f16 of this. Its {c} is a pair of halves, for the even and the odd terms.
PACKED_FMA = Instruction("packed_f16", FLOAT16, 2, "as_half2({a}) * as_half2({b}) + {c}")
# Each `true` gives an operand a sign, and the last `false` turns saturation off.
SDOT4 = Instruction("dot4_i8", INT8, 4, "__builtin_amdgcn_sdot4({a}, {b}, {c}, false)")
SUDOT4 = SDOT4._replace(call="__builtin_amdgcn_sudot4(true, {a}, true, {b}, {c}, false)")
KHRONOS_DOT = SDOT4._replace(call="dot_4x8packed_ss_int(as_uint({a}), as_uint({b})) + {c}")

# These build only for waves of 32, which is ROCm's default on RDNA.
WMMA_F16 = Instruction(
    "wmma_f16",
    FLOAT16,
    4,
    "__builtin_amdgcn_wmma_f32_16x16x16_f16_w32(as_half16({a}), as_half16({b}), {c})",
)
WMMA_I8 = Instruction(
    "wmma_i8",
    INT8,
    4,
    "__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, {a}, true, {b}, {c}, false)",
)
