"""The provider of one session: GetCapability and Compile."""

import logging
import os
import time
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from armnn_ep.engine.diagnostics.profiling import take_profile, write_trace
from armnn_ep.engine.fallback.cpu_partition import CpuPartition
from armnn_ep.engine.options import Options, UseCpu
from armnn_ep.engine.partition import Partition
from armnn_ep.engine.session_state import SessionState
from armnn_ep.engine.storage import archive
from armnn_ep.engine.warm_up import WarmUp
from armnn_ep.ir.errors import ArmNNError, NoDevice
from armnn_ep.ir.graph import Graph
from armnn_ep.plugin import loading, usage
from armnn_ep.plugin.api import API_VERSION, ort
from armnn_ep.plugin.claims import Claims
from armnn_ep.plugin.compiled_models import contexts
from armnn_ep.plugin.cpu.partition_sessions import WITHOUT_DEVICE, CpuProvider
from armnn_ep.plugin.graphs import GraphReader, enclosing_operators
from armnn_ep.plugin.observer import Observer, observer
from armnn_ep.plugin.overridden import OverriddenNames
from armnn_ep.plugin.usage import Usage
from armnn_ep.runtime.devices import ANY_GPU, GPU_DRIVERS, select_device, why_no_device
from armnn_ep.runtime.native import ffi

EP_NAME, DEVICE_EP_NAME = "ArmNNExecutionProvider", "ArmNNDeviceExecutionProvider"
STRICT = "session.disable_cpu_ep_fallback"

# `prefer()` sets it while it creates a session, and finds the session's provider in it afterwards.
preferred: ContextVar[list["Provider"] | None] = ContextVar("preferred", default=None)


class Compiled(NamedTuple):
    partition: Partition | CpuPartition
    places: list[int]  # of what a run reads, then of the outputs, among those of the fused node
    context_node: Any = None


