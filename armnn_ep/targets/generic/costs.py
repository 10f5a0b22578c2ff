"""Tiles and rates for a GPU that we know nothing about. None is measured.

They are those of a round-numbered compute unit: 64 multiply-adds, 32 words of local memory and 4
of global memory in each cycle, at 1 GHz, with 500 cycles to memory. The device has 100 GB/s.
"""

from armnn_ep.kernels.gemm.cost_model import Rates
from armnn_ep.kernels.target import ComputeUnit

UNIT = ComputeUnit(multiply_adds=64, busy_items=512, registers=65536, local_bytes=65536)

_CYCLE_PS, _CYCLE_US, _MILLION_FLOATS_US = 1000, 1e-3, 40
RATES = Rates(
    multiply_add=_CYCLE_PS / UNIT.multiply_adds,
    local_read=_CYCLE_PS / 32,
    fetch=_CYCLE_PS / 4,
    result=_CYCLE_PS / 4,
    step_latency=50 * _CYCLE_US,
    fetch_latency=450 * _CYCLE_US,
    step_throughput=_CYCLE_US,
    result_latency=4 * _CYCLE_US,
    handover=1000 * _CYCLE_US,
    memory=_MILLION_FLOATS_US,
    split_sum=_MILLION_FLOATS_US,
)

# Rows, columns, K, the thread tile's rows and columns, and sliced-K. They run from the largest that
# 32 KB and 256 work-items allow down to a matrix-vector product's.
LOCAL_TILES = (
    (128, 128, 8, 8, 8, 1), (128, 128, 16, 8, 8, 1), (64, 128, 16, 8, 8, 1), (128, 64, 16, 8, 8, 1),
    (128, 64, 8, 8, 8, 1), (64, 64, 16, 8, 4, 1), (128, 32, 16, 8, 4, 1), (64, 64, 32, 8, 4, 2),
    (32, 64, 32, 8, 4, 4), (64, 32, 32, 4, 4, 2), (32, 32, 16, 4, 4, 1), (32, 32, 32, 4, 4, 4),
    (32, 32, 64, 4, 4, 4), (16, 32, 64, 4, 4, 8), (16, 32, 32, 4, 4, 8), (8, 32, 64, 4, 4, 16),
    (4, 32, 64, 4, 4, 16),
)  # fmt: skip
# Rows, vectors and the vectors' width.
REGISTER_TILES = ((4, 2, 4), (4, 1, 4), (2, 2, 4), (8, 1, 4), (2, 4, 4), (1, 2, 4), (4, 4, 4))
