"""Software pipelining: splits a tile's fetches in two: the loads, and the arithmetic that has to wait for them.

With the multiplication of the step before in between, all loads of a step are under way at once.
"""

from collections.abc import Iterator, Sequence
from typing import TypeGuard

from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import (
    Branch,
    Checked,
    Const,
    Load,
    Reduction,
    Scalar,
    Select,
    choose,
    walk,
)
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.writing import syntax
from armnn_ep.kernels.writing.lanes import Lanes, alike, children
from armnn_ep.kernels.writing.writer import Writer


def prefetch(writer: Writer, condition: str, vectors: Sequence[Lanes]) -> list[dict[Lanes, str]]:
    """Writes the loads. For each vector, gives what to `assume` before its value is written."""
    names: dict[Lanes, str] = {}
    found: list[dict[Lanes, str]] = []
    for lanes in vectors:
        found.append({})
        inside, loads = _split(lanes)
        for loaded in loads:
            guarded = tuple(choose(inside, lane, 0) for lane in loaded)
            if guarded not in names:
                names[guarded] = writer.fresh("fetched")
                writer.line(f"{syntax.type_name(loaded[0].dtype, len(loaded))} {names[guarded]};")
            found[-1][loaded] = names[guarded]
    with writer.block(f"if ({condition})"):
        for guarded, name in names.items():
            writer.line(f"{name} = {writer.value(guarded)};")
    return found


def write_invariants(writer: Writer, *values: Scalar) -> None:
    """Works out a zero point, say, once. Only what is valid under any condition is moved."""
    valid: set[Scalar] = set()
    for value in sorted(walk(*values), key=lambda value: value.depth):
        if value.loops or not valid.issuperset(value.operands):
            continue
        if isinstance(value, Load):
            offset, count = value.offset, value.buffer.count
            is_valid = isinstance(offset, int) and 0 <= offset < sizes.bounds(count)[0]
        else:
            divides = value.op in ("divide", "fmod") and value.dtype.kind != "f"
            is_valid = not divides and not isinstance(value, Checked | Branch | Reduction)
        if is_valid:
            valid.add(value)
            writer.value((value,))


def is_masked(value: Scalar) -> TypeGuard[Branch]:
    """Whether it is zero unless a condition holds, which may be tested anywhere."""
    if not isinstance(value, Branch):
        return False
    return value.otherwise.literal == 0 and not sizes.reads_data(value.condition)


def _split(lanes: Lanes) -> tuple[Size, list[Lanes]]:
    """What to load early, and the one condition under which the lanes use all of it."""
    if all(isinstance(part, Branch | Load | Const) for part in walk(*lanes)):
        return 1, [lanes]
    if is_masked(first := lanes[0]) and all(map(is_masked, lanes)) and alike(lanes):
        then, _ = children(lanes)
        return first.condition, list(_loads(then))
    return 1, list(_loads(lanes))


def _loads(whole: Lanes) -> Iterator[Lanes]:
    """The vectors that the writer will load. A branch or a loop counts as one."""
    waiting, seen = [whole], {whole}
    for lanes in waiting:
        if not any(lane.loops for lane in lanes):
            continue
        if len(lanes) > 1 and (len(set(lanes)) == 1 or not alike(lanes)):
            parts: list[Lanes] = [(lane,) for lane in lanes]
        elif isinstance(lanes[0], Load | Branch | Reduction):
            yield lanes
            continue
        else:
            parts = children(lanes)
            if isinstance(lanes[0], Select) and len(set(parts[0])) > 1:
                parts[:1] = children(parts[0])  # Its mask compares whole vectors.
        waiting += [part for part in dict.fromkeys(parts) if part not in seen]
        seen.update(parts)
