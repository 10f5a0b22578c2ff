"""A partition's own session on the CPU provider, which exists only while it is needed."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from armnn_ep.engine.fallback.routing import Routing
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import Array, Graph, Value
from armnn_ep.runtime.host import free_memory
from armnn_ep.runtime.native import library
from armnn_ep.runtime.workers.jobs import current_job
from armnn_ep.runtime.workers.threads import Lock

WEIGHT_COPIES = (
    4  # at the peak: ours, the device's, and the CPU provider's before and after packing
)


class CpuSession(Protocol):
    native: Any

    def run(self, arrays: Sequence[Array]) -> list[Array]: ...

    def timer(self, arrays: Sequence[Array]) -> Callable[[], float]:
        """The result runs the arrays once, and gives the seconds."""


class CpuProvider(Protocol):
    def open(self, graph: Graph, is_literal: bool = False) -> CpuSession:
        """As the user's session would run it, or else without any of ONNX Runtime's fusions."""


class CpuCopy:
    def __init__(self, graph: Graph, provider: CpuProvider | None, routing: Routing) -> None:
        self._graph, self._provider, self._routing = graph, provider, routing
        self._session: CpuSession | None = None
        self._lock = Lock()
        self.obstacle = "" if provider else "its tensors may be on the device"

    @property
    def is_possible(self) -> bool:
        return not (self.obstacle or self._routing.native.updates_in_place)

    @property
    def is_open(self) -> bool:
        return self._session is not None

    def open(self) -> CpuSession | None:
        with current_job().holding(self._lock):
            if self._provider and self.is_possible and not self._session:
                weights = sum(value.stored_bytes for value in self._graph.values if value.load)
                try:
                    if WEIGHT_COPIES * weights > free_memory():
                        raise ArmNNError("another copy of its weights would not fit in memory")
                    self._session = self._provider.open(self._graph)
                    self._routing.native.session = self._session.native
                except (ArmNNError, MemoryError) as error:
                    self.obstacle = str(error) or "memory is short"
                    message = "armnn_ep: the CPU provider cannot stand in for a partition: %s."
                    logging.getLogger("armnn_ep").info(message, self.obstacle)
            return self._session if self.is_possible else None

    def close(self) -> None:
        with self._lock:
            library.routing_take_session(self._routing.native)
            self._session = None

    def rule_out(self, obstacle: str) -> None:
        self.obstacle = obstacle
        self.close()

    def run(self, arrays: Sequence[Array]) -> list[Array] | None:
        """None if the CPU provider cannot run these inputs."""
        self.forget_false_shapes([array.shape for array in arrays])
        try:
            return session.run(arrays) if (session := self.open()) else None
        except ArmNNError:
            return None

    def forget_false_shapes(self, shapes: Sequence[tuple[int, ...]]) -> bool:
        """ONNX Runtime tolerates those inside a model, as in a Loop's body, but not for its inputs."""
        if all(map(_has_shape, self._graph.inputs, shapes)):
            return False
        graph = self._graph
        self._graph = replace(graph, inputs=[replace(v, shape=None) for v in graph.inputs])
        self.close()
        return True


def _has_shape(value: Value, shape: tuple[int, ...]) -> bool:
    if value.shape is None:
        return True
    pairs = zip(value.shape, shape, strict=False)
    return len(value.shape) == len(shape) and all(a == b for a, b in pairs if isinstance(a, int))
