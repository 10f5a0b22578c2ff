"""All the rounds of a kernel that repeats, such as the steps of a recurrent layer, in one launch.

It is a megakernel whose stages are the rounds: each has its own groups, which wait for the last one's.
A persistent kernel's groups are so few that all run at once, and they stay for every round.
"""

from dataclasses import replace

from armnn_ep.ir.plan import Argument, ErrorWord, Launch, Number, Op, Round
from armnn_ep.ir.size_program import SizeProgram
from armnn_ep.kernels.kernel import Kernel, hashed_name
from armnn_ep.kernels.recurrent_step import EACH_ROUND
from armnn_ep.kernels.templates import render
from armnn_ep.targets.nvidia import megakernel

PRELUDES = (*megakernel.PRELUDES, "targets/nvidia/preludes/rounds")


def joined(kernel: Kernel, stage: Launch, program: SizeProgram, is_persistent: bool) -> Launch:
    assert kernel.repeat
    rounds = program.size(kernel.repeat.times)
    own: dict[Argument, str] = {Round(): "round", ErrorWord(): "words"}
    pairs = list(zip(kernel.all_declarations, stage.arguments, strict=True))
    passed = [(declaration, argument) for declaration, argument in pairs if argument not in own]
    source = render(
        "targets/nvidia/rounds",
        definition=_persistent(kernel) if is_persistent else megakernel.stage_definition(kernel),
        is_persistent=is_persistent,
        parameters=[f"{d.type.removesuffix('restrict')} {d.name}" for d, _ in passed],
        arguments=[own.get(argument, declaration.name) for declaration, argument in pairs],
        pool=max(1, megakernel.local_chunks(kernel)),
        alignment=max([16, *(array.alignment for array in kernel.local_arrays)]),
    )
    name = hashed_name("rounds", source)
    counts = Number(stage.groups, 4), Number(rounds, 4)
    return replace(
        stage,
        name=name,
        source=source.replace("@", name),
        preludes=(*stage.preludes, *PRELUDES),
        arguments=(*counts, ErrorWord(), *(argument for _, argument in passed)),
        groups=stage.groups if is_persistent else program.emit(Op.MUL, stage.groups, rounds),
        cost=stage.cost._replace(operations=program.emit(Op.MUL, stage.cost.operations, rounds)),
        stages=(replace(stage, repeats=(1, rounds)),),
    )


def _persistent(kernel: Kernel) -> str:
    (number,) = (each.name for each in kernel.declarations if each.parameter == Round())
    loop = f"for (; start_round(words, {number}, groups, rounds); ++{number})"
    looping = replace(kernel, body=kernel.body.replace(EACH_ROUND, loop))
    return megakernel.stage_definition(looping, "int groups", "int rounds", "global int *words")
