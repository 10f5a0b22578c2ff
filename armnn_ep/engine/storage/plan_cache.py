"""Plans on disk, beside the programs, so that a second start compiles nothing.

A graph's key leaves out the content of its constants, which would take long to hash. Instead each
Plan names the constants that the compiler read, with a digest of them.
"""

import base64
import dataclasses
import hashlib
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from armnn_ep.compiler.compiled_plan import CompiledPlan
from armnn_ep.engine.storage import plan_codec
from armnn_ep.ir.graph import Array, Graph, Value
from armnn_ep.kernels.target import Target
from armnn_ep.runtime.memory.weights import Weights
from armnn_ep.runtime.programs.stores import CacheFolder
from armnn_ep.runtime.release import code_hash, lasting_facts

SLOTS = 16  # Plans for one graph and target
MAX_TABLE_BYTES = 2**24  # A Plan whose operators made more is not kept.

_reads: ContextVar[set[str] | None] = ContextVar("reads", default=None)


def read_constant(weights: Weights, source: str) -> Array:
    if (reads := _reads.get()) is not None:
        reads.add(source)
    return weights.content(source)


@contextmanager
def noting_reads() -> Iterator[set[str]]:
    reads: set[str] = set()
    token = _reads.set(reads)
    try:
        yield reads
    finally:
        _reads.reset(token)


class PlanCache:
    def __init__(self, graph: Graph, cache_dir: Path, weights: Weights, takes_tuned: bool) -> None:
        """`takes_tuned` admits Plans that were tuned in the background. They then come first."""
        self._graph, self._weights, self._takes_tuned = graph, weights, takes_tuned
        self._folder = CacheFolder(cache_dir, "plans")
        self._found: dict[str, list[tuple[CompiledPlan, Any]]] = {}

    def plans(self, target: Target) -> list[CompiledPlan]:
        """Those that were there when it was first asked, unless their GEMMs were tuned since."""
        slots = self._slots(target)
        if slots[0] not in self._found:
            names = [*(map(_for_tuned, slots) if self._takes_tuned else ()), *slots]
            entries = (json.loads(data) for data in map(self._folder.get, names) if data)
            digest = cache(self._digest)
            self._found[slots[0]] = [
                (CompiledPlan(*plan_codec.decode(entry["parts"], _from_text)), entry["tuned"])
                for entry in entries
                if entry["digest"] == digest(tuple(entry["reads"]))
            ]
        return [each for each, tuned in self._found[slots[0]] if tuned == _tuned(each, target)]

    def read_again(self) -> None:
        self._found.clear()

    def keep(
        self, compiled: CompiledPlan, reads: set[str], target: Target, is_tuned: bool = False
    ) -> None:
        if sum(table.nbytes for _, table in compiled.tables) > MAX_TABLE_BYTES:
            return
        entry = {
            "reads": sorted(reads),
            "digest": self._digest(sorted(reads)),
            "tuned": _tuned(compiled, target),
            "parts": plan_codec.encode(compiled, _as_text),
        }
        data, slots = json.dumps(entry).encode(), self._slots(target)
        if is_tuned:  # It replaces what the same search had found before.
            example = hashlib.sha256(repr(compiled.plan.example).encode()).digest()
            return self._folder.put(_for_tuned(slots[example[0] % SLOTS]), data)
        taken = slots[hashlib.sha256(data).digest()[0] % SLOTS]
        self._folder.put(next(filter(self._folder.lacks, slots), taken), data)

    def _digest(self, sources: Iterable[str]) -> str:
        digest = hashlib.sha256()
        for source in sources:
            digest.update(np.ascontiguousarray(self._weights.content(source)).data)
        return digest.hexdigest()

    def _slots(self, target: Target) -> list[str]:
        device, target = lasting_facts(target.device), target.with_settings(tuned={})
        facts = code_hash(), dataclasses.replace(target, device=device), self._graph_key
        key = hashlib.sha256(ascii(facts).encode()).hexdigest()
        return [f"{key}-{slot}" for slot in range(SLOTS)]

    @cached_property
    def _graph_key(self) -> str:
        graph = self._graph
        numbers = {value: n for n, value in enumerate(graph.values)}

        def numbered(values: Sequence[Value | None]) -> list[int]:
            return [numbers[value] if value else -1 for value in values]

        nodes = [
            (n.name, n.op_type, n.domain, n.version, numbered(n.inputs), numbered(n.outputs))
            for n in graph.nodes
        ]
        values = [(v.name, v.type_name, v.shape, v.source) for v in numbers]
        ends = numbered(graph.inputs), numbered(graph.outputs)
        text = json.dumps(
            [nodes, [n.attributes for n in graph.nodes], values, ends], default=_as_text
        )
        return hashlib.sha256(text.encode()).hexdigest()


def _for_tuned(slot: str) -> str:
    return f"{slot}-tuned"


def _tuned(compiled: CompiledPlan, target: Target) -> list[str | None]:
    """What the tuning file says of its own problems. Other models' do not concern it."""
    tuned = target.settings.tuned
    return [tuned.get(problem.name) for problem in compiled.plan.choices]


def _as_text(array: Array) -> str:
    np.save(data := io.BytesIO(), array, allow_pickle=False)
    return base64.b64encode(data.getvalue()).decode()


def _from_text(text: str) -> Array:
    array: Array = np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)
    return array
