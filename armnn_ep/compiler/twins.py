"""Generates the kernels. Products that differ only in their buffers, as Q, K and V do, share a launch."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from armnn_ep import kernels
from armnn_ep.compiler.fusion import Group
from armnn_ep.ir.scalars import Scalar, walk
from armnn_ep.kernels import matmul
from armnn_ep.kernels.jobs import Buffer, Contraction, Job
from armnn_ep.kernels.signature import Kernel
from armnn_ep.kernels.targets import Target

MOST_TWINS, REACH = 4, 16  # REACH: how many jobs ahead to look


class Step(NamedTuple):
    kernel: Kernel
    groups: Sequence[Group]

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(node for group in self.groups for node in group.nodes)


def generate(groups: Sequence[Group], jobs: Sequence[Job], target: Target) -> Iterator[Step]:
    done: set[int] = set()
    for position, job in enumerate(jobs):
        if position in done:
            continue
        family = [position, *_siblings(jobs, position, done)] if not target.serial else [position]
        while len(family) > 1:
            made = [matmul.generate(jobs[i], target, len(family)) for i in family]  # type: ignore[arg-type]
            same = [
                i
                for i, each in zip(family, made, strict=True)
                if _launches(each) == _launches(made[0])
            ]
            if (
                same == family
                and 8 * len(made[0][0].slots) * len(family) <= target.device.max_argument_bytes
            ):
                break
            family = same if same != family else family[:-1]
        if len(family) == 1:
            made = [kernels.generate(job, target)]
        done.update(family)
        for first, *others in zip(*made, strict=True):
            yield Step(first.joined(others), [groups[i] for i in family])


def _launches(made: Sequence[Kernel]) -> list[object]:
    return [(kernel.name, kernel.groups) for kernel in made]


def _buffers(*values: Scalar) -> set[Buffer]:
    return {value.args[0] for value in walk(*values) if value.op == "load"}


def _siblings(jobs: Sequence[Job], position: int, done: set[int]) -> list[int]:
    """Later products of the same left side, which need nothing that is made in between."""
    first, found = jobs[position], []
    if not isinstance(first, Contraction) or first.softmax:
        return []
    written = {first.store.buffer}
    for later, job in enumerate(jobs[position + 1 : position + REACH], position + 1):
        if isinstance(job, Contraction) and not job.softmax and later not in done:
            alike = (
                _buffers(job.left) == _buffers(first.left)
                and job.columns.extents == first.columns.extents
            )
            if alike and not written & _buffers(job.left, job.right, job.store.value):
                found.append(later)
        written.add(job.store.buffer)
    return found[: MOST_TWINS - 1]
