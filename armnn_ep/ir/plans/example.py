"""The inputs that a Plan is made for, and how closely it may keep to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import NamedTuple


class Generality(IntEnum):
    SPECIALISED = (
        0  # It takes sizes of 0 and 1 as literals, and guards whatever simplifies its code.
    )
    DYNAMIC = 1  # It does neither, but for the sizes that a Sample calls steady.
    FULLY_DYNAMIC = 2  # The same, but it serves only until there is a better one.


class NeedsData(Exception):
    """A size depends on an input's values, so compiling must wait for a run."""


def _unknown(_: int) -> int:
    raise NeedsData


@dataclass(frozen=True)
class Sample:
    """An input as it is now. Before the first run, only a fixed shape is known."""

    shape: tuple[int, ...]
    element: Callable[[int], int] = _unknown  # as an integer; for a float, its bits
    steady: tuple[int, ...] = ()  # the axes whose size has never changed


class Example(NamedTuple):
    """Samples as plain data, which outlives their run."""

    shapes: tuple[tuple[int, ...], ...]
    steady: tuple[tuple[int, ...], ...]
    elements: tuple[tuple[int, int, int], ...]  # those that sizes need: input, position and value
    generality: int

    @staticmethod
    def of(
        samples: Sequence[Sample], places: Sequence[Sequence[int]], generality: Generality
    ) -> "Example":
        """With the elements at these places, each of which starts with an input and a position."""
        return Example(
            tuple(sample.shape for sample in samples),
            tuple(sample.steady for sample in samples),
            tuple((n, at, samples[n].element(at)) for n, at, *_ in places),
            int(generality),
        )

    @property
    def samples(self) -> list[Sample]:
        pairs = enumerate(zip(self.shapes, self.steady, strict=True))
        return [Sample(shape, partial(self._element, n), steady) for n, (shape, steady) in pairs]

    def _element(self, number: int, position: int) -> int:
        found = [value for n, at, value in self.elements if (n, at) == (number, position)]
        return found[0] if found else _unknown(position)
