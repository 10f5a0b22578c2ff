"""A model of the time that a schedule takes on a GPU."""

import math
from typing import NamedTuple

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.kernels import chains
from armnn_ep.kernels.matmul.schedules import Schedule


class Shape(NamedTuple):
    batch: int
    rows: int
    columns: int
    depth: int


class _Rates(NamedTuple):
    """In picoseconds of one compute unit, then in microseconds. Fitted on an H100 and an H200."""

    multiply_add: float
    local_read: float
    fetch: float
    result: float
    step_latency: float
    step_throughput: float
    result_latency: float
    memory: float  # of the whole device, for a million elements


_RATES = {
    "tiles": _Rates(2.07, 6.55, 39.3, 65.5, 0.396, 0.31e-3, 0.0027, 0.74),
    "half": _Rates(0.33, 10.3, 20.1, 79.8, 0.273, 0.062e-3, 0.0103, 0.98),
    "warpgroups": _Rates(0, 0, 18.4, 188, 0.096, 0, 0.041, 0.5),
    "tf32": _Rates(0.66, 20.6, 40.2, 79.8, 0.273, 0.124e-3, 0.0103, 0.98),  # from half's
}
_LAUNCH = 8  # microseconds, for the host and the device together
_LINK = 2.5  # what a kernel in a chain adds instead
_HANDOVER = 3  # microseconds that a unit idles between two groups, if it holds one at a time
_FETCH = 0.61  # microseconds for a step to arrive
_MAPS_START, _MAPS_STEP, _MAPS_RESULT = 3, 1.9e-5, 1.5e-4  # microseconds, the last two for each sum
_REGISTERS, _LOCAL_BYTES = 65536, 227_000  # of a compute unit


def microseconds(schedule: Schedule, shape: Shape, device: DeviceInfo) -> float:
    """The largest of three bounds, blended: the units' throughput, their latency, and memory."""
    units = device.compute_units
    if schedule.family == "maps":
        return _with_maps(schedule, shape, units)
    rates, area = _RATES[schedule.family], schedule.rows * schedule.columns
    groups = (
        shape.batch
        * math.ceil(shape.rows / schedule.rows)
        * math.ceil(shape.columns / schedule.columns)
        * schedule.parts
    )
    each, steps = (
        math.ceil(groups / units),
        math.ceil(math.ceil(shape.depth / schedule.depth) / schedule.parts),
    )
    reads = area / schedule.unit_rows + area / schedule.unit_columns
    per_depth = (
        area * rates.multiply_add
        + reads * rates.local_read
        + (schedule.rows + schedule.columns) * rates.fetch
    )
    work = each * (steps * schedule.depth * per_depth + area * schedule.teams * rates.result) * 1e-6

    sums = area * schedule.teams / schedule.items
    most = (
        16
        if schedule.family == "tiles"
        else _LOCAL_BYTES // min(3 * schedule.stage_bytes(4), 48_000)
    )
    resident = max(1, min(_REGISTERS // (schedule.items * (48 + 1.3 * sums)), most))
    step = rates.step_latency + rates.step_throughput * schedule.depth * area / schedule.items
    if schedule.stages:
        resident = _LOCAL_BYTES // (schedule.stages * schedule.stage_bytes(2))
        step += _FETCH / schedule.ahead
    waiting = math.ceil(each / resident) * (
        steps * step + rates.result_latency * area / schedule.items
    )

    results = shape.batch * shape.rows * shape.columns * 1e-6
    moving = rates.memory * (
        shape.batch * shape.rows * shape.depth * 1e-6 + results * schedule.parts
    )
    is_link = chains.is_brief(2 * math.prod(shape), schedule.family != "tiles", device)
    adding = (_LINK if is_link else _LAUNCH) + results * (schedule.parts + 1)
    idling = (each - 1) * _HANDOVER if resident == 1 else 0
    return math.hypot(work, waiting, moving) + adding * (schedule.parts > 1) + idling


def _with_maps(schedule: Schedule, shape: Shape, units: int) -> float:
    """A unit works at nearly full rate, so what counts is how evenly the tiles go round."""
    tiles = math.ceil(shape.rows / schedule.rows) * math.ceil(shape.columns / schedule.columns)
    each = math.ceil(tiles / max(units // shape.batch, 1))
    per_sum = math.ceil(shape.depth / schedule.depth) * _MAPS_STEP + _MAPS_RESULT
    return _MAPS_START + each * schedule.rows * schedule.columns * per_sum
