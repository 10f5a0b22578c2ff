"""Compares each output by the rule that fits it, and asks for second opinions on a mismatch."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from armnn_ep.engine.comparison import FLOAT32_TOLERANCE, HALF_TOLERANCE, OutputCheck, compare
from armnn_ep.tools.lineage import lineage_of
from armnn_ep.tools.sessions import Model, Observed, ProviderOptions
from armnn_ep.tools.tied_rows import Outputs, reorderings

if TYPE_CHECKING:
    from armnn_ep.tools.second_opinions import SecondOpinions

OUR_TIES = "with our order of ties"


class Judge:
    def __init__(
        self, ours: Observed, feeds: Mapping[str, Any], model: Model | None = None,
        options: ProviderOptions = None,
    ) -> None:  # fmt: skip
        self._feeds, self._model, self._options = feeds, model, options
        self._lineage = lineage_of(ours)
        self._tolerance = HALF_TOLERANCE if self._lineage.relaxed else FLOAT32_TOLERANCE

    def verdicts(self, actual: Outputs, expected: Outputs) -> dict[str, OutputCheck]:
        verdicts = {name: self._compare(name, actual[name], expected[name]) for name in actual}
        # Boxes, scores and labels must all follow from the same choice.
        selected = [name for name in actual if name in self._lineage.selected]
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
        if self._opinions:
            if selected and (result := self._opinions.with_our_ties()):
                yield OUR_TIES, result
            if result := self._opinions.in_float64():
                yield "against float64", result

    def _compare(self, name: str, actual: Any, expected: Any) -> OutputCheck:
        return compare(
            name,
            actual,
            expected,
            self._tolerance,
            self._is_quantised(name, expected),
            lambda: self._opinions.noise(name, expected.shape) if self._opinions else None,
        )

    def _is_quantised(self, name: str, value: Any) -> bool:
        is_integer = isinstance(value, np.ndarray) and value.dtype.kind != "f"
        return name in (self._lineage.levels if is_integer else self._lineage.quantised)

    @functools.cached_property
    def _opinions(self) -> "SecondOpinions | None":
        if self._model is None:
            return None
        from armnn_ep.tools.second_opinions import SecondOpinions  # It imports onnx, which is slow.

        return SecondOpinions(
            self._model, self._options, self._feeds, self._lineage, self._tolerance
        )


def _typed_as(value: Any, model: Any) -> Any:
    if isinstance(value, list) and model:
        return [_typed_as(member, model[0]) for member in value]
    if isinstance(value, np.ndarray) and isinstance(model, np.ndarray):
        with np.errstate(over="ignore"):
            return value.astype(model.dtype)
    return value
