"""What work costs on an Xe-core, which Xe-LP calls a dual sub-slice. None of it is measured.

The counts are from "Intel Xe GPU Architecture" in the oneAPI GPU Optimization Guide. The clock and
the memory's rate are those of a Core i7-1165G7's data sheet. Latencies are round guesses.
"""

from armnn_ep.kernels.gemm.cost_model import Rates
from armnn_ep.kernels.target import ComputeUnit

EUS = 16  # in an Xe-core; each does 8 multiply-adds in a cycle
WIDE_EUS = 8  # from Xe2 on, each twice as wide
THREADS = 7 * EUS  # Arc has 8 in each. A thread runs one sub-group, in 4 KB of registers.
UNIT = ComputeUnit(
    multiply_adds=8 * EUS,
    busy_items=16 * THREADS // 2,
    registers=1024 * THREADS,
    local_bytes=128 * 1024,
)

_CYCLE_US, _MILLION_FLOATS_US = 1 / 1300, 4e6 / 68e3  # 1.3 GHz and 68 GB/s
_CYCLE_PS = _CYCLE_US * 1e6
LOCAL_RATES = Rates(
    multiply_add=_CYCLE_PS / UNIT.multiply_adds,
    local_read=_CYCLE_PS / 32,  # 128 bytes in a cycle
    fetch=_CYCLE_PS / 16,  # 64 bytes in a cycle
    result=_CYCLE_PS / 4,
    step_latency=100 * _CYCLE_US,
    fetch_latency=300 * _CYCLE_US,
    step_throughput=2 * _CYCLE_US,
    result_latency=8 * _CYCLE_US,
    handover=1000 * _CYCLE_US,
    memory=_MILLION_FLOATS_US,
    split_sum=_MILLION_FLOATS_US,
)

# As in generic/costs.py, but only thread tiles that fit the 64 words of a work-item at SIMD16.
LOCAL_TILES = (
    (64, 64, 16, 4, 4, 1), (128, 32, 16, 4, 4, 1), (64, 32, 32, 4, 4, 2), (32, 32, 16, 4, 4, 1),
    (32, 32, 32, 4, 4, 4), (16, 32, 32, 4, 4, 8), (4, 32, 64, 4, 4, 16),
)  # fmt: skip


def sub_group_rates(speed: float, itemsize: int) -> Rates:
    """Sub-groups read their operands from the cache, and never wait for each other."""
    return LOCAL_RATES.scaled(speed, itemsize)._replace(step_latency=0, memory=LOCAL_RATES.memory)
