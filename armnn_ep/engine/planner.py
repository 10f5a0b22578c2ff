"""Makes a partition's Plans, and keeps the newest."""

import dataclasses
import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from armnn_ep.compiler import compile_plan
from armnn_ep.compiler.lowering import Sample
from armnn_ep.engine.resources import Resources
from armnn_ep.engine.tuner import tune, untuned_problems
from armnn_ep.ir.assumptions import Refuted
from armnn_ep.ir.errors import KernelRefused
from armnn_ep.ir.graph import Array, Graph
from armnn_ep.ir.plan import Plan, Weight
from armnn_ep.ir.settings import Settings
from armnn_ep.kernels.signature import program_source
from armnn_ep.runtime.executable import Executable
from armnn_ep.runtime.program_stores import ProgramStore
from armnn_ep.runtime.stream import Stream
from armnn_ep.runtime.weights import pack

MOST_PLANS = 32
T = TypeVar("T")


class Planner:
    def __init__(self, graph: Graph, resources: Resources) -> None:
        self.graph, self.resources = graph, resources
        self.executables: deque[Executable] = deque(maxlen=MOST_PLANS)
        self.compilations = 0
        self._settings = resources.settings

    def compile(self, samples: Sequence[Sample], inputs: Any = None) -> None:
        """Given the inputs of a run, it first tunes what the options ask for."""
        self.compilations += 1
        executable = self._accepted(samples)
        if inputs is not None and untuned_problems(self.resources, executable.plan):
            self._tune(samples, inputs)
            executable = self._accepted(samples)
        self.executables.append(executable)

    def load(
        self, plan: Plan, packed: Callable[[Weight], Array], stores: Sequence[ProgramStore] = ()
    ) -> Executable:
        if self.resources.options.kernel_profiling:
            plan = plan.unchained()
        kernels = {launch.name: launch.source for launch in plan.launches}
        used = [
            *(a for launch in plan.launches for a in launch.arguments),
            *(port.memory for port in plan.ports),
        ]
        programs, stores = self.resources.device.programs, [*stores, *self.resources.stores]
        # The driver builds while the weights are packed.
        program = _in_background(
            lambda: programs.get(program_source(kernels), stores) if kernels else None
        )
        weights = {
            w: self.resources.weights.upload(w, packed) for w in used if isinstance(w, Weight)
        }
        return Executable(plan, program.result(), weights)

    def _tune(self, samples: Sequence[Sample], inputs: Any) -> None:
        stream = Stream(self.resources.allocator, profiles=True)

        def measure(executable: Executable) -> tuple[list[Array], list[int]]:
            stream.prepare(executable, stream.fits(executable, inputs), ())
            return stream.run(inputs, self.graph.output_types), [
                time.nanoseconds for time in stream.take_times()
            ]

        try:
            tune(
                self.resources,
                self._settings,
                lambda settings: self._build(samples, settings, is_timed=True),
                measure,
            )
        except KernelRefused:
            pass
        except Refuted as refutation:
            self.give_up(refutation)
            self._tune(samples, inputs)

    def give_up(self, refutation: Refuted) -> None:
        """Drops all Plans, since any of them may make these assumptions."""
        left = self._settings.assumptions & ~refutation.assumptions
        if left == self._settings.assumptions:
            raise refutation
        logging.getLogger("armnn_ep").warning(
            "armnn_ep: %s, so this session goes on with slower kernels that allow for that.",
            refutation,
        )
        self._settings = dataclasses.replace(self._settings, assumptions=left)
        self.executables.clear()

    def ask_less(self, refusal: KernelRefused) -> None:
        """Of a driver that would not build or launch a kernel. Raises if nothing simpler is left."""
        device = self._settings.device
        # Each branch takes something away, so a driver that refuses everything ends in an error.
        if (group_size := min(refusal.group_size, device.max_work_group)) > 1:
            device = dataclasses.replace(device, max_work_group=group_size // 2)
        elif device.tensor_maps:
            device = dataclasses.replace(device, tensor_maps=False)
        elif device.warpgroups:
            device = dataclasses.replace(device, warpgroups=False)
        elif device.chains:
            device = dataclasses.replace(device, chains=False)
        elif device.tensor_cores:
            device = dataclasses.replace(device, tensor_cores=False)
        elif device.kind != "cpu" and device.dedicated_local_memory:
            device = dataclasses.replace(device, dedicated_local_memory=False)
        else:
            raise refusal
        logging.getLogger("armnn_ep").info("armnn_ep: trying simpler kernels, because %s", refusal)
        self._settings = dataclasses.replace(self._settings, device=device)

    def _accepted(self, samples: Sequence[Sample]) -> Executable:
        while True:
            try:
                return self._build(samples, self._settings)
            except KernelRefused as refusal:
                self.ask_less(refusal)

    def _build(
        self, samples: Sequence[Sample], settings: Settings, is_timed: bool = False
    ) -> Executable:
        plan, constants = compile_plan(self.graph, samples, settings)
        return self.load(
            plan.unchained() if is_timed else plan,
            lambda weight: pack(weight, constants[weight.source].array),
        )


def _in_background(work: Callable[[], T]) -> Future[T]:
    """An executor would refuse work once a server's main thread has returned."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run).start()
    return future
