"""Rates for a compute unit of RDNA, derived from AMD's published figures. None is measured.

The unit is that of AMD's "RDNA Architecture" white paper: two SIMDs of 32 lanes with 1,024 registers
a lane, and half of a work-group processor's 128 KB of LDS, which gives it 32 words a cycle. The clock
and the memory are from the specifications of the Radeon RX 6800 XT: 2.25 GHz, and 512 GB/s for 72
units. AMD publishes no latencies, so those are the generic target's, in cycles.
"""

from armnn_ep.kernels.gemm import cost_model
from armnn_ep.kernels.target import ComputeUnit
from armnn_ep.targets.generic import costs as generic

UNIT = ComputeUnit(
    multiply_adds=64, busy_items=512, registers=65536, local_bytes=65536, max_items=1024
)
# These two fetch so much for each work-item that a long sum takes up to all 256 registers.
_CROWDED = (64, 128, 16, 8, 8, 1), (128, 64, 16, 8, 8, 1)
LOCAL_TILES = tuple(tile for tile in generic.LOCAL_TILES if tile not in _CROWDED)

_CYCLE_US = 1 / 2250
_CYCLE_PS = _CYCLE_US * 1e6
_BYTES_PER_US = 512e3 / 72  # of memory, for each unit


def rates(units: int) -> cost_model.Rates:
    million_floats = 4e6 / (_BYTES_PER_US * units)
    return cost_model.Rates(
        multiply_add=_CYCLE_PS / UNIT.multiply_adds,
        local_read=_CYCLE_PS / 32,
        fetch=_CYCLE_PS / 8,  # L2 gives 16 slices of 128 bytes a cycle to those 72 units.
        result=_CYCLE_PS / 8,
        step_latency=50 * _CYCLE_US,
        fetch_latency=450 * _CYCLE_US,
        step_throughput=_CYCLE_US,
        result_latency=4 * _CYCLE_US,
        handover=1000 * _CYCLE_US,
        memory=million_floats,
        split_sum=million_floats,
    )
