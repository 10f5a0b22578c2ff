"""One fused node of a session."""

import contextlib
import dataclasses
import logging
import threading
from collections import deque
from typing import Any

import numpy as np

from armnn_ep.compiler import compile_plan
from armnn_ep.compiler.lowering import NeedsData, Sample
from armnn_ep.engine.resources import Resources
from armnn_ep.engine.tuner import tune
from armnn_ep.ir.errors import ArmNNError, InvalidInput, KernelRefused
from armnn_ep.ir.graph import Array, Graph
from armnn_ep.ir.settings import Settings
from armnn_ep.kernels.signature import prelude
from armnn_ep.runtime.executable import Executable
from armnn_ep.runtime.lane import KernelTime, Lane
from armnn_ep.runtime.native import ffi
from armnn_ep.runtime.weights import Weights

MOST_PLANS = 32


class Partition:
    def __init__(self, graph: Graph, resources: Resources) -> None:
        self.graph, self.resources, self.device = graph, resources, resources.device
        self.executables: deque[Executable] = deque(maxlen=MOST_PLANS)
        self.compilations = 0
        self._settings = resources.settings
        self._weights = Weights(self.device.context, resources.allocator)
        self._lanes: dict[Any, Lane] = {}
        self._lock = threading.Lock()

    @property
    def has_run(self) -> bool:
        return bool(self._lanes)

    def compile_if_fixed(self) -> None:
        shapes = [shape for value in self.graph.inputs if (shape := value.fixed_shape) is not None]
        # The tuner needs real inputs.
        if len(shapes) == len(self.graph.inputs) and not self.resources.options.tuning_level:
            # Sizes that do not fit are an error only if this runs: it may be a branch never taken.
            with contextlib.suppress(NeedsData, InvalidInput):
                self._compile([Sample(shape) for shape in shapes])

    def new_lane(self) -> Any:
        lane = Lane(self.device, self.resources.allocator, self.resources.options.kernel_profiling)
        self._lanes[lane.native] = lane
        return lane.native

    def prepare(self, lane: Any, inputs: Any) -> None:
        """The slow path of a run: the lane has no Plan, or too little memory, for these inputs."""
        executable, block_sizes = self._find(inputs) or self._find_or_compile(inputs)
        self._lanes[lane].prepare(executable, block_sizes, tuple(self.executables))

    def take_times(self) -> list[KernelTime]:
        return [time for lane in tuple(self._lanes.values()) for time in lane.take_times()]

    def _find(self, inputs: Any) -> tuple[Executable, list[int]] | None:
        for executable in tuple(self.executables):
            if (block_sizes := executable.block_sizes(inputs)) is not None:
                return executable, block_sizes
        return None

    def _find_or_compile(self, inputs: Any) -> tuple[Executable, list[int]]:
        with self._lock:
            if found := self._find(inputs):  # Another thread was faster.
                return found
            samples = [_sample(inputs[i], value.dtype) for i, value in enumerate(self.graph.inputs)]
            if self.resources.options.tuning_level:
                self._tune(samples, inputs)
            self._compile(samples)
            if found := self._find(inputs):
                return found
        raise ArmNNError("a size computed from these inputs does not fit in 64 bits")

    def _compile(self, samples: list[Sample]) -> None:
        self.compilations += 1
        while True:
            try:
                return self.executables.append(self._build(samples, self._settings))
            except KernelRefused as refusal:
                self._settings = _simpler(self._settings, refusal)

    def _build(self, samples: list[Sample], settings: Settings) -> Executable:
        plan, constants = compile_plan(self.graph, samples, settings)
        kernels = self.device.programs.kernels(
            {step.name: step.source for step in plan.launches},
            prelude(settings.device.tensor_cores),
        )
        return Executable(plan, kernels, self._weights, constants)

    def _tune(self, samples: list[Sample], inputs: Any) -> None:
        lane = Lane(self.device, self.resources.allocator, profiles=True)
        dtypes = [value.dtype for value in self.graph.outputs if value.dtype is not None]

        def measure(executable: Executable) -> tuple[list[Array], list[int]]:
            lane.prepare(executable, executable.block_sizes(inputs) or [], ())
            return lane.run(inputs, dtypes), [time.nanoseconds for time in lane.take_times()]

        with contextlib.suppress(KernelRefused):
            tune(
                self.resources,
                self._settings,
                lambda settings: self._build(samples, settings),
                measure,
            )


def _simpler(settings: Settings, refusal: KernelRefused) -> Settings:
    """Asks less of a driver that would not build or launch a kernel."""
    device = settings.device
    if refusal.group_size and device.max_work_group > 1:
        device = dataclasses.replace(device, max_work_group=refusal.group_size // 2)
    elif device.tensor_cores or device.half_arithmetic:
        device = dataclasses.replace(device, tensor_cores=False, half_arithmetic=False)
    elif device.kind != "cpu" and device.dedicated_local_memory:
        device = dataclasses.replace(device, dedicated_local_memory=False)
    else:
        raise refusal
    logging.getLogger("armnn_ep").info("armnn_ep: trying simpler kernels, because %s", refusal)
    return dataclasses.replace(settings, device=device)


def _sample(tensor: Any, dtype: Any) -> Sample:
    shape = tuple(tensor.shape[axis] for axis in range(tensor.rank))
    size = int(np.prod(shape)) * dtype.itemsize
    return Sample(shape, np.frombuffer(ffi.buffer(tensor.data, size) if size else b"", dtype))
