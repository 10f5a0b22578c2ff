"""The sizes of a model's inputs, by name: those that the user asks for, and guesses for the rest."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from armnn_ep.compiler.fusion.guard_workload import REACH
from armnn_ep.ir.errors import InvalidInput

SEQUENCE, IMAGE = 16, 224
MAX_CASES, MAX_STEPS = 64, 8


class Span(NamedTuple):
    low: int
    high: int

    def at(self, share: float) -> int:
        """On a geometric scale. Both ends are valid sizes, so it keeps their common factor."""
        if share == 0 or self.low == self.high:
            return self.low
        unit, start = math.gcd(self.low, self.high) if self.low else 1, max(self.low, 1)
        return int(round(start * (self.high / start) ** share / unit) * unit)


Shapes: TypeAlias = Mapping[str, tuple[Span, ...]]


def parse(entries: Iterable[str]) -> Shapes:
    """Each is NAME=SIZE or NAME=LOW..HIGH, and a name may repeat. A ValueError says what is valid."""
    spans: dict[str, set[Span]] = {}
    for entry in entries:
        found = re.fullmatch(r"\s*(\S.*?)\s*=\s*([0-9]+)\s*(?:\.\.\s*([0-9]+)\s*)?", entry)
        if not found or (span := Span(int(found[2]), int(found[3] or found[2]))).low > span.high:
            raise ValueError("NAME=SIZE or NAME=LOW..HIGH, with whole numbers, such as batch=1..8")
        spans.setdefault(found[1], set()).add(span)
    if math.prod(map(len, spans.values())) > MAX_CASES:
        raise ValueError(f"at most {MAX_CASES} combinations of sizes; a range counts as one")
    return {name: tuple(sorted(each)) for name, each in spans.items()}


def has_ranges(shapes: Shapes) -> bool:
    return any(span.low < span.high for spans in shapes.values() for span in spans)


def cases(shapes: Shapes) -> Iterator[dict[str, int]]:
    """Every combination, smallest first. Its ranges rise together, by steps that one Plan spans."""
    for spans in itertools.product(*shapes.values()):
        growth = math.prod(max(span.high, 1) / max(span.low, 1) for span in spans)
        steps = min(max(1, math.ceil(math.log(growth, REACH))), MAX_STEPS)
        points = (tuple(span.at(step / steps) for span in spans) for step in range(steps + 1))
        yield from (dict(zip(shapes, point, strict=True)) for point in dict.fromkeys(points))


def is_fixed(size: Any) -> bool:
    return isinstance(size, int) and size >= 0


def size_name(value: Any, axis: int) -> str:
    """A size that has no name of its own, such as `-1` or `?`, is called `input:axis`."""
    size = value.shape[axis]
    return size if isinstance(size, str) and re.search("[A-Za-z]", size) else f"{value.name}:{axis}"


def size_of(value: Any, axis: int, sizes: dict[str, int]) -> int:
    """Of an input with a name and a shape. A guess is added to `sizes`."""
    if is_fixed(value.shape[axis]):
        return int(value.shape[axis])
    name = size_name(value, axis)
    if "+" in name and name not in sizes:  # "past + sequence", the length of a mask
        past = sum(size for other, size in sizes.items() if "past" in other and "+" not in other)
        return past + next(
            (size for other, size in sizes.items() if "sequence" in other and "past" not in other),
            SEQUENCE,
        )
    if "past" in name and "encoder" not in name:
        default = 0
    elif "batch" in name or axis == 0:
        default = 1
    elif len(value.shape) == 4 and "sequence" not in name:
        default = 3 if axis == 1 and value.shape[-1] not in (1, 3) else IMAGE
    else:
        default = SEQUENCE
    return sizes.setdefault(name, default)


def open_names(inputs: Iterable[Any]) -> list[str]:
    """Of the sizes that are not fixed."""
    axes = ((each, axis) for each in inputs for axis in range(len(each.shape or ())))
    return list(
        dict.fromkeys(size_name(v, axis) for v, axis in axes if not is_fixed(v.shape[axis]))
    )


def check_names(names: Iterable[str], inputs: Iterable[Any]) -> None:
    valid = open_names(inputs)
    if unknown := sorted(set(names).difference(valid)):
        listed = ", ".join(valid) or "all fixed"
        raise InvalidInput(f"the model has no size named {unknown[0]!r}. Its sizes are {listed}")
