"""What a GEMM multiplies with. These are those of Khronos's extensions; a vendor's are in its target."""

from typing import NamedTuple

import numpy as np

from armnn_ep.ir.graph import DType
from armnn_ep.ir.scalars import FLOAT16

HALVES = FLOAT16, FLOAT16
SIGNED, MIXED = ((np.dtype(a), np.dtype("int8")) for a in ("int8", "uint8"))


class Instruction(NamedTuple):
    family: str  # of the staged kernels that use it
    operands: tuple[DType, DType]  # the types of A and B; the sums are float32 or int32
    speed: int  # in multiples of float32's
    call: str  # {c} plus the product of {a} and {b}, which are words or vectors of them
    preludes: tuple[str, ...] = ()
    needs_opencl_3: bool = False


# Its {c} is a pair of halves, for the even and the odd terms.
PACKED_FMA = Instruction(
    "packed_f16",
    HALVES,
    2,
    "as_half2({a}) * as_half2({b}) + {c}",
    ("kernels/preludes/packed_halves",),
)
# From cl_khr_integer_dot_product, which some drivers declare for OpenCL C 3.0 alone.
SIGNED_DOT = Instruction(
    "dot4_i8", SIGNED, 4, "{c} + dot_4x8packed_ss_int(as_uint({a}), as_uint({b}))", (), True
)
MIXED_DOT = SIGNED_DOT._replace(operands=MIXED, call=SIGNED_DOT.call.replace("_ss_", "_us_"))
