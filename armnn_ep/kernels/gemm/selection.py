"""Ranks the schedules that fit a GEMM and the device. The tuner may overrule."""

import math
from typing import NamedTuple

from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.ir.plans.schedule import Choice, Problem
from armnn_ep.kernels.gemm.family import GemmFamily, GemmShape
from armnn_ep.kernels.gemm.matrix_vector import MatrixVector
from armnn_ep.kernels.target import Target


class Candidate(NamedTuple):
    choice: Choice
    family: GemmFamily
    microseconds: float  # an estimate


def choose_schedule(nest: GemmNest, target: Target, copies: int) -> Candidate:
    candidates, settings = ranked(nest, GemmShape.of(nest, copies), target), target.settings
    if settings.trial is not None:
        return candidates[settings.trial % len(candidates)]
    tuned = settings.tuned.get(candidates[0].choice.problem.name)
    return next((each for each in candidates if each.choice.schedule.name == tuned), candidates[0])


def ranked(nest: GemmNest, shape: GemmShape, target: Target) -> list[Candidate]:
    offered = (MatrixVector(), *target.gemm_families)
    usable = (f for f in offered if f.name not in target.settings.without_families)
    families = [family for family in usable if family.applies(nest, target)]
    first, *others = [f for f in families if f.name == target.settings.preferred_family] or families
    rounded = tuple(round(2 ** (round(2 * math.log2(size)) / 2)) for size in shape)
    problem = Problem(first.name, nest.total.dtype.name, rounded, len(nest.k))
    corrections = target.corrections.get(first.operand_type, {})
    candidates = (
        Candidate(
            Choice(problem, schedule),
            family,
            corrections.get(schedule.tile, 1) * family.cost(schedule, shape, target),
        )
        for family in (first, *others)
        if family.operand_type == first.operand_type
        for schedule in family.schedules(nest, shape, target)
    )
    return sorted(candidates, key=lambda each: each.microseconds)
