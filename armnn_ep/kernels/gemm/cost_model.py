"""The time of a GEMM that stages tiles in local memory. Each target supplies the rates."""

import math
from typing import NamedTuple

from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.kernels.gemm.family import GemmShape
from armnn_ep.kernels.target import Target


class Rates(NamedTuple):
    # Picoseconds of one compute unit, for each:
    multiply_add: float
    local_read: float
    fetch: float  # element of A or B that it stages
    result: float
    # Microseconds that a work-group waits, for each:
    step_latency: float
    fetch_latency: float  # step, if one is fetched ahead; with more, they share it
    step_throughput: float  # multiply-add of one work-item
    result_latency: float  # result of one work-item
    handover: float  # further group, if a unit holds one at a time
    # Microseconds of the whole device, for each:
    memory: float  # million elements of A and of results
    split_sum: float  # million elements that the last kernel of split-K moves

    def scaled(self, speed: float, itemsize: int) -> "Rates":
        """Given float32's: for operands of this size, and arithmetic that is so many times as fast."""
        words = itemsize / 4
        return self._replace(
            multiply_add=self.multiply_add / speed,
            step_throughput=self.step_throughput / speed,
            local_read=self.local_read * words,
            fetch=self.fetch * words,
            memory=self.memory * words,
        )


def resident_by_registers(schedule: Schedule, most: int, target: Target) -> float:
    """How many work-groups a unit holds. Compilers take some 48 registers, and 1.3 for each sum."""
    sums = schedule.rows * schedule.columns * schedule.sliced_k / schedule.items
    return max(1, min(target.unit.registers // (schedule.items * (48 + 1.3 * sums)), most))


def microseconds(
    schedule: Schedule,
    shape: GemmShape,
    target: Target,
    rates: Rates,
    resident: float,
    speed: float = 1,
    ahead: int = 1,
) -> float:
    """Three bounds, blended: the units' throughput, their latency, and memory.

    `speed` is that of the family's arithmetic, and `ahead` how many steps it is fetching at once.
    """
    area = schedule.rows * schedule.columns
    tiles = math.ceil(shape.rows / schedule.rows) * math.ceil(shape.columns / schedule.columns)
    each = math.ceil(shape.batch * tiles * schedule.split_k / target.device.compute_units)
    steps = math.ceil(math.ceil(shape.k / schedule.k) / schedule.split_k)

    reads = area / schedule.subtile_rows + area / schedule.subtile_columns
    fetches = schedule.rows + schedule.columns
    per_term = area * rates.multiply_add + reads * rates.local_read + fetches * rates.fetch
    work = each * (steps * schedule.k * per_term + area * schedule.sliced_k * rates.result) * 1e-6

    step = rates.step_latency + rates.fetch_latency / ahead
    step += rates.step_throughput * schedule.k * area / schedule.items
    waves = math.ceil(each / resident)
    waiting = waves * (steps * step + rates.result_latency * area / schedule.items)

    results = shape.batch * shape.rows * shape.columns * 1e-6
    moving = rates.memory * (shape.batch * shape.rows * shape.k * 1e-6 + results * schedule.split_k)

    idling = (each - 1) * rates.handover if resident == 1 else 0
    total = math.hypot(work, waiting, moving) + idling
    if schedule.split_k == 1:
        return total
    adding = rates.split_sum * results * (schedule.split_k + 1)
    return total + target.launch_microseconds(2 * math.prod(shape) / speed) + adding
