"""One fused node of a session: the steps of its runs that need Python."""

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import Any

from armnn_ep.engine.background_tuner import BackgroundTuner
from armnn_ep.engine.diagnostics.debugging import dump
from armnn_ep.engine.dispatcher import Dispatcher
from armnn_ep.engine.fallback.arbiter import Arbiter
from armnn_ep.engine.fallback.routing import ON_CPU, ON_DEVICE, Routing
from armnn_ep.engine.planner import Planner
from armnn_ep.engine.session_state import SessionState
from armnn_ep.ir.errors import ArmNNError, InvalidInput, KernelRefused, NoDevice
from armnn_ep.ir.graph import Array, Graph
from armnn_ep.ir.plans.example import NeedsData, Sample
from armnn_ep.ir.plans.speculations import SpeculationFailed
from armnn_ep.runtime.native import ffi
from armnn_ep.runtime.replay.binding import KernelTime
from armnn_ep.runtime.replay.executable import Executable
from armnn_ep.runtime.replay.host_tensors import host_tensors
from armnn_ep.runtime.replay.stream import Stream
from armnn_ep.runtime.workers.jobs import current_job
from armnn_ep.runtime.workers.threads import Lock


class Partition:
    def __init__(self, graph: Graph, state: SessionState) -> None:
        self.graph, self.state, self.device = graph, state, state.device
        self.planner = Planner(graph, state)
        self.executables = self.planner.executables
        streams: dict[Any, Stream] = {}
        self._streams = streams
        self.dispatcher = Dispatcher(self.planner, lambda: tuple(streams.values()))
        self.routing, self.arbiter = Routing(), None
        if state.use_cpu:
            self.arbiter = Arbiter(self.planner, self.dispatcher, self.routing)
        self.cpu = self.arbiter.cpu if self.arbiter else None
        self.tuner = None
        if state.tunes_itself:
            self.tuner = BackgroundTuner(self.planner, self.dispatcher, self.routing, self.arbiter)
        self._unused: Stream | None = None  # a stream that is prepared for the first run
        self._taking, self._process = Lock(), os.getpid()
        self._deferred: list[Callable[[], None]] = []

    @property
    def has_run(self) -> bool:
        """On the device."""
        return self.routing.counts.on_device > 0

    def once_device_is_open(self, work: Callable[[], None]) -> None:
        """Now, or else at the first run."""
        if self.device.is_open:
            return work()
        self._deferred.append(work)

    def start(self) -> None:
        """While the session is created: compiles for fixed sizes, unless no run is to wait for that."""
        if self.arbiter:
            self.arbiter.open_ahead()
            if not self.arbiter.waits or self.arbiter.verdicts.fault:
                return
        shapes = [shape for value in self.graph.inputs if (shape := value.fixed_shape) is not None]
        # The tuner needs real inputs.
        if (
            len(shapes) == len(self.graph.inputs)
            and not (self.executables or self._deferred)
            and not self.state.options.tuning_level
        ):
            # Sizes that do not fit are an error only if this runs: it may be a branch never taken.
            # And the CPU provider may answer where the driver builds no kernel.
            refusals = (KernelRefused,) if self.arbiter else ()
            with contextlib.suppress(NeedsData, InvalidInput, *refusals):
                self.dispatcher.compile_for([Sample(shape) for shape in shapes])

    def prepare_for(self, arrays: Sequence[Array]) -> Callable[[], list[Array]]:
        """Readies an ideal Plan and its memory, before any run. The result runs it on the arrays."""
        stream = self._unused = self._unused or self._add_stream()
        stream.keeps_arenas = True
        inputs = host_tensors(arrays)

        def run() -> list[Array]:
            self.dispatcher.prepare(stream, inputs, may_wait=True)
            return stream.run(inputs, self.graph.output_types)

        known = set(self.executables)
        self.dispatcher.prepare(stream, inputs, may_wait=True)
        # Drivers load a kernel at its first launch. But this run would take memory for any caches.
        if any(not each.plan.spare_arenas for each in set(self.executables) - known):
            with contextlib.suppress(ArmNNError):
                run()
        return run

    def generalise(self) -> None:
        """Before any run, so that none waits for a build."""
        self.dispatcher.generalise("it must serve all other sizes")

    def _add_stream(self) -> Stream:
        stream = self.state.new_stream(self.state.options.kernel_profiling)
        self._streams[stream.native] = stream
        return stream

    def _take_stream(self) -> Stream:
        with current_job().holding(self._taking):
            self.device.open()
            while self._deferred:
                self._deferred.pop()()
            unused, self._unused = self._unused, None
        return unused or self._add_stream()

    def route(self, stream: Any, inputs: Any, size_class: int) -> int:
        """Who answers, when C cannot tell. `stream` is the place of the run's own, which may be empty."""
        if not stream[0]:
            if self.cpu and self._process != os.getpid():
                self._process = os.getpid()
                self.cpu.close()  # Its threads did not survive the fork.
            is_early = not (self.device.is_open or self._deferred)
            if (
                is_early
                and self.arbiter
                and self.arbiter.answers_before_opening(inputs, size_class)
            ):
                return ON_CPU
            try:
                stream[0] = self._take_stream().native
            except NoDevice as error:
                if not self.arbiter:
                    raise
                self.arbiter.after_failure(error, size_class)
                return ON_CPU
        if self.tuner:
            self.tuner.on_run(self._streams[stream[0]], inputs)
        if self.arbiter:
            return self.arbiter.route(self._streams[stream[0]], inputs, size_class)
        self.dispatcher.prepare(self._streams[stream[0]], inputs)
        return ON_DEVICE

    def after_run(self, native_stream: Any, binding: Any) -> None:
        """Called after a binding's first run, and after every one under the debug option."""
        stream = self._streams[native_stream]
        executable = stream.executable_of(binding)
        binding.reports_run = self.state.options.debug
        self._drop_host_copies(executable)
        if self.state.options.debug:
            dump(self.state.options.cache_dir, executable.plan, stream.intermediates(executable))

    def after_failed_attempt(
        self, native_stream: Any, binding: Any, size_class: int, error: Any
    ) -> None:
        """Has the run start again with simpler kernels or on the CPU provider, or else raises."""
        stream = self._streams[native_stream]
        executable, failure = stream.executable_of(binding), stream.failure_of(binding, error)
        stream.native.bindings = ffi.NULL
        try:
            with current_job().holding(self.dispatcher.lock):
                if not isinstance(failure, KernelRefused | SpeculationFailed):
                    raise failure
                if executable not in self.executables:  # Another run has seen to it.
                    return
                if isinstance(failure, KernelRefused):
                    self.planner.fall_back(failure)
                    self.planner.drop(executable)
                else:
                    self.planner.deoptimise(failure)
        except ArmNNError as cause:
            if not self.arbiter:
                raise
            self.arbiter.after_failure(cause, size_class)
        finally:
            del failure  # Its traceback would make a cycle that holds device memory.

    def take_times(self) -> list[KernelTime]:
        return [time for stream in tuple(self._streams.values()) for time in stream.take_times()]

    def _drop_host_copies(self, executable: Executable) -> None:
        weights = self.state.weights
        weights.drop_host_copies(executable.weights.items())
        # Device memory that is short, or that fp16 is to save, is better spent on runs.
        if not (self.state.options.memory_limit or self.state.target.settings.half):
            with contextlib.suppress(ArmNNError):
                weights.move_to_device(
                    v.source for node in self.graph.nodes for v in node.inputs if v
                )