class Provider:
    """ONNX Runtime answers an error in any step before Compile by quietly running on the CPU.

    So such an error is kept, a node is claimed, and Compile raises it.
    """

    def __init__(
        self,
        config: Mapping[str, str],
        offered_device: int | None,
        with_tensors: bool,
        session_options: Any,
    ) -> None:
        self._config, self._is_observed = config, observer.get() is not None
        self._observer = observer.get() or Observer()
        self._error: BaseException | None = None
        self._with_tensors = with_tensors
        self._overridden = OverriddenNames(session_options)
        self._cpu, self.usage = CpuProvider(session_options, config), Usage()
        self.partitions: list[Partition] = []
        self._saving = None
        if contexts.is_being_written(config):
            from armnn_ep.plugin.compiled_models.saving import (
                Saving,  # here, since onnx is slow to import
            )

            self._saving = Saving(config, self._overridden)
        self.state: SessionState | None = None
        self._may_lack_device = True
        if WITHOUT_DEVICE in config:
            return
        if (found := preferred.get()) is not None:
            found.append(self)
        try:
            options = self._options()
            if offered_device is not None:
                self.state = self._open(options, offered_device, with_tensors)
            self._may_lack_device = bool(options.use_cpu)
            usage.report_at_exit(self.usage)
        except Exception as error:
            self._error = error

    def _options(self) -> Options:
        prefix = f"ep.{(DEVICE_EP_NAME if self._with_tensors else EP_NAME).lower()}."
        entries = self._config.items()
        given = {key.removeprefix(prefix): text for key, text in entries if key.startswith(prefix)}
        if not given.get("use_cpu", "").strip():
            usual = "if_wrong" if preferred.get() is None else "if_faster"
            usual = os.getenv("ARMNN_EP_USE_CPU", "").strip() or usual
            given["use_cpu"] = "never" if self._config.get(STRICT) == "1" else usual
        options = Options.parse(given)
        if self._saving:  # It is there to build.
            return replace(options, use_cpu=min(options.use_cpu, UseCpu.IF_WRONG))
        return options

    def _open(self, options: Options, offered: int, with_tensors: bool) -> SessionState | None:
        # By name, ONNX Runtime offers the first device. Any other is the user's own choice.
        wanted = options.device or (str(offered) if offered else os.getenv("ARMNN_EP_DEVICE"))
        try:
            device = select_device(wanted)
        except NoDevice as error:
            if (wanted or "").lower() != ANY_GPU or with_tensors:
                raise
            logging.getLogger("armnn_ep").warning("armnn_ep: a session gets no device: %s.", error)
            return None
        if with_tensors and device.info.index != offered:
            raise ArmNNError(
                f"with device tensors, choose the device by the option device_id={device.info.index}"
            )
        if with_tensors or self._saving or self._is_observed:
            device.open()  # These work on it before any run.
        if device.info.kind == "cpu" and not wanted:
            _tell_of_cpu_device(device.info.name)
        self._observer.device = self._observer.described or device.info
        cpu = None if with_tensors else self._cpu
        state = SessionState(
            options, device, self._observer.progress, self._observer.on_compile, cpu
        )
        may_decline = not self._saving and self._config.get(STRICT) != "1"
        self.claims = Claims(state, self._observer, self.usage, may_decline)
        self.warm_up = WarmUp(options.shapes, is_for_any_model=preferred.get() is not None)
        return state

    def get_capability(self, graph: Any, support: Any) -> None:
        try:
            reader, inside = GraphReader(graph, self._overridden), enclosing_operators(graph)
            free = [node for node in reader.nodes if not reader.is_taken(node)]
            groups = [[node] for node in free if contexts.is_ours(node)]
            if self.state and not self._error:
                plain = [node for node in free if not contexts.is_ours(node)]
                withheld = self._saving.withheld(free) if self._saving else set()
                groups = self.claims.groups(reader, plain, inside, withheld) + groups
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

    def after_first_run(self) -> None:
        if self.state:
            self.state.weights.leave_files()
            if any(each.cpu and each.cpu.is_open for each in self.partitions):
                self.state.background.add(self, self._close_idle_sessions)

    def _close_idle_sessions(self) -> None:
        """Partitions that no run has reached need their CPU sessions no longer than the others do."""
        for arbiter in filter(None, (each.arbiter for each in self.partitions)):
            arbiter.close_if_idle()

    def compile(self, graph: Any, fused_node: Any) -> Compiled:
        try:
            if self._error:
                raise self._error
            reader = GraphReader(graph, self._overridden)
            if not self.state:
                if not self._may_lack_device:
                    raise NoDevice(why_no_device())
                given = self._cpu, self._config, self._overridden
                return self._noted(Compiled(*loading.load_on_cpu(reader, fused_node, *given)))
            if self._with_tensors:
                self._refuse_overridden(reader, "ONNX Runtime does not copy it to a device")
            loaded, places = loading.load(
                reader, fused_node, self.state, self._config, self._overridden
            )
            self._observer.partitions.append(loaded)
            self.partitions.append(loaded)
            if self._observer.compile:
                if self.warm_up.has_cases:
                    self.state.device.open()
                loaded.start()
                self.warm_up.prepare(loaded)
            if not self._saving:
                return self._noted(Compiled(loaded, places))
            self._saving.is_settled = True
            # ONNX Runtime copies an initializer into the compiled model only if a node lists it.
            inputs = dict.fromkeys([*(v.name for v in loaded.graph.inputs), *self._saving.captured])
            outputs = [v.name for v in loaded.graph.outputs]
            node = contexts.write(
                self._saved(loaded), list(inputs), outputs, fused_node, graph, self._config
            )
            return self._noted(Compiled(loaded, places, node))
        except BaseException as error:
            self._observer.error = error
            raise

    def _noted(self, compiled: Compiled) -> Compiled:
        self.usage.routings.append(compiled.partition.routing)
        if self.state:
            self.usage.claimed += len(compiled.partition.graph.nodes)
        else:
            self.usage.refused += len(compiled.partition.graph.nodes)
        return compiled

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
