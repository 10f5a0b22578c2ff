"""The provider of one session: GetCapability and Compile."""

import logging
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from armnn_ep.capability import loop_bodies
from armnn_ep.capability.functions import Expansion
from armnn_ep.capability.partitions import partition
from armnn_ep.capability.trial import Trials
from armnn_ep.capability.verdicts import refusal
from armnn_ep.engine.diagnostics.profiling import take_profile, write_trace
from armnn_ep.engine.options import Options
from armnn_ep.engine.partition import Partition
from armnn_ep.engine.session_state import SessionState
from armnn_ep.engine.storage import archive
from armnn_ep.engine.warm_up import WarmUp
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import Graph, Node
from armnn_ep.plugin import loading
from armnn_ep.plugin.api import API_VERSION, ort
from armnn_ep.plugin.compiled_models import contexts
from armnn_ep.plugin.graphs import GraphReader, enclosing_operators
from armnn_ep.plugin.observer import Observer, observer
from armnn_ep.plugin.overridden import OverriddenNames
from armnn_ep.runtime.devices import GPU_DRIVERS, select_device
from armnn_ep.runtime.native import ffi

EP_NAME, DEVICE_EP_NAME = "ArmNNExecutionProvider", "ArmNNDeviceExecutionProvider"


class Compiled(NamedTuple):
    partition: Partition
    places: list[int]  # of what a run reads, then of the outputs, among those of the fused node
    context_node: Any = None


