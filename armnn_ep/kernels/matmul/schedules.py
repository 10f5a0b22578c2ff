"""Ranks the ways to run a product by a model of the time that each takes. The tuner may overrule."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import FLOAT16, FLOAT32, Scalar, arithmetic_type
from armnn_ep.kernels.jobs import Contraction
from armnn_ep.kernels.targets import Target


class Schedule(NamedTuple):
    family: str  # blocks, tiles, or for tensor cores the type of their operands: half or tf32
    rows: int
    columns: int
    depth: int
    unit_rows: int  # A unit is a work-item, or on tensor cores a warp.
    unit_columns: int
    teams: int = 1  # how many ways a group splits each step's depth
    parts: int = 1  # how many ways the launch splits the whole depth

    @property
    def name(self) -> str:
        return "{}-{}x{}x{}-{}x{}-{}-{}".format(*self)

    @property
    def items(self) -> int:
        units = self.rows // self.unit_rows * (self.columns // self.unit_columns) * self.teams
        return units if self.family == "tiles" else 32 * units

    def stage_bytes(self, element_bytes: int) -> int:
        """Of local memory for one step, whichever way the operands lie."""
        if self.family == "tiles":
            return self.depth * (self.rows + self.columns + 8) * element_bytes
        size = 2 if self.family == "half" else 4
        return sum(
            max(side * (self.depth * size + 16), self.depth * (side + 8) * size)
            for side in (self.rows, self.columns)
        )


class _Shape(NamedTuple):
    batch: int
    rows: int
    columns: int
    depth: int


# rows, columns, depth, unit rows, unit columns, teams
TILES = [
    (128, 128, 8, 8, 8, 1), (128, 128, 16, 8, 8, 1), (128, 64, 16, 8, 8, 1), (128, 64, 8, 8, 8, 1),
    (64, 128, 16, 8, 8, 1), (64, 64, 16, 8, 4, 1), (128, 32, 16, 8, 4, 1), (64, 64, 32, 8, 4, 2),
    (64, 32, 32, 4, 4, 2), (32, 32, 16, 4, 4, 1), (32, 32, 32, 4, 4, 4), (32, 32, 64, 4, 4, 4),
    (16, 32, 64, 4, 4, 8), (16, 32, 32, 4, 4, 8), (8, 32, 64, 4, 4, 16), (4, 32, 64, 4, 4, 16),
]  # fmt: skip
WARP_TILES = [
    (128, 128, 32, 64, 32, 1), (128, 64, 32, 64, 32, 1), (128, 32, 32, 32, 32, 1),
    (64, 64, 32, 32, 32, 1), (64, 64, 64, 32, 32, 2), (64, 32, 64, 32, 32, 2),
    (32, 32, 64, 32, 32, 4), (32, 32, 64, 16, 32, 4), (32, 32, 128, 16, 32, 4),
    (16, 32, 64, 16, 32, 4), (16, 32, 128, 16, 32, 8),
]  # fmt: skip
PARTS = (1, 2, 3, 4, 6, 8, 12, 16)


def choose_schedule(job: Contraction, target: Target, copies: int) -> tuple[str, Schedule]:
    """Also names the problem, coarsely enough that what was tuned serves similar sizes."""
    batch, rows, columns, depth = (
        max(1, sizes.hint(s.count)) for s in (job.batch, job.rows, job.columns, job.depth)
    )
    shape, family = _Shape(batch * copies, rows, columns, depth), _family(job, target)
    element_bytes = arithmetic_type(job.total.dtype).itemsize
    if family == "blocks":
        ranked = [
            Schedule(family, r, vectors * width, 1, r, width) for r, vectors, width in target.blocks
        ]
    else:
        fitting = _fitting(family, target, element_bytes, depth)
        ranked = sorted(fitting, key=lambda s: _microseconds(s, shape, target.device.compute_units))
    rounded = "x".join(str(round(2 ** (round(2 * math.log2(size)) / 2))) for size in shape)
    problem = f"{family} {job.total.dtype} {rounded} in {len(job.depth)}"
    if (trial := target.settings.trial) is not None:
        return problem, ranked[trial % len(ranked)]
    return problem, next(
        (s for s in ranked if s.name == target.settings.tuned.get(problem)), ranked[0]
    )


def _family(job: Contraction, target: Target) -> str:
    if not target.local_tiles:
        return "blocks"
    if target.tensor_cores and sizes.hint(job.depth.count) >= 16:
        if all(map(_exact_as_half, (job.left, job.right))) or (
            job.total.dtype == FLOAT32 and target.settings.half
        ):
            return "half"
        if job.total.dtype == FLOAT32 and target.settings.fast_math:
            return "tf32"
    return "tiles"


def _exact_as_half(value: Scalar) -> bool:
    """Halves, and 8-bit integers less their zero points."""
    if value.op == "choose":
        return all(map(_exact_as_half, value.args[1:]))
    if value.op == "subtract" and value.dtype.kind == "i":
        return all(map(_is_byte, value.args))
    return (
        value.dtype == FLOAT16
        or _is_byte(value)
        or (value.op == "cast" and value.args[0].dtype == FLOAT16 and value.dtype == FLOAT32)
    )


def _is_byte(value: Scalar) -> bool:
    if value.dtype.kind != "i" or value.dtype.itemsize != 4:
        return False
    return (
        -128 <= value.literal <= 255
        if value.op == "constant"
        else value.op == "cast" and value.args[0].dtype.itemsize == 1
    )


def _fitting(family: str, target: Target, element_bytes: int, depth: int) -> Iterator[Schedule]:
    for tile in TILES if family == "tiles" else WARP_TILES:
        schedule = Schedule(family, *tile)
        if family == "tf32":
            schedule = schedule._replace(depth=schedule.depth // 2)
        sums = (
            schedule.teams
            * schedule.rows
            * schedule.columns
            * element_bytes
            * (family == "tiles" and schedule.teams > 1)
        )
        if (
            schedule.items <= target.group
            and max(2 * schedule.stage_bytes(element_bytes), sums) <= target.device.local_memory
        ):
            yield from (
                schedule._replace(parts=p)
                for p in PARTS
                if p == 1 or 2 * p * schedule.depth <= depth
            )


class _Rates(NamedTuple):
    """In picoseconds of one compute unit, then in microseconds. Fitted on an H200."""

    multiply_add: float
    local_read: float
    fetch: float
    result: float
    step_latency: float
    step_throughput: float
    result_latency: float
    memory: float  # of the whole device, for a million elements


_RATES = {
    "tiles": _Rates(3.33, 5.08, 47.7, 45.1, 0.327, 0.156e-3, 0, 0.5),
    "half": _Rates(0.33, 10.3, 20.1, 79.8, 0.273, 0.062e-3, 0.0103, 0.98),
    "tf32": _Rates(
        0.66, 20.6, 40.2, 79.8, 0.273, 0.124e-3, 0.0103, 0.98
    ),  # half's, at half the rate
}
_LAUNCH = 6.5  # microseconds
_REGISTERS, _LOCAL_BYTES = 65536, 227_000  # of a compute unit


def _microseconds(schedule: Schedule, shape: _Shape, units: int) -> float:
    """The largest of three bounds, blended: the units' throughput, their latency, and memory."""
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
    waiting = math.ceil(each / resident) * (
        steps * step + rates.result_latency * area / schedule.items
    )

    results = shape.batch * shape.rows * shape.columns * 1e-6
    moving = rates.memory * (
        shape.batch * shape.rows * shape.depth * 1e-6 + results * schedule.parts
    )
    adding = _LAUNCH + results * (schedule.parts + 1) if schedule.parts > 1 else 0
    return math.hypot(work, waiting, moving) + adding
