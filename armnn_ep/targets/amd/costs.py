"""Rates for a compute unit of RDNA, derived from AMD's published figures. None is measured.

The unit is that of AMD's "RDNA Architecture" white paper: two SIMDs of 32 lanes with 1,024 registers
a lane, and half of a work-group processor's 128 KB of LDS, which gives it 32 words a cycle. The clock
and the memory are from the specifications of the Radeon RX 6800 XT: 2.25 GHz, and 512 GB/s for 72
units. AMD publishes no latencies, so those are the generic target's, in cycles.
"""

from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.kernels.gemm import cost_model
from armnn_ep.kernels.gemm.family import GemmShape
from armnn_ep.kernels.target import ComputeUnit, Target

UNIT = ComputeUnit(multiply_adds=64, busy_items=512, registers=65536, local_bytes=65536)
MAX_ITEMS = 1024  # on a unit: 16 waves on each SIMD

_CYCLE_US = 1 / 2250
_CYCLE_PS = _CYCLE_US * 1e6
_BYTES_PER_US = 512e3 / 72  # of memory, for each unit


def rates(units: int, itemsize: int = 4, speed: float = 1) -> cost_model.Rates:
    """For operands of this size, and arithmetic that is `speed` times as fast as float32's."""
    words, million_floats = itemsize / 4, 4e6 / (_BYTES_PER_US * units)
    return cost_model.Rates(
        multiply_add=_CYCLE_PS / (UNIT.multiply_adds * speed),
        local_read=_CYCLE_PS / 32 * words,
        fetch=_CYCLE_PS / 8 * words,  # L2 gives 16 slices of 128 bytes a cycle to those 72 units.
        result=_CYCLE_PS / 8,
        step_latency=50 * _CYCLE_US,
        fetch_latency=450 * _CYCLE_US,
        step_throughput=_CYCLE_US / speed,
        result_latency=4 * _CYCLE_US,
        handover=1000 * _CYCLE_US,
        memory=million_floats * words,
        split_sum=million_floats,
    )


def microseconds(
    schedule: Schedule, shape: GemmShape, target: Target, rates: cost_model.Rates, local_bytes: int
) -> float:
    """Of a schedule whose work-groups each take so much of the LDS."""
    most = min(MAX_ITEMS // schedule.items, UNIT.local_bytes / local_bytes)
    resident = cost_model.resident_by_registers(schedule, int(most), target)
    return cost_model.microseconds(schedule, shape, target, rates, resident)
