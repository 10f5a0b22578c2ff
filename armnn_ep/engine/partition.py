"""One fused node of a session: the steps of its runs that need Python."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import Any

from armnn_ep.engine.debugging import dump
from armnn_ep.engine.host_tensors import host_tensors
from armnn_ep.engine.plan_supply import PlanSupply
from armnn_ep.engine.planner import Planner
from armnn_ep.engine.resources import Resources
from armnn_ep.ir.assumptions import Assumption, Refuted
from armnn_ep.ir.errors import ArmNNError, InvalidInput, KernelRefused
from armnn_ep.ir.example import NeedsData, Sample
from armnn_ep.ir.graph import Array, Graph
from armnn_ep.runtime.binding import KernelTime
from armnn_ep.runtime.executable import Executable
from armnn_ep.runtime.native import ffi
from armnn_ep.runtime.stream import Stream


class Partition:
    def __init__(self, graph: Graph, resources: Resources) -> None:
        self.graph, self.resources, self.device = graph, resources, resources.device
        self.planner = Planner(graph, resources)
        self.executables = self.planner.executables
        streams: dict[Any, Stream] = {}
        self._streams = streams
        self.supply = PlanSupply(self.planner, lambda: tuple(streams.values()))
        self.has_run = False
        self._unused: Stream | None = None  # a stream that is prepared for the first run
        self._taking = threading.Lock()

    def compile_if_fixed(self) -> None:
        shapes = [shape for value in self.graph.inputs if (shape := value.fixed_shape) is not None]
        # The tuner needs real inputs.
        if (
            len(shapes) == len(self.graph.inputs)
            and not self.executables
            and not self.resources.options.tuning_level
        ):
            # Sizes that do not fit are an error only if this runs: it may be a branch never taken.
            with contextlib.suppress(NeedsData, InvalidInput):
                self.supply.compile_for([Sample(shape) for shape in shapes])

    def prepare_for(self, arrays: Sequence[Array]) -> Callable[[], list[Array]]:
        """Readies an ideal Plan and its memory, before any run. The result runs it on the arrays."""
        stream = self._unused = self._unused or self._add_stream()
        stream.keeps_arenas = True

        def run() -> list[Array]:
            with host_tensors(arrays) as inputs:
                self.supply.prepare(stream, inputs, may_wait=True)
                return stream.run(inputs, self.graph.output_types)

        known = set(self.executables)
        with host_tensors(arrays) as inputs:
            self.supply.prepare(stream, inputs, may_wait=True)
        # Drivers load a kernel at its first launch. But this run would take memory for any caches.
        if any(not each.plan.spare_arenas for each in set(self.executables) - known):
            with contextlib.suppress(ArmNNError):
                run()
        return run

    def generalise(self) -> None:
        """Before any run, so that none waits for a build."""
        self.supply.generalise("it must serve all other sizes")

    def new_stream(self) -> Any:
        with self._taking:
            stream, self._unused = self._unused, None
        self.has_run = True
        return (stream or self._add_stream()).native

    def _add_stream(self) -> Stream:
        stream = self.resources.new_stream(self.resources.options.kernel_profiling)
        self._streams[stream.native] = stream
        return stream

    def prepare(self, native_stream: Any, inputs: Any) -> None:
        """The stream has no ideal Plan, or too little memory, for these inputs."""
        self.supply.prepare(self._streams[native_stream], inputs)

    def after_run(self, native_stream: Any, binding: Any) -> None:
        """Called after a binding's first run, and after every one under the debug option."""
        stream = self._streams[native_stream]
        executable = stream.executable_of(binding)
        binding.reports_run = self.resources.options.debug
        self._drop_host_copies(executable)
        if self.resources.options.debug:
            dump(
                self.resources.options.cache_dir, executable.plan, stream.intermediates(executable)
            )

    def after_failed_attempt(self, native_stream: Any, binding: Any) -> None:
        """Drops the Plan, so that the run starts again with simpler kernels."""
        stream = self._streams[native_stream]
        executable = stream.executable_of(binding)
        with self.supply.lock:
            if executable not in self.executables:  # Another run has seen to it.
                pass
            elif binding.refused:
                launch = executable.plan.launches[binding.refused - 1]
                self.planner.fall_back(
                    KernelRefused(f"the driver refused to launch {launch.name}", launch.group_size)
                )
                self.executables.remove(executable)
            else:
                self.planner.give_up(Refuted(Assumption(binding.report.refuted)))
        stream.native.bindings = ffi.NULL

    def take_times(self) -> list[KernelTime]:
        return [time for stream in tuple(self._streams.values()) for time in stream.take_times()]

    def _drop_host_copies(self, executable: Executable) -> None:
        weights = self.resources.weights
        weights.drop_host_copies(executable.weights.items())
        # Device memory that is short, or that fp16 is to save, is better spent on runs.
        if not (self.resources.options.memory_limit or self.resources.target.settings.half):
            with contextlib.suppress(ArmNNError):
                weights.move_to_device(
                    v.source for node in self.graph.nodes for v in node.inputs if v
                )
