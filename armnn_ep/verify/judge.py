"""Compares each output by the rule that fits it, and asks for second opinions on a mismatch."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from armnn_ep.ir.graph import Array
from armnn_ep.verify.comparison import OutputCheck, compare
from armnn_ep.verify.taint import Taint
from armnn_ep.verify.tied_rows import Outputs, reorderings

OUR_TIES = "with our order of ties"


class References(Protocol):
    """Other ways to run the model. Each is slow, and may give nothing."""

    def with_our_ties(self) -> Outputs | None: ...

    def in_float64(self) -> Outputs | None: ...

    def noise(self, name: str, shape: tuple[int, ...]) -> Array | None: ...


class Judge:
    def __init__(
        self, taint: Taint, references: Callable[[], References | None] = lambda: None
    ) -> None:
        """`references` is called only after a mismatch."""
        self._taint, self._tolerance = taint, taint.tolerance
        self._runs = functools.cache(references)

    def verdicts(self, actual: Outputs, expected: Outputs) -> dict[str, OutputCheck]:
        verdicts = {name: self._compare(name, actual[name], expected[name]) for name in actual}
        # Boxes, scores and labels must all follow from the same choice.
        selected = [name for name in actual if name in self._taint.selected]
        groups = [selected, *([name] for name in actual if name not in selected)]
        failing = [group for group in groups if not all(verdicts[name].passed for name in group)]
        if not failing:
            return verdicts
        for source, reference in self._references(actual, expected, selected):
            for group in [*failing]:
                again = [
                    self._compare(name, actual[name], _typed_as(reference[name], expected[name]))
                    for name in group
                ]
                if all(each.passed for each in again):
                    failing.remove(group)
                    verdicts |= {
                        each.name: dataclasses.replace(each, measure=f"{each.measure}, {source}")
                        for each in again
                    }
            if not failing:
                break
        return verdicts

    def resembles(self, name: str, actual: Any, expected: Any) -> bool:
        """A quick look, without channels or second opinions."""
        quantised = self._is_quantised(name, expected)
        return compare(name, actual, expected, self._tolerance, quantised, by_channel=False).passed

    def _references(
        self, actual: Outputs, expected: Outputs, selected: list[str]
    ) -> Iterator[tuple[str, Outputs]]:
        """Other right results, cheapest first, each with what sets it apart."""
        detections = {name: expected[name] for name in selected}
        for reordered in reorderings(actual, detections, self._tolerance):
            yield OUR_TIES, {**expected, **reordered}
        if runs := self._runs():
            if selected and (result := runs.with_our_ties()):
                yield OUR_TIES, result
            if result := runs.in_float64():
                yield "against float64", result

    def _compare(self, name: str, actual: Any, expected: Any) -> OutputCheck:
        return compare(
            name,
            actual,
            expected,
            self._tolerance,
            self._is_quantised(name, expected),
            lambda: runs.noise(name, expected.shape) if (runs := self._runs()) else None,
        )

    def _is_quantised(self, name: str, value: Any) -> bool:
        is_integer = isinstance(value, np.ndarray) and value.dtype.kind != "f"
        return name in (self._taint.levels if is_integer else self._taint.quantised)


def _typed_as(value: Any, model: Any) -> Any:
    if isinstance(value, list) and model:
        return [_typed_as(member, model[0]) for member in value]
    if isinstance(value, np.ndarray) and isinstance(model, np.ndarray):
        with np.errstate(over="ignore"):
            return value.astype(model.dtype)
    return value
