"""Keeps the error of a float32 sum independent of its length.

An accumulator takes one run of terms. Then `CARRY`, in preludes/common.cl, adds it to a total,
with the compensation of Kahan summation.
"""

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import DType
from armnn_ep.ir.scalars import FLOAT32, arithmetic_type
from armnn_ep.ir.sizes import Size

RUN = 1024  # terms; if every addition rounds the same way, they end up 4e-5 off


def is_long(terms: Size, dtype: DType, run: int = RUN) -> bool:
    """Whether one accumulator may get more than a run, for some input."""
    return arithmetic_type(dtype) == FLOAT32 and sizes.bounds(terms)[1] > run
