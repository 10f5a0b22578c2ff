"""Ranks the schedules that fit a product and the device. The tuner may overrule."""

import math
from collections.abc import Iterator

from armnn_ep.ir import sizes
from armnn_ep.ir.assumptions import Assumption
from armnn_ep.ir.guards import holds
from armnn_ep.ir.scalars import FLOAT16, FLOAT32, Scalar, arithmetic_type
from armnn_ep.ir.settings import Settings
from armnn_ep.kernels.jobs import Contraction
from armnn_ep.kernels.matmul import tensor_cores, tensor_maps
from armnn_ep.kernels.matmul.estimates import Shape, microseconds
from armnn_ep.kernels.matmul.operands import is_exact_as_half
from armnn_ep.kernels.matmul.schedules import (
    MAP_TILES,
    PARTS,
    TILES,
    WARP_TILES,
    WARPGROUP_TILES,
    Schedule,
)
from armnn_ep.kernels.targets import Target


def choose_schedule(job: Contraction, target: Target, copies: int) -> tuple[str, Schedule]:
    """Also names the problem, coarsely enough that what was tuned serves similar sizes."""
    batch, rows, columns, depth = (
        max(1, sizes.hint(s.count)) for s in (job.batch, job.rows, job.columns, job.depth)
    )
    shape, family = Shape(batch * copies, rows, columns, depth), _family(job, target)
    element_bytes = arithmetic_type(job.total.dtype).itemsize
    if family == "blocks":
        ranked = [
            Schedule(family, r, vectors * width, 1, r, width) for r, vectors, width in target.blocks
        ]
    else:
        tiles = list(_fitting(family, target, element_bytes))
        # Warpgroups cannot pause to carry their sums.
        has_warpgroups = (
            family == "half"
            and target.device.warpgroups
            and job.total.dtype.kind == "f"
            and holds(job.depth.count <= tensor_cores.longest_run(job, target))
        )
        if has_warpgroups:
            tiles += WARPGROUP_TILES
        fitting = [
            tile._replace(parts=parts)
            for tile in tiles
            for parts in PARTS
            if tile.items <= target.group and (parts == 1 or 2 * parts * tile.depth <= depth)
        ]
        if has_warpgroups and target.device.tensor_maps and tensor_maps.arrays(job):
            fitting += [tile for tile in MAP_TILES if tile.items <= target.device.max_work_group]
        ranked = sorted(fitting, key=lambda s: microseconds(s, shape, target.device))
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
        if all(_fits_half(side, target.settings) for side in (job.left, job.right)):
            return "half"
        # TF32 has the precision of float16 and the range of float32.
        if job.total.dtype == FLOAT16 or (
            job.total.dtype == FLOAT32 and target.settings.is_relaxed
        ):
            return "tf32"
    return "tiles"


def _fits_half(side: Scalar, settings: Settings) -> bool:
    if is_exact_as_half(side):
        return True
    if side.op == "choose":
        return all(_fits_half(each, settings) for each in side.args[1:])
    # A weight that could be kept as float16 already is.
    if Assumption.HALF_RANGE not in settings.assumptions or (
        side.op == "load" and side.args[0].weight
    ):
        return False
    is_widened = side.op == "cast" and side.args[0].dtype == FLOAT16
    return side.dtype == FLOAT16 or (side.dtype == FLOAT32 and (is_widened or settings.half))


def _fitting(family: str, target: Target, element_bytes: int) -> Iterator[Schedule]:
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
        if max(2 * schedule.stage_bytes(element_bytes), sums) <= target.device.local_memory:
            yield schedule
