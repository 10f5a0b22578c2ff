"""Ranks the schedules that fit a GEMM and the device. The tuner may overrule."""

import math
from typing import NamedTuple

from armnn_ep.ir.nests import GemmNest
from armnn_ep.kernels.gemm.family import GemmFamily, GemmShape, Schedule
from armnn_ep.kernels.gemm.matrix_vector import MatrixVector
from armnn_ep.kernels.target import Target


class Choice(NamedTuple):
    problem: str  # named coarsely enough that what was tuned serves similar sizes
    family: GemmFamily
    schedule: Schedule


def choose_schedule(nest: GemmNest, target: Target, copies: int) -> Choice:
    choices, settings = ranked(nest, GemmShape.of(nest, copies), target), target.settings
    if settings.trial is not None:
        return choices[settings.trial % len(choices)]
    tuned = (each for each in choices if each.schedule.name == settings.tuned.get(each.problem))
    return next(tuned, choices[0])


def ranked(nest: GemmNest, shape: GemmShape, target: Target) -> list[Choice]:
    offered = (MatrixVector(), *target.gemm_families)
    usable = (f for f in offered if f.name not in target.settings.without_families)
    families = [family for family in usable if family.applies(nest, target)]
    first, *others = [f for f in families if f.name == target.settings.preferred_family] or families
    rounded = "x".join(str(round(2 ** (round(2 * math.log2(size)) / 2))) for size in shape)
    problem = f"{first.name} {nest.total.dtype} {rounded} in {len(nest.k)}"
    choices = (
        Choice(problem, family, schedule)
        for family in (first, *others)
        if family.operand_type == first.operand_type
        for schedule in family.schedules(nest, shape, target)
    )
    corrections = target.corrections.get(first.operand_type, {})

    def cost(each: Choice) -> float:
        factor = corrections.get(each.schedule.tile, 1)
        return factor * each.family.cost(each.schedule, shape, target)

    return sorted(choices, key=cost)


def multiplications_of(problem: str) -> int:
    """Roughly, as its name has them."""
    return math.prod(map(int, problem.split()[2].split("x")))
