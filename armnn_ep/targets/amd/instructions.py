"""The instructions that multiply halves and bytes, as ROCm's compiler spells them.

They are defined in AMD's reference guides to the instruction sets of RDNA 3 and 4. Their speeds are from
the table in https://gpuopen.com/learn/wmma_on_rdna3, over a compute unit's 128 float32 operations.
"""

from armnn_ep.kernels.gemm.instructions import HALVES, SIGNED, Instruction

_HALF = ("targets/amd/preludes/half",)

# Even small whole sums of this are inexact (ROCm/rocm-systems, issue 12056).
DOT2 = Instruction(
    "dot2_f16", HALVES, 2, "__builtin_amdgcn_fdot2(as_half2({a}), as_half2({b}), {c}, false)", _HALF
)
# Each `true` gives an operand a sign, and the last `false` turns saturation off. RDNA 2 cannot mix signs.
SDOT4 = Instruction("dot4_i8", SIGNED, 4, "__builtin_amdgcn_sdot4({a}, {b}, {c}, false)")
SUDOT4 = SDOT4._replace(call="__builtin_amdgcn_sudot4(true, {a}, true, {b}, {c}, false)")

# These build only for waves of 32, which is ROCm's default on RDNA.
_F16 = "__builtin_amdgcn_wmma_f32_16x16x16_f16_w32"
_I8 = "__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32"
WMMA_F16 = Instruction("wmma_f16", HALVES, 4, _F16 + "(as_half16({a}), as_half16({b}), {c})", _HALF)
WMMA_I8 = Instruction("wmma_i8", SIGNED, 4, _I8 + "(true, {a}, true, {b}, {c}, false)")
# RDNA 4 doubles the rate of halves, and doubles it again for bytes.
WMMA12_F16 = WMMA_F16._replace(speed=8, call=_F16 + "_gfx12(as_half8({a}), as_half8({b}), {c})")
WMMA12_I8 = WMMA_I8._replace(speed=16, call=_I8 + "_gfx12(true, {a}, true, {b}, {c}, false)")
