"""The provider of one session: GetCapability and Compile."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from armnn_ep.capability.partitions import partition
from armnn_ep.capability.verdicts import refusal
from armnn_ep.engine.options import Options
from armnn_ep.engine.partition import Partition
from armnn_ep.engine.resources import Resources
from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.graph import Graph, Node, Value
from armnn_ep.plugin.api import API_VERSION, ort
from armnn_ep.plugin.graphs import GraphReader, enclosing_operators
from armnn_ep.runtime.devices import GPU_DRIVERS, select_device
from armnn_ep.runtime.native import ffi

ffi.cdef("typedef struct { uint32_t version; _Bool drop_constant_initializers; } FusionOptions;")


def _log_progress(message: str) -> None:
    logging.getLogger("armnn_ep").info("armnn_ep: %s", message)


@dataclass
class Observer:
    """Lets the tools see what the provider does for the sessions that this thread creates."""

    compile: bool = True
    progress: Callable[[str], None] = _log_progress
    device: DeviceInfo | None = None
    error: BaseException | None = None
    refusals: dict[tuple[str, ...], tuple[Node, str]] = field(default_factory=dict)
    partitions: list[Partition] = field(default_factory=list)


observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


class Provider:
    """ONNX Runtime answers an error in any step before Compile by quietly running on the CPU.

    So such an error is kept, a node is claimed, and Compile raises it.
    """

    def __init__(self, options: Mapping[str, str], offered_device: int) -> None:
        self._observer = observer.get()
        self._error: BaseException | None = None
        try:
            self._options = Options.parse(options)
            # By name, ONNX Runtime offers the first device. Any other is the user's own choice.
            wanted = self._options.device or (
                str(offered_device) if offered_device else os.getenv("ARMNN_EP_DEVICE")
            )
            self._device = select_device(wanted)
            progress = self._observer.progress if self._observer else _log_progress
            self._resources = Resources(self._options, self._device, progress)
            if self._observer:
                self._observer.device = self._device.info
            if self._device.info.kind == "cpu" and not wanted:
                _tell_of_cpu_device(self._device.info.name)
        except BaseException as error:
            self._error = error

    def get_capability(self, graph: Any, support: Any) -> None:
        reader = GraphReader(graph)
        free = [node for node in reader.nodes if not reader.is_taken(node)]
        try:
            groups = (
                [] if self._error else self._claim(reader.nodes, free, enclosing_operators(graph))
            )
        except BaseException as error:
            self._error = error
        if self._error:
            groups = [[node] for node in free if not node.captured][:1]
        for group in groups:
            handles = [reader.handles[node] for node in group]
            options = ffi.new("FusionOptions *", (API_VERSION, True))
            ort.EpGraphSupportInfo_AddNodesToFuse(
                support, ffi.new("void *[]", handles), len(handles), options
            )

    def _claim(
        self, nodes: Sequence[Node], free: Sequence[Node], inside: Sequence[str]
    ) -> list[list[Node]]:
        reasons = {
            node: refusal(node, self._device.info, self._options.exclude, inside) for node in free
        }
        for node, reason in reasons.items():
            if reason and self._observer:
                self._observer.refusals[node.label, *(v.name for v in node.outputs if v)] = (
                    node,
                    reason,
                )
        return partition(nodes, {node for node, reason in reasons.items() if reason is None})

    def compile(self, graph: Any, fused_node: Any) -> Partition:
        try:
            if self._error:
                raise self._error
            compiled = Partition(_own_graph(graph, fused_node), self._resources)
            if self._observer:
                self._observer.partitions.append(compiled)
            if not self._observer or self._observer.compile:
                compiled.compile_if_fixed()
        except BaseException as error:
            if self._observer:
                self._observer.error = error
            raise
        return compiled


def _own_graph(graph: Any, fused_node: Any) -> Graph:
    reader = GraphReader(graph)
    # The fused node's order of inputs and outputs is the one that runs use.
    inputs, outputs = (
        list(filter(None, side(fused_node))) for side in (reader.inputs, reader.outputs)
    )
    for value in reader.values.values():
        _keep_constant(value)
    return Graph(reader.nodes, inputs, outputs)


def _keep_constant(value: Value) -> None:
    if value.load:
        array = value.load().copy()
        value.load = lambda: array


@cache
def _tell_of_cpu_device(name: str) -> None:
    logging.getLogger("armnn_ep").warning(
        "armnn_ep: found no OpenCL GPU, so models run on the CPU device %r. "
        "For a GPU, install its OpenCL driver: %s.",
        name,
        GPU_DRIVERS,
    )
