"""Which outputs would match whether or not the model was computed rightly."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.graph import Array
from armnn_ep.tools.sessions import run

DRAWS = 4
Feeds = Mapping[str, Any]


@dataclass(frozen=True)
class Trial:
    feeds: Feeds
    expected: list[Any]
    doubts: list[str | None]  # for each output, why a match would prove nothing


def given_trial(cpu: Any, feeds: Feeds) -> Trial:
    """A trial on the user's inputs. They may mean an output to be constant or empty, so that counts."""
    expected = run(cpu, feeds)
    return Trial(feeds, expected, [_not_numbers(_elements(output)) for output in expected])


def generated_trial(cpu: Any, draw: Callable[[int], Feeds], given: int) -> Trial:
    """The first of a few draws of inputs that can prove something. `given` inputs are the user's."""
    first = draw(0)
    if len(first) == given:
        return given_trial(cpu, first)
    draws = [(first, run(cpu, first))]
    for seed in range(1, DRAWS):
        feeds = draw(seed)
        # An output may rightly ignore the generated inputs, if the user gave the others.
        if not given and any(not np.array_equal(feeds[name], first[name]) for name in first):
            with contextlib.suppress(InvalidInput):
                draws.append((feeds, run(cpu, feeds)))
        trials = [Trial(*each, list(_doubts(each[1], draws))) for each in draws]
        if telling := [trial for trial in trials if not all(trial.doubts)]:
            return telling[0]
    return trials[0]


def _doubts(
    outputs: Sequence[Any], draws: Sequence[tuple[Feeds, list[Any]]]
) -> Iterator[str | None]:
    for output, *drawn in zip(outputs, *(each for _, each in draws), strict=True):
        values = _elements(output)
        if not values.size:
            yield "empty"
        elif doubt := _not_numbers(values):
            yield doubt
        elif len(drawn) > 1:
            varies = not all(_same(output, other) for other in drawn)
            yield None if varies and _numbers(values).astype(bool).any() else "constant"
        else:
            numbers = _numbers(values)
            uniform = (numbers == numbers[0]).all() and (values.size > 1 or not numbers[0])
            yield "constant" if uniform else None


def _not_numbers(values: Array) -> str | None:
    return "all NaN or infinite" if values.size and not _numbers(values).size else None


def _numbers(values: Array) -> Array:
    return values[np.isfinite(values)] if values.dtype.kind == "f" else values


def _same(one: Any, other: Any) -> bool:
    """Whether two outputs are equal apart from where NaN stands, which says little of the numbers."""
    a, b = _numbers(_elements(one)), _numbers(_elements(other))
    if a.size and b.size and (a == a[0]).all() and (b == a[0]).all():
        return True
    return np.array_equal(a, b)


def _elements(value: Any) -> Array:
    """All elements of a tensor, a sequence, a map or an absent optional."""
    if isinstance(value, dict):
        return np.array([*value.values()])
    if isinstance(value, list):
        return np.concatenate([*map(_elements, value)]) if value else np.empty(0)
    return np.empty(0) if value is None else np.ravel(value)
