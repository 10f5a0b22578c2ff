"""Ranks the schedules that fit a GEMM and the device. The tuner may overrule."""

from collections.abc import Iterator, Sequence

from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.ir.plans.schedule import Problem, Schedule
from armnn_ep.kernels import selection
from armnn_ep.kernels.gemm.family import GemmFamily, GemmShape
from armnn_ep.kernels.gemm.matrix_vector import MatrixVector
from armnn_ep.kernels.target import Target


def choose_schedule(nest: GemmNest, target: Target, copies: int) -> selection.Selection[GemmFamily]:
    shape, families = GemmShape.of(nest, copies), _competing(nest, target)
    guesses = ranked(families, nest, shape, target)

    def options() -> Iterator[tuple[Schedule, GemmFamily]]:
        yield from guesses
        yield from ((s, f) for f in families for s in f.unranked_schedules(nest, shape, target))

    problem = Problem.of(families[0].name, nest.total.dtype.name, shape, len(nest.k))
    return selection.select(problem, options, target)


def ranked(
    families: Sequence[GemmFamily], nest: GemmNest, shape: GemmShape, target: Target
) -> list[tuple[Schedule, GemmFamily]]:
    offers = ((s, family) for family in families for s in family.schedules(nest, shape, target))
    return sorted(offers, key=lambda offer: offer[1].cost(offer[0], shape, target))


def _competing(nest: GemmNest, target: Target) -> list[GemmFamily]:
    offered = (MatrixVector(), *target.gemm_families)
    usable = (f for f in offered if f.name not in target.settings.without_families)
    families = [family for family in usable if family.applies(nest, target)]
    families = [f for f in families if f.name == target.settings.preferred_family] or families
    return [family for family in families if family.operand_type == families[0].operand_type]