class Provider:
    """ONNX Runtime answers an error in any step before Compile by quietly running on the CPU.

    So such an error is kept, a node is claimed, and Compile raises it.
    """

    def __init__(
        self,
        config: Mapping[str, str],
        offered_device: int,
        with_tensors: bool,
        session_options: Any,
    ) -> None:
        self._config, self._is_observed = config, observer.get() is not None
        self._observer = observer.get() or Observer()
        self._error: BaseException | None = None
        self._with_tensors, self._expansion = with_tensors, Expansion()
        self._overridden = OverriddenNames(session_options)
        self._saving = None
        if contexts.is_being_written(config):
            from armnn_ep.plugin.compiled_models.saving import (
                Saving,  # here, since onnx is slow to import
            )

            self._saving = Saving(config, self._overridden)
        self.state: SessionState | None = None
        try:
            self.state = self._open(offered_device, with_tensors)
        except Exception as error:
            self._error = error

    def _open(self, offered: int, with_tensors: bool) -> SessionState:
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
        self._observer.device = self._observer.described or device.info
        state = SessionState(options, device, self._observer.progress, self._observer.on_compile)
        self._trials = Trials(state.target)
        self.warm_up = WarmUp(options.shapes)
        return state

    def get_capability(self, graph: Any, support: Any) -> None:
        try:
            reader, inside = GraphReader(graph, self._overridden), enclosing_operators(graph)
            groups = (
                self._claim(reader, inside, self.state) if self.state and not self._error else []
            )
            if self.state and self.state.options.shapes:
                self.warm_up.learn(reader.nodes, [] if inside else reader.graph_inputs)
            if self._saving:
                self._refuse_overridden(reader, "a compiled model would keep the original value")
                groups = self._saving.admit(reader, inside, groups)
            # A partition with a deferred constant needs it as an input.
            fusions = [
                (
                    [reader.handles[node] for node in group],
                    all(reader.late_bound.isdisjoint(node.inputs) for node in group),
                )
                for group in groups
            ]
        except Exception as error:
            self._error = self._error or error
        if self._error:
            fusions = [(handles, True) for handles in GraphReader.any_free_node(graph)]
        for handles, drops_constants in fusions:
            options = ffi.new("FusionOptions *", (API_VERSION, drops_constants))
            ort.EpGraphSupportInfo_AddNodesToFuse(
                support, ffi.new("void *[]", handles), len(handles), options
            )

    def _refuse_overridden(self, reader: GraphReader, reason: str) -> None:
        if names := sorted(v.name for v in reader.initializers if v.name in self._overridden):
            raise ArmNNError(
                f"add_initializer cannot replace {names[0]!r}: {reason}. Put the value in the model"
            )

    def _claim(
        self, reader: GraphReader, inside: Sequence[str], state: SessionState
    ) -> list[list[Node]]:
        free = [node for node in reader.nodes if not reader.is_taken(node)]
        device, excluded = state.device.info, state.options.exclude
        if described := self._observer.described:
            device = replace(described, float64=described.float64 and device.float64)
        reasons = {
            node: refusal(node, device, excluded, inside) or self._trials.failure(node)
            for node in free
            if not contexts.is_ours(node)
        }
        for node in self._expansion.awaited(free, inside):
            reasons[node] = reasons[node] or "ONNX Runtime expands it first"
        if not self._with_tensors:
            accepted = [node for node, reason in reasons.items() if reason is None]
            for node in loop_bodies.wasteful_reads(accepted, reader.captured, inside):
                reasons[node] = loop_bodies.REASON
        for node, reason in reasons.items():
            if reason:
                self._observer.refusals[node.label, *(v.name for v in node.outputs if v)] = (
                    node,
                    reason,
                )
        claimed = {node for node, reason in reasons.items() if reason is None}
        if self._saving:
            claimed -= self._saving.withheld(free)
        return partition(reader.nodes, claimed) + [[node] for node in free if node not in reasons]

    def compile(self, graph: Any, fused_node: Any) -> Compiled:
        try:
            if self._error or not self.state:
                raise self._error or ArmNNError("the provider is closed")
            reader = GraphReader(graph, self._overridden)
            if self._with_tensors:
                self._refuse_overridden(reader, "ONNX Runtime does not copy it to a device")
            loaded, places = loading.load(
                reader, fused_node, self.state, self._config, self._overridden
            )
            self._observer.partitions.append(loaded)
            if self._observer.compile:
                loaded.compile_if_fixed()
                self.warm_up.prepare(loaded)
            if not self._saving:
                return Compiled(loaded, places)
            self._saving.is_settled = True
            # ONNX Runtime copies an initializer into the compiled model only if a node lists it.
            inputs = dict.fromkeys([*(v.name for v in loaded.graph.inputs), *self._saving.captured])
            outputs = [v.name for v in loaded.graph.outputs]
            node = contexts.write(
                self._saved(loaded), list(inputs), outputs, fused_node, graph, self._config
            )
            return Compiled(loaded, places, node)
        except BaseException as error:
            self._observer.error = error
            raise

    def _saved(self, compiled: Partition) -> bytes:
        def names(graph: Graph) -> list[list[str]]:
            constants = [v.source for node in graph.nodes for v in node.inputs if v and v.load]
            return [[v.name for v in graph.inputs], [v.name for v in graph.outputs], constants]

        warmed = next(
            (p for p in self._observer.warmed if names(p.graph) == names(compiled.graph)), compiled
        )
        self._observer.saved_plans += len(warmed.executables)
        return archive.save(compiled, warmed.executables)

    def close(self) -> None:
        if self.state:
            self.state.background.close()
        profiles = self.state and self.state.options.kernel_profiling and not self._is_observed
        if profiles and (kernels := take_profile(self._observer.partitions)):
            path = Path(
                f"armnn_ep_profile_{time.strftime('%Y%m%d-%H%M%S')}_{os.getpid()}_{id(self):x}.json"
            )
            logger = logging.getLogger("armnn_ep")
            try:
                write_trace(kernels, path)
                logger.warning("armnn_ep: wrote the kernel profile to %s", path.absolute())
            except OSError as error:  # A session's end cannot fail.
                logger.error("armnn_ep: cannot write the kernel profile: %s", error)


@cache
def _tell_of_cpu_device(name: str) -> None:
    logging.getLogger("armnn_ep").warning(
        "armnn_ep: found no OpenCL GPU, so models run on the CPU device %r. For a GPU, install its OpenCL driver: %s.",
        name,
        GPU_DRIVERS,
    )
