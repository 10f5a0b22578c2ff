"""All the rounds of one or two kernels that repeat, such as a recurrent layer's steps, in one launch.

It is a megakernel whose stages take turns: each turn has its own groups, which wait for the last one's.
A persistent kernel's groups are so few that all run at once, and they stay for every round.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

from armnn_ep.ir import sizes
from armnn_ep.ir.plans.plan import Argument, Cost, ErrorWord, Launch, Number, Op, Round
from armnn_ep.ir.plans.size_program import SizeProgram
from armnn_ep.kernels.kernel import Kernel, hashed_name
from armnn_ep.kernels.reductions.recurrent_step import EACH_ROUND
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.templates import render
from armnn_ep.targets.nvidia import megakernel

PRELUDES = (*megakernel.PRELUDES, "targets/nvidia/preludes/persistent")


def can_join(kernels: Sequence[Kernel]) -> bool:
    """A turn of a pair waits for the other's groups, so each must have some."""
    is_pair = len(kernels) == 2 and all(each.family == "recurrent_step" for each in kernels)
    return bool(kernels[0].repeat) and (len(kernels) == 1 or is_pair)


def can_persist(kernels: Sequence[Kernel], target: Target) -> bool:
    groups = sum(sizes.bounds(each.groups)[1] for each in kernels)
    return groups <= target.resident_groups and all(EACH_ROUND in each.body for each in kernels)


def joined(
    kernels: Sequence[Kernel], stages: Sequence[Launch], program: SizeProgram, is_persistent: bool
) -> Launch:
    assert kernels[0].repeat
    rounds, add = program.size(kernels[0].repeat.times), functools.partial(program.emit, Op.ADD)
    own: dict[Argument, str] = {Round(): "round", ErrorWord(): "words"}
    parameters: dict[str, Argument] = {}
    names: list[list[str]] = []
    for number, (kernel, stage) in enumerate(zip(kernels, stages, strict=True)):
        names.append([])
        for each, argument in zip(kernel.all_declarations, stage.arguments, strict=True):
            names[-1].append(name := own.get(argument, f"{each.name}_of{number}"))
            if argument not in own:
                parameters[f"{each.type.removesuffix('restrict')} {name}"] = argument
    source = render(
        "targets/nvidia/persistent",
        definitions=[_definition(kernel, is_persistent) for kernel in kernels],
        is_persistent=is_persistent,
        parameters=parameters,
        arguments=names,
        pool=max(1, *map(megakernel.local_chunks, kernels)),
        alignment=max([16, *(a.alignment for kernel in kernels for a in kernel.local_arrays)]),
    )
    name, groups = hashed_name("rounds", source), functools.reduce(add, (s.groups for s in stages))
    counts = (Number(each, 4) for each in (rounds, stages[0].groups, groups))
    operations = functools.reduce(add, (stage.cost.operations for stage in stages))
    return replace(
        stages[0],
        name=name,
        source=source.replace("@", name),
        preludes=(*dict.fromkeys(each for stage in stages for each in stage.preludes), *PRELUDES),
        arguments=(*counts, ErrorWord(), *parameters.values()),
        groups=groups if is_persistent else program.emit(Op.MUL, groups, rounds),
        cost=Cost(program.emit(Op.MUL, operations, rounds), *stages[0].cost[1:]),
        stages=(replace(stages[0], repeats=(len(stages), rounds)), *stages[1:]),
    )


def _definition(kernel: Kernel, is_persistent: bool) -> str:
    if is_persistent:
        (number,) = (each.name for each in kernel.declarations if each.parameter == Round())
        loop = f"for (; start_round(turns, {number}); ++{number})"
        kernel = replace(kernel, body=kernel.body.replace(EACH_ROUND, loop))
    return megakernel.stage_definition(kernel, "const Turns *turns")
