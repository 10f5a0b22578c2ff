"""Places buffers in a few large arenas, so that those never alive together share memory.

The present sizes decide which buffer lies above which. The offsets that follow from that order are
computed at each run, so the placement is valid for any sizes. The order is that of
"greedy by size" in Pisarchyk and Lee, Efficient Memory Management for Deep Neural Net Inference (2020).
"""

import functools
import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from armnn_ep.ir import sizes
from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.graphs.nests import Buffer
from armnn_ep.ir.plans.plan import Op, Register
from armnn_ep.ir.plans.size_program import SizeProgram

ALIGNMENT = 256  # bytes
# Dynamic buffers are placed as if they were this much larger. Those tucked under a fixed one would
# otherwise outgrow it, as a key-value cache does, and push all else up.
GROWTH = 16


@dataclass(eq=False)
class _Interval:
    buffer: Buffer
    first: int
    last: int
    bytes: sizes.Size
    arena: int = 0
    start: int = 0
    end: int = 0
    neighbours: list["_Interval"] = field(default_factory=list)  # alive at the same time


@dataclass
class MemoryPlan:
    arenas: list[Register]  # bytes
    places: dict[Buffer, tuple[int, Register]]  # arena and offset in bytes
    live_bytes: list[Register]  # at each launch


def plan_memory(
    lifetimes: Mapping[Buffer, tuple[int, int]],
    program: SizeProgram,
    arena_limit: int,
    apart: Sequence[Collection[Buffer]] = (),
) -> MemoryPlan:
    """Each group of buffers in `apart` gets arenas of its own, after those of all others."""
    intervals = [
        _Interval(buffer, first, last, sizes.round_up(buffer.bytes, ALIGNMENT))
        for buffer, (first, last) in lifetimes.items()
    ]
    alive: list[_Interval] = []
    for interval in sorted(intervals, key=lambda interval: interval.first):
        alive = [other for other in alive if other.last >= interval.first]
        for other in alive:
            other.neighbours.append(interval)
            interval.neighbours.append(other)
        alive.append(interval)

    placed: set[_Interval] = set()
    spare = arena_limit // max(sum(sizes.hint(interval.bytes) for interval in intervals), 1)
    growth = max(1, min(GROWTH, spare))
    room = {s: sizes.hint(s.bytes) * (1 if isinstance(s.bytes, int) else growth) for s in intervals}
    groups = {buffer: number for number, group in enumerate(apart, 1) for buffer in group}
    for number in range(1 + len(apart)):
        first_arena = 1 + max((interval.arena for interval in placed), default=-1)
        members = (interval for interval in intervals if groups.get(interval.buffer, 0) == number)
        for interval in sorted(members, key=lambda interval: -room[interval]):
            interval.arena = first_arena
            neighbours = [other for other in interval.neighbours if other in placed]
            _place(interval, room[interval], neighbours, arena_limit)
            placed.add(interval)

    zero = program.size(0)
    plan = MemoryPlan(
        [zero] * (1 + max((interval.arena for interval in intervals), default=-1)),
        {},
        _live_bytes(intervals, program),
    )
    ends: dict[_Interval, Register] = {}
    for interval in sorted(intervals, key=lambda interval: interval.start):
        offset = zero
        for end in sorted(
            {ends[o] for o in interval.neighbours if o in ends and o.arena == interval.arena}
        ):
            offset = program.emit(Op.MAX, offset, end)
        ends[interval] = program.emit(Op.ADD, offset, program.size(interval.bytes))
        plan.places[interval.buffer] = interval.arena, offset
        plan.arenas[interval.arena] = program.emit(
            Op.MAX, plan.arenas[interval.arena], ends[interval]
        )
    for arena in plan.arenas:
        excess = program.emit(Op.ADD, arena, program.size(-arena_limit - 1))
        program.guard(program.emit(Op.NEGATIVE, excess), "an arena fits the largest buffer")
    return plan


def _live_bytes(intervals: list[_Interval], program: SizeProgram) -> list[Register]:
    changes: list[list[sizes.Size]] = [
        [] for _ in range(max((interval.last for interval in intervals), default=0) + 2)
    ]
    for interval in intervals:
        changes[max(interval.first, 0)].append(interval.buffer.bytes)
        changes[interval.last + 1].append(-interval.buffer.bytes)
    steps = (program.size(sizes.total(change)) for change in changes)
    return list(itertools.accumulate(steps, functools.partial(program.emit, Op.ADD)))


def _place(interval: _Interval, size: int, placed: list[_Interval], arena_limit: int) -> None:
    """The lowest gap, in the first arena that has one."""
    if size > arena_limit:
        raise InvalidInput(
            f"a tensor of {size} bytes exceeds the device's largest buffer, {arena_limit}"
        )
    while True:
        interval.start = 0
        for other in sorted(
            (o for o in placed if o.arena == interval.arena), key=lambda o: o.start
        ):
            if other.start >= interval.start + size:
                break
            interval.start = max(interval.start, other.end)
        interval.end = interval.start + size
        if interval.end <= arena_limit:
            return
        interval.arena += 1
