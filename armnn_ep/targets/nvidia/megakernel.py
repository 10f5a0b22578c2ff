"""A megakernel runs several kernels, its stages, in one launch.

The work-groups of a stage wait on the device for those of the stage before. That relies on groups
starting in order, as the decoupled look-back of Merrill and Garland (2016) does.
"""

import functools
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from armnn_ep.ir.plans.plan import Argument, Cost, ErrorWord, Launch, Number, Op
from armnn_ep.ir.plans.size_program import SizeProgram
from armnn_ep.kernels.kernel import Kernel, hashed_name
from armnn_ep.kernels.templates import render

PRELUDES = ("targets/nvidia/preludes/memory_order", "targets/nvidia/preludes/megakernel")
MAX_STAGES = 16  # Each counts in 32 words of the `ErrorWord`'s counters.


def joined(kernels: Sequence[Kernel], stages: Sequence[Launch], program: SizeProgram) -> Launch:
    """It takes, for each stage, the count of groups up to its end, and then all their arguments."""
    # Memory is passed once, which makes the launch cheaper. Numbers may be equal only by chance.
    shared: dict[Hashable, tuple[int, Argument]] = {ErrorWord(): (0, ErrorWord())}

    def number(argument: Argument) -> int:
        key = object() if isinstance(argument, Number) else argument
        return shared.setdefault(key, (len(shared), argument))[0]

    source = _source(kernels, [list(map(number, stage.arguments)) for stage in stages])
    name = hashed_name("megakernel", source)
    add, larger = (functools.partial(program.emit, op) for op in (Op.ADD, Op.MAX))
    ends = list(itertools.accumulate((stage.groups for stage in stages), add))
    costs = zip(*(stage.cost for stage in stages), strict=True)
    return Launch(
        name=name,
        source=source.replace("@", name),
        preludes=(*dict.fromkeys(each for stage in stages for each in stage.preludes), *PRELUDES),
        arguments=(*(Number(end, 4) for end in ends), *(a for _, a in shared.values())),
        groups=ends[-1],
        group_size=max(stage.group_size for stage in stages),
        nodes=tuple(node for stage in stages for node in stage.nodes),
        cost=Cost(*map(functools.reduce, (add, add, larger), costs)),
        stages=tuple(stages),
    )


def local_chunks(kernel: Kernel) -> int:
    return sum(array.chunks for array in kernel.local_arrays)


def stage_definition(kernel: Kernel, *more_parameters: str) -> str:
    """As a function, which is given its group's number and a pool of local memory."""
    arrays, start = [], 0
    for array in sorted(kernel.local_arrays, key=lambda array: -array.alignment):
        pointer = f"local {array.type} *"
        arrays.append(f"{pointer}const {array.name} = ({pointer})(pool + {start});")
        start += array.chunks
    return kernel.definition("group", arrays, "int group", "local uint4 *pool", *more_parameters)


def _source(kernels: Sequence[Kernel], arguments: Sequence[Sequence[int]]) -> str:
    """`arguments` numbers those of each stage; 0 is the error word."""
    types = {0: "global void *"} | {
        number: "global void *" if "*" in declaration.type else f"{declaration.type} "
        for kernel, numbers in zip(kernels, arguments, strict=True)
        for declaration, number in zip(kernel.all_declarations, numbers, strict=True)
    }
    cases: dict[str, _Case] = {}
    for stage, kernel in enumerate(kernels):
        cases.setdefault(kernel.name, _Case(kernel, {})).stages[stage] = arguments[stage]
    return render(
        "targets/nvidia/megakernel",
        cases=cases.values(),
        length=len(kernels),
        types=types,
        pool=max(1, *map(local_chunks, kernels)),
        alignment=max([16, *(a.alignment for kernel in kernels for a in kernel.local_arrays)]),
    )


class _Case(NamedTuple):
    """The stages of one kernel share its code, which keeps the build short."""

    kernel: Kernel
    stages: dict[int, Sequence[int]]  # and their arguments

    @property
    def definition(self) -> str:
        return stage_definition(self.kernel)

    @property
    def arguments(self) -> Iterator[str]:
        for numbers in zip(*self.stages.values(), strict=True):
            pairs = zip(self.stages, numbers, strict=True)
            others = (
                f"progress.stage == {s} ? argument{n} : " for s, n in pairs if n != numbers[0]
            )
            yield f"{''.join(others)}argument{numbers[0]}"
