"""Places buffers in a few large arenas, so that those never alive together share memory.

The present sizes decide which buffer lies above which. The offsets that follow from that order are
computed at each run, so the placement is valid for any sizes.
"""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field

from armnn_ep.compiler.program import Program
from armnn_ep.ir import sizes
from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.plan import Op, Register
from armnn_ep.kernels.jobs import Buffer

ALIGNMENT = 256  # bytes
# Dynamic buffers are placed as if they were this much larger. Those tucked under a fixed one would
# otherwise outgrow it, as a key-value cache does, and push all else up.
GROWTH = 16


@dataclass(eq=False)
class _Slot:
    buffer: Buffer
    first: int
    last: int
    bytes: sizes.Size
    arena: int = 0
    start: int = 0
    end: int = 0
    neighbours: list["_Slot"] = field(default_factory=list)  # alive at the same time


@dataclass
class MemoryPlan:
    arenas: list[Register]  # bytes
    places: dict[Buffer, tuple[int, Register]]  # arena and offset in bytes
    live_bytes: list[Register]  # at each launch


def plan_memory(
    lifetimes: Mapping[Buffer, tuple[int, int]], program: Program, arena_limit: int
) -> MemoryPlan:
    slots = [
        _Slot(buffer, first, last, sizes.round_up(buffer.bytes, ALIGNMENT))
        for buffer, (first, last) in lifetimes.items()
    ]
    alive: list[_Slot] = []
    for slot in sorted(slots, key=lambda slot: slot.first):
        alive = [other for other in alive if other.last >= slot.first]
        for other in alive:
            other.neighbours.append(slot)
            slot.neighbours.append(other)
        alive.append(slot)

    placed: set[_Slot] = set()
    spare = arena_limit // max(sum(sizes.hint(slot.bytes) for slot in slots), 1)
    growth = max(1, min(GROWTH, spare))
    room = {s: sizes.hint(s.bytes) * (1 if isinstance(s.bytes, int) else growth) for s in slots}
    for slot in sorted(slots, key=lambda slot: -room[slot]):
        _place(slot, room[slot], [o for o in slot.neighbours if o in placed], arena_limit)
        placed.add(slot)

    zero = program.size(0)
    plan = MemoryPlan(
        [zero] * (1 + max((slot.arena for slot in slots), default=-1)),
        {},
        _live_bytes(slots, program),
    )
    ends: dict[_Slot, Register] = {}
    for slot in sorted(slots, key=lambda slot: slot.start):
        offset = zero
        for end in sorted(
            {ends[o] for o in slot.neighbours if o in ends and o.arena == slot.arena}
        ):
            offset = program.emit(Op.MAX, offset, end)
        ends[slot] = program.emit(Op.ADD, offset, program.size(slot.bytes))
        plan.places[slot.buffer] = slot.arena, offset
        plan.arenas[slot.arena] = program.emit(Op.MAX, plan.arenas[slot.arena], ends[slot])
    for arena in plan.arenas:
        excess = program.emit(Op.ADD, arena, program.size(-arena_limit - 1))
        program.emit(Op.GUARD, program.emit(Op.NEGATIVE, excess))
    return plan


def _live_bytes(slots: list[_Slot], program: Program) -> list[Register]:
    changes: list[list[sizes.Size]] = [
        [] for _ in range(max((slot.last for slot in slots), default=0) + 2)
    ]
    for slot in slots:
        changes[max(slot.first, 0)].append(slot.buffer.bytes)
        changes[slot.last + 1].append(-slot.buffer.bytes)
    steps = (program.size(sizes.total(change)) for change in changes)
    return list(itertools.accumulate(steps, functools.partial(program.emit, Op.ADD)))


def _place(slot: _Slot, size: int, placed: list[_Slot], arena_limit: int) -> None:
    """The lowest gap, in the first arena that has one."""
    if size > arena_limit:
        raise InvalidInput(
            f"a tensor of {size} bytes exceeds the device's largest buffer, {arena_limit}"
        )
    while True:
        slot.start = 0
        for other in sorted((o for o in placed if o.arena == slot.arena), key=lambda o: o.start):
            if other.start >= slot.start + size:
                break
            slot.start = max(slot.start, other.end)
        slot.end = slot.start + size
        if slot.end <= arena_limit:
            return
        slot.arena += 1
