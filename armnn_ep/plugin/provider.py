"""The provider of one session: GetCapability and Compile."""

import logging
import os
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from armnn_ep.capability.partitions import partition
from armnn_ep.capability.verdicts import refusal
from armnn_ep.engine import archive
from armnn_ep.engine.options import Options
from armnn_ep.engine.partition import Partition
from armnn_ep.engine.profiling import take_profile, write_trace
from armnn_ep.engine.resources import Resources
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import Graph, Node
from armnn_ep.plugin import contexts
from armnn_ep.plugin.api import API_VERSION, ort
from armnn_ep.plugin.graphs import GraphReader, enclosing_operators
from armnn_ep.plugin.observer import Observer, observer
from armnn_ep.runtime.devices import GPU_DRIVERS, select_device
from armnn_ep.runtime.native import ffi

EP_NAME, DEVICE_EP_NAME = "ArmNNExecutionProvider", "ArmNNDeviceExecutionProvider"

ffi.cdef("typedef struct { uint32_t version; _Bool drop_constant_initializers; } FusionOptions;")


class Compiled(NamedTuple):
    partition: Partition
    places: list[int]  # of its inputs, then its outputs, among those of the fused node
    context_node: Any = None


class Provider:
    """ONNX Runtime answers an error in any step before Compile by quietly running on the CPU.

    So such an error is kept, a node is claimed, and Compile raises it.
    """

    def __init__(self, config: Mapping[str, str], offered_device: int, with_tensors: bool) -> None:
        self._config, self._is_observed = config, observer.get() is not None
        self._observer = observer.get() or Observer()
        self._error: BaseException | None = None
        self._captured: list[str] = []  # constants that bodies read
        self.resources: Resources | None = None
        try:
            self.resources = self._open(offered_device, with_tensors)
        except BaseException as error:
            self._error = error

    def _open(self, offered: int, with_tensors: bool) -> Resources:
        prefix = f"ep.{(DEVICE_EP_NAME if with_tensors else EP_NAME).lower()}."
        options = Options.parse(
            {
                key.removeprefix(prefix): value
                for key, value in self._config.items()
                if key.startswith(prefix)
            }
        )
        # By name, ONNX Runtime offers the first device. Any other is the user's own choice.
        wanted = options.device or (str(offered) if offered else os.getenv("ARMNN_EP_DEVICE"))
        device = select_device(wanted)
        if with_tensors and device.info.index != offered:
            raise ArmNNError(
                f"with device tensors, choose the device by the option device_id={device.info.index}"
            )
        if device.info.kind == "cpu" and not wanted:
            _tell_of_cpu_device(device.info.name)
        self._observer.device = device.info
        return Resources(options, device, self._observer.progress)

    def get_capability(self, graph: Any, support: Any) -> None:
        try:
            reader = GraphReader(graph)
            groups = (
                self._claim(reader, enclosing_operators(graph), self.resources)
                if self.resources and not self._error
                else []
            )
            handles = [[reader.handles[node] for node in group] for group in groups]
        except BaseException as error:
            self._error = error
        if self._error:
            handles = GraphReader.any_free_node(graph)
        for group in handles:
            options = ffi.new("FusionOptions *", (API_VERSION, True))
            ort.EpGraphSupportInfo_AddNodesToFuse(
                support, ffi.new("void *[]", group), len(group), options
            )

    def _claim(
        self, reader: GraphReader, inside: Sequence[str], resources: Resources
    ) -> list[list[Node]]:
        if inside and contexts.is_being_written(self._config):
            return []  # Bodies stay as they are, and are claimed when the compiled model is loaded.
        self._captured += [
            value.name for node in reader.nodes for value in node.captured if value.load
        ]
        free = [node for node in reader.nodes if not reader.is_taken(node)]
        device, excluded = resources.device.info, resources.options.exclude
        reasons = {
            node: refusal(node, device, excluded, inside)
            for node in free
            if not contexts.is_ours(node)
        }
        for node, reason in reasons.items():
            if reason:
                self._observer.refusals[node.label, *(v.name for v in node.outputs if v)] = (
                    node,
                    reason,
                )
        claimed = {node for node, reason in reasons.items() if reason is None}
        return partition(reader.nodes, claimed) + [[node] for node in free if node not in reasons]

    def compile(self, graph: Any, fused_node: Any) -> Compiled:
        try:
            if self._error or not self.resources:
                raise self._error or ArmNNError("the provider is closed")
            compiled = self._read(graph, fused_node, self.resources)
            self._observer.partitions.append(compiled.partition)
            if self._observer.compile:
                compiled.partition.compile_if_fixed()
            if contexts.is_being_written(self._config):
                own = compiled.partition.graph
                # ONNX Runtime copies a constant into the compiled model only if a node lists it.
                names = (
                    [*(v.name for v in own.inputs), *dict.fromkeys(self._captured)],
                    [v.name for v in own.outputs],
                )
                node = contexts.write(
                    self._saved(compiled.partition), *names, fused_node, graph, self._config
                )
                return compiled._replace(context_node=node)
            return compiled
        except BaseException as error:
            self._observer.error = error
            raise

    def _read(self, graph: Any, fused_node: Any, resources: Resources) -> Compiled:
        reader = GraphReader(graph)
        # The fused node's order of inputs and outputs is the one that runs use.
        inputs, outputs = (
            list(filter(None, side(fused_node))) for side in (reader.inputs, reader.outputs)
        )
        if contexts.is_ours(first := reader.nodes[0]):
            data = contexts.read(first, reader.handles[first], graph, self._config)
            loaded, input_places, output_places = archive.load(
                data, [v.name for v in inputs], [v.name for v in outputs], resources
            )
            return Compiled(loaded, input_places + output_places)
        for value in reader.values.values():
            if value.load:
                resources.keep_constant(value, value.load())
        return Compiled(
            Partition(Graph(reader.nodes, inputs, outputs), resources),
            [*range(len(inputs)), *range(len(outputs))],
        )

    def _saved(self, compiled: Partition) -> bytes:
        def names(graph: Graph) -> list[list[str]]:
            constants = [v.source for node in graph.nodes for v in node.inputs if v and v.load]
            return [[v.name for v in graph.inputs], [v.name for v in graph.outputs], constants]

        for warmed in self._observer.warmed:
            if names(warmed.graph) == names(compiled.graph):
                return archive.save(compiled, warmed.executables)
        if compiled.executables:
            compiled.run_on_zeros()
        return archive.save(compiled, compiled.executables)

    def close(self) -> None:
        profiles = (
            self.resources and self.resources.options.kernel_profiling and not self._is_observed
        )
        if profiles and (kernels := take_profile(self._observer.partitions)):
            path = Path(
                f"armnn_ep_profile_{time.strftime('%Y%m%d-%H%M%S')}_{os.getpid()}_{id(self):x}.json"
            )
            write_trace(kernels, path)
            logging.getLogger("armnn_ep").warning(
                "armnn_ep: wrote the kernel profile to %s", path.absolute()
            )


@cache
def _tell_of_cpu_device(name: str) -> None:
    logging.getLogger("armnn_ep").warning(
        "armnn_ep: found no OpenCL GPU, so models run on the CPU device %r. For a GPU, install its OpenCL driver: %s.",
        name,
        GPU_DRIVERS,
    )
