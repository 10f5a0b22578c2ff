"""Runs the compiler in a worker, where it neither holds this process's GIL nor leaves garbage."""

import functools
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from armnn_ep.compiler import compile_plan
from armnn_ep.compiler.compiled_plan import CompiledPlan
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import Graph, Value
from armnn_ep.ir.plans.example import NeedsData, Sample
from armnn_ep.ir.plans.schedule import Problem, Schedule
from armnn_ep.kernels.target import Target
from armnn_ep.runtime.release import code_hash
from armnn_ep.runtime.workers import pool, serving
from armnn_ep.runtime.workers.jobs import current_job

T = TypeVar("T")
Work: TypeAlias = Callable[[Graph, Sequence[Sample], Target], T]


def compiled(graph: Graph, samples: Sequence[Sample], target: Target) -> CompiledPlan:
    job = current_job()
    return CompiledPlan.of(graph, *compile_plan(graph, samples, target, lambda *_: job.check()))


def search_space(
    graph: Graph, samples: Sequence[Sample], target: Target
) -> dict[Problem, list[Schedule]]:
    """The schedules that the tuner may try, best guess first."""
    spaces: dict[Problem, dict[Schedule, None]] = {}

    def note(name: str, ir: Any) -> None:
        current_job().check()
        for kernel in ir.kernels if name == "share_launches" else ():
            if kernel.choice:
                known = spaces.setdefault(kernel.choice.problem, {})
                known |= dict.fromkeys(kernel.search_space())

    compile_plan(graph, samples, target, note)
    return {problem: list(space) for problem, space in spaces.items()}


def wherever_best(work: Work[T], graph: Graph, samples: Sequence[Sample], target: Target) -> T:
    """In a worker, unless a caller waits for it."""
    result = None if current_job().is_urgent else _apart(work, graph, samples, target)
    return work(graph, samples, target) if result is None else result


def _apart(work: Work[T], graph: Graph, samples: Sequence[Sample], target: Target) -> T | None:
    """None if anything fails. Compiling it here then gives the error."""
    loads = {number: value.load for number, value in enumerate(graph.values) if value.load}
    shapes = [Sample(sample.shape, steady=sample.steady) for sample in samples]
    arguments = work, code_hash(), _without_loads(graph), list(loads), shapes, target

    def answer(question: Any) -> Any:
        if isinstance(question, int):
            return loads[question]()
        return samples[question[0]].element(question[1])

    try:
        return pool.call(_compile, *arguments, answer=answer)
    except (pool.Unavailable, NeedsData):
        return None
    except pool.Lost as lost:
        logging.getLogger("armnn_ep").warning(
            "armnn_ep: a worker could not compile a Plan, so this process does (%s).", lost
        )
        return None


def _without_loads(graph: Graph) -> Graph:
    plain: dict[Any, Any] = {value: replace(value, load=None) for value in graph.values}

    def each(values: Sequence[Value | None]) -> list[Any]:
        return [plain.get(value) for value in values]

    nodes = [replace(n, inputs=each(n.inputs), outputs=each(n.outputs)) for n in graph.nodes]
    return Graph(nodes, each(graph.inputs), each(graph.outputs))


def _compile(
    work: Work[T], release: str, graph: Graph, constants: Sequence[int],
    samples: Sequence[Sample], target: Target,
) -> T | None:  # fmt: skip
    """In the worker, which asks for each constant and each element of an input that it reads."""
    assert release == code_hash(), "the package has been replaced since the process started"
    values = graph.values
    for number in constants:
        values[number].load = functools.partial(serving.ask_host, number)
    samples = [replace(s, element=functools.partial(_element, n)) for n, s in enumerate(samples)]
    try:
        return work(graph, samples, target)
    except ArmNNError:
        return None


def _element(number: int, position: int) -> int:
    return int(serving.ask_host((number, position)))
