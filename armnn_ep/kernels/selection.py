"""Picks a kernel's schedule: the tuned one if it fits, or else the family's best guess."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from armnn_ep.ir.plans.schedule import Choice, Problem, Schedule
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target

T = TypeVar("T")


class Selection(NamedTuple, Generic[T]):
    choice: Choice
    form: T  # the schedule as its family needs it
    options: Callable[[], Iterable[tuple[Schedule, T]]]

    def marked(self, kernel: Kernel) -> Kernel:
        """So that the tuner finds it."""
        return replace(
            kernel, choice=self.choice, search_space=lambda: [s for s, _ in self.options()]
        )


def select(
    problem: Problem, options: Callable[[], Iterable[tuple[Schedule, T]]], target: Target
) -> Selection[T]:
    """The best guess is the first option. The others are only made if the problem was tuned."""
    tuned = target.settings.tuned.get(problem.name)
    found = (each for each in (options() if tuned else ()) if each[0].name == tuned)
    schedule, form = next(found, None) or next(iter(options()))
    return Selection(Choice(problem, schedule), form, options)
