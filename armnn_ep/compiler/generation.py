"""Jobs to kernels. Equal work is generated once, and equal products of one input share a launch."""

import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from armnn_ep import kernels
from armnn_ep.compiler.fingerprint import Fingerprint
from armnn_ep.compiler.fusion import Group
from armnn_ep.ir.scalars import Scalar, walk
from armnn_ep.kernels import half_range
from armnn_ep.kernels.jobs import Buffer, Contraction, Job
from armnn_ep.kernels.signature import Kernel, RangeNumber
from armnn_ep.kernels.targets import Target

MOST_CLEARED = 64  # With their offsets, they fill the 1,024 bytes that any kernel can take.
MOST_TWINS, REACH = 4, 16  # REACH: how many jobs ahead to look for them


class Step(NamedTuple):
    kernel: Kernel
    groups: Sequence[Group]

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(node for group in self.groups for node in group.nodes)


def generate(groups: Sequence[Group], jobs: Sequence[Job], target: Target) -> Iterator[Step]:
    prints = [Fingerprint(job) for job in jobs]
    made: dict[Hashable, tuple[list[Kernel], Fingerprint]] = {}
    done: set[int] = set()
    yield from _clearings(groups, jobs)
    for position, job in enumerate(jobs):
        if position in done:
            continue
        # Launches are cheap on a CPU.
        twins = [position] if target.serial else _twins(jobs, prints, position, done)
        while True:
            key = prints[position].key, len(twins)
            if key not in made:
                made[key] = kernels.generate(job, target, len(twins)), prints[position]
            most = target.device.max_argument_bytes // (
                8 * max(len(kernel.slots) for kernel in made[key][0])
            )
            if len(twins) <= max(most, 1):
                break
            twins.pop()
        done.update(twins)
        for first, *others in zip(*(prints[i].adopt(*made[key]) for i in twins), strict=True):
            yield Step(first.joined(others), [groups[i] for i in twins])


def with_range_audit(steps: Sequence[Step], target: Target) -> list[Step]:
    tested = [s for s in steps for p in s.kernel.parameters if isinstance(p, RangeNumber)]
    if not tested:
        return list(steps)
    owner = dataclasses.replace(tested[-1].groups[0], part=None)
    return [*steps, Step(half_range.audit(len(tested), target.group), [owner])]


def _clearings(groups: Sequence[Group], jobs: Sequence[Job]) -> Iterator[Step]:
    """Kernels can only raise the extremes that they find, so a run starts by zeroing them."""
    found = [
        (job.store.extremes, Group.of(group.extremes))
        for job, group in zip(jobs, groups, strict=True)
        if job.store.extremes and group.extremes
    ]
    for start in range(0, len(found), MOST_CLEARED):
        buffers, owners = zip(*found[start : start + MOST_CLEARED], strict=True)
        yield Step(kernels.clearing(buffers), owners)


def _buffers(*values: Scalar) -> set[Buffer]:
    return {value.args[0] for value in walk(*values) if value.op == "load"}


def _twins(
    jobs: Sequence[Job], prints: Sequence[Fingerprint], position: int, done: set[int]
) -> list[int]:
    """This product, and later ones like it that need nothing which is made in between."""
    first, found = jobs[position], [position]
    written = {first.store.buffer, first.store.extremes}
    for later, job in enumerate(jobs[position + 1 : position + REACH], position + 1):
        if isinstance(job, Contraction) and isinstance(first, Contraction) and later not in done:
            alike = prints[later].key == prints[position].key and _buffers(job.left) == _buffers(
                first.left
            )
            # Two pointers to one buffer would break `restrict`.
            if alike and not written & {
                *_buffers(job.left, job.right, job.store.value),
                job.store.buffer,
            }:
                found.append(later)
        written |= {job.store.buffer, job.store.extremes}
    return found[:MOST_TWINS]
