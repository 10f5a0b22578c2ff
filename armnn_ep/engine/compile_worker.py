"""Compiles a Plan in a child process, for which no run waits.

In this process, the compiler's garbage would set off collections that stop every thread.
"""

import functools
import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import IO, Any

from armnn_ep.compiler import compile_plan
from armnn_ep.engine.drafts import Parcel
from armnn_ep.engine.release import code_hash
from armnn_ep.ir.example import Sample
from armnn_ep.ir.graph import Array, Graph, Value
from armnn_ep.kernels.target import Target
from armnn_ep.runtime.build_workers import can_start_python, lower_priority
from armnn_ep.runtime.jobs import current_job

FEWEST_NODES = 32  # A smaller graph leaves little garbage, and compiles before a child has started.

_log = logging.getLogger("armnn_ep")
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def compiled_apart(graph: Graph, samples: Sequence[Sample], target: Target) -> Parcel | None:
    """None if the graph is small, or if anything fails. Compiling it here then gives the error."""
    if len(graph.nodes) < FEWEST_NODES or not can_start_python():
        return None
    try:
        return _compiled_in_child(graph, samples, target)
    except Exception as error:
        _log.info("armnn_ep: a child could not compile a Plan, so this process does (%r).", error)
        return None


def _compiled_in_child(graph: Graph, samples: Sequence[Sample], target: Target) -> Parcel:
    command, values = [sys.executable, "-P", "-c", _START, *sys.path], graph.values
    environment = {name: v for name, v in os.environ.items() if not name.startswith("ARMNN_EP_")}
    with (
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
            env=environment, process_group=0,
        ) as child,
        current_job().interrupted_by(child.kill),
    ):  # fmt: skip
        assert child.stdin and child.stdout
        lower_priority(child.pid)
        constants = [number for number, value in enumerate(values) if value.load]
        _send((code_hash(), _without_loads(graph), constants, samples, target), child.stdin)
        while isinstance(answer := pickle.load(child.stdout), int):
            load = values[answer].load
            assert load
            _send(load(), child.stdin)
        return Parcel(*answer)


def _send(message: Any, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _without_loads(graph: Graph) -> Graph:
    plain: dict[Any, Any] = {value: replace(value, load=None) for value in graph.values}

    def each(values: Sequence[Value | None]) -> list[Any]:
        return [plain.get(value) for value in values]

    nodes = [replace(n, inputs=each(n.inputs), outputs=each(n.outputs)) for n in graph.nodes]
    return Graph(nodes, each(graph.inputs), each(graph.outputs))


def serve() -> None:
    """Asks for each constant that it reads by its number, and ends with the Parcel."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def fetch(number: int) -> Array:
        _send(number, answers)
        content: Array = pickle.load(sys.stdin.buffer)
        return content

    release, graph, constants, samples, target = pickle.load(sys.stdin.buffer)
    assert release == code_hash(), "the package has been replaced since its parent started"
    values = graph.values
    for number in constants:
        values[number].load = functools.partial(fetch, number)
    _send(Parcel.of(graph, *compile_plan(graph, samples, target)), answers)
    os._exit(0)  # Freeing the compiler's garbage would take long.
