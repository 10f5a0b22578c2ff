"""Runs candidate kernels on the device. Each gives a time, "wrong" or "refused"."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

import numpy as np

from armnn_ep.compiler import compile_plan
from armnn_ep.compiler.compiled_plan import CompiledPlan
from armnn_ep.ir.errors import KernelRefused
from armnn_ep.ir.graph import Array, Graph
from armnn_ep.ir.plans.example import Sample
from armnn_ep.ir.plans.plan import Plan
from armnn_ep.ir.plans.schedule import Choice
from armnn_ep.kernels.target import Target
from armnn_ep.runtime.replay.executable import Executable
from armnn_ep.runtime.replay.stream import Stream
from armnn_ep.verify.comparison import FLOAT32_TOLERANCE, HALF_TOLERANCE, compare

T = TypeVar("T")

BUILD_SHARE = 0.8  # of a limited time; the rest is for runs


class Session(Protocol):
    """Whose programs and memory the candidates use."""

    def load(self, graph: Graph, compiled: CompiledPlan, target: Target) -> Executable: ...

    def new_stream(self, profiles: bool = False) -> Stream: ...


@dataclass
class Case:
    graph: Graph
    samples: Sequence[Sample]
    inputs: Any  # as the replay loop takes them
    expected: Sequence[Array] | None = None  # If none are given, the first candidate's are right.
    is_exact: bool = False  # whether they are whole numbers, from which a fault is one or more off


@dataclass
class Timing:
    """The least of each time over the runs, in microseconds."""

    plan: Plan
    whole: float = float("inf")  # a run, as its caller sees it
    gemms: dict[Choice, float] = field(default_factory=dict)  # by the device's clock


@dataclass(frozen=True)
class Failure:
    kind: Literal["wrong", "refused"]
    detail: str
    group_size: int = 0  # if smaller work-groups may do


Outcome: TypeAlias = Timing | Failure


def measure(
    session: Session, case: Case, candidates: Sequence[Target],
    runs: int = 0, seconds: float = float("inf"), merged: bool = False,
) -> list[Outcome]:  # fmt: skip
    """Checks each candidate that there is time to build, and then times those that are right.

    Launches are timed one by one, unless they are to be `merged` as in ordinary runs.
    """
    end, stream = time.monotonic() + seconds, session.new_stream(profiles=not merged)
    outcomes: list[Outcome] = []
    timed: list[tuple[Timing, Callable[[], list[Array]]]] = []
    for target in _within(BUILD_SHARE * seconds, candidates):
        try:
            plan, run = _loaded(session, case, target, stream, merged)
            outcomes.append(_checked(case, run(), target) or Timing(plan))
        except KernelRefused as refusal:
            outcomes.append(Failure("refused", str(refusal), refusal.group_size))
        if isinstance(outcomes[-1], Timing):
            timed.append((outcomes[-1], run))
    stream.take_times()
    # They take turns, since a GPU raises its clock as it gets work.
    for _ in _within(end - time.monotonic(), range(runs)):
        for timing, run in timed:
            start = time.perf_counter()
            run()
            timing.whole = min(timing.whole, 1e6 * (time.perf_counter() - start))
            gemms: Counter[Choice] = Counter()
            for kernel in stream.take_times():
                if kernel.launch.choice:
                    gemms[kernel.launch.choice] += kernel.nanoseconds
            timing.gemms = {c: min(t / 1e3, timing.gemms.get(c, t)) for c, t in gemms.items()}
    return outcomes


def _loaded(
    session: Session, case: Case, target: Target, stream: Stream, merged: bool
) -> tuple[Plan, Callable[[], list[Array]]]:
    plan, constants = compile_plan(case.graph, case.samples, target)
    compiled = CompiledPlan.of(case.graph, plan if merged else plan.unmerged(), constants)
    executable = session.load(case.graph, compiled, target)

    def run() -> list[Array]:
        stream.add(executable, case.inputs)
        return stream.run(case.inputs, case.graph.output_types)

    return plan, run


def _checked(case: Case, outputs: list[Array], target: Target) -> Failure | None:
    if case.expected is None:
        case.expected = outputs
    if case.is_exact:  # Sound float16 dot products may still be off by a last bit.
        pairs = zip(outputs, case.expected, strict=True)
        is_right = all(np.array_equal(np.rint(actual), expected) for actual, expected in pairs)
        return None if is_right else Failure("wrong", "its whole numbers differ from NumPy's")
    tolerance = HALF_TOLERANCE if target.settings.is_relaxed else FLOAT32_TOLERANCE
    check = compare("outputs", outputs, list(case.expected), tolerance)
    return None if check.passed else Failure("wrong", f"{check.measure} is {check.error}")


def _within(seconds: float, items: Sequence[T]) -> Iterator[T]:
    """Stops before an item that, if it took as long as the longest so far, would end too late."""
    end, longest = time.monotonic() + seconds, 0.0
    for item in items:
        if (start := time.monotonic()) + longest > end:
            return
        yield item
        longest = max(longest, time.monotonic() - start)
