"""Runs candidate kernels on the device. Each gives a time, "wrong" or "refused"."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from armnn_ep.compiler.compiled_plan import CompiledPlan
from armnn_ep.ir.errors import KernelRefused
from armnn_ep.ir.graph import Array, Graph
from armnn_ep.ir.plans.example import Sample
from armnn_ep.ir.plans.plan import Plan
from armnn_ep.ir.plans.schedule import Problem, Schedule
from armnn_ep.kernels.target import Target
from armnn_ep.runtime.replay.executable import Executable
from armnn_ep.runtime.replay.pausing import runs_paused
from armnn_ep.runtime.replay.stream import Stream
from armnn_ep.runtime.workers.jobs import current_job
from armnn_ep.verify.comparison import FLOAT32_TOLERANCE, HALF_TOLERANCE, compare


class Session(Protocol):
    """Whose compiler, programs and memory the candidates use."""

    def compile(self, graph: Graph, samples: Sequence[Sample], target: Target) -> CompiledPlan: ...

    def search_space(
        self, graph: Graph, samples: Sequence[Sample], target: Target
    ) -> dict[Problem, list[Schedule]]: ...

    def load(self, graph: Graph, compiled: CompiledPlan, target: Target) -> Executable: ...

    def new_stream(self, profiles: bool = False) -> Stream: ...


@dataclass
class Case:
    graph: Graph
    samples: Sequence[Sample]
    inputs: Any  # as the replay loop takes them
    expected: Sequence[Array] | None = None  # If none are given, the first candidate's are right.
    is_exact: bool = False  # whether they are whole numbers, from which a fault is one or more off
    seconds: float = 0  # that its runs have taken so far


@dataclass
class Timing:
    """The least of each time over the runs, in microseconds."""

    executable: Executable
    whole: float = math.inf  # a run, as its caller sees it
    problems: dict[Problem, float] = field(default_factory=dict)  # by the device's clock

    @property
    def plan(self) -> Plan:
        return self.executable.plan


@dataclass(frozen=True)
class Failure:
    kind: Literal["wrong", "refused"]
    detail: str
    group_size: int = 0  # if smaller work-groups may do


Outcome: TypeAlias = Timing | Failure


def measure(
    session: Session, case: Case, candidates: Sequence[Target | Executable],
    runs: int = 0, merged: bool = False,
) -> list[Outcome]:  # fmt: skip
    """Checks each target's candidate, and then times those that are right. An executable is trusted.

    Launches are timed one by one, unless they are to be `merged` as in ordinary runs.
    """
    stream = session.new_stream(profiles=not merged)
    outcomes = [
        Timing(each)
        if isinstance(each, Executable)
        else _tried(session, case, each, stream, merged)
        for each in candidates
    ]
    stream.take_times()
    timings = [each for each in outcomes if isinstance(each, Timing)]
    # They take turns, since a GPU raises its clock as it gets work.
    for timing in timings * runs if len(timings) == len(outcomes) else ():
        timing.whole = min(timing.whole, 1e6 * _run(case, timing.executable, stream)[1])
        times: Counter[Problem] = Counter()
        for kernel in stream.take_times():
            if kernel.launch.choice:
                times[kernel.launch.choice.problem] += kernel.nanoseconds
        timing.problems = {p: min(t / 1e3, timing.problems.get(p, t)) for p, t in times.items()}
    return outcomes


def _tried(session: Session, case: Case, target: Target, stream: Stream, merged: bool) -> Outcome:
    compiled = session.compile(case.graph, case.samples, target)
    if not merged:
        compiled = compiled._replace(plan=compiled.plan.unmerged())
    try:
        executable = session.load(case.graph, compiled, target)
        return _fault(case, _run(case, executable, stream)[0], target) or Timing(executable)
    except KernelRefused as refusal:
        return Failure("refused", str(refusal), refusal.group_size)


def _run(case: Case, executable: Executable, stream: Stream) -> tuple[list[Array], float]:
    stream.add(executable, case.inputs)
    with contextlib.nullcontext() if current_job().is_urgent else runs_paused():
        start = time.perf_counter()
        outputs = stream.run(case.inputs, case.graph.output_types)
        seconds = time.perf_counter() - start
    case.seconds += seconds
    return outputs, seconds


def _fault(case: Case, outputs: list[Array], target: Target) -> Failure | None:
    if case.expected is None:
        case.expected = outputs
    if case.is_exact:  # Sound float16 dot products may still be off by a last bit.
        pairs = zip(outputs, case.expected, strict=True)
        is_right = all(np.array_equal(np.rint(actual), expected) for actual, expected in pairs)
        return None if is_right else Failure("wrong", "its whole numbers differ from NumPy's")
    tolerance = HALF_TOLERANCE if target.settings.is_relaxed else FLOAT32_TOLERANCE
    check = compare("outputs", outputs, list(case.expected), tolerance)
    return None if check.passed else Failure("wrong", f"{check.measure} is {check.error}")
