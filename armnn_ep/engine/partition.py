"""One fused node of a session."""

import contextlib
import dataclasses
import threading
from collections import deque
from typing import Any

import numpy as np

from armnn_ep.compiler import compile_plan
from armnn_ep.compiler.lowering import NeedsData, Sample
from armnn_ep.ir.errors import ArmNNError, InvalidInput
from armnn_ep.ir.graph import Graph
from armnn_ep.kernels.signature import PRELUDE
from armnn_ep.runtime.allocator import PoolAllocator
from armnn_ep.runtime.devices import Device
from armnn_ep.runtime.executable import Executable
from armnn_ep.runtime.lane import Lane
from armnn_ep.runtime.native import ffi
from armnn_ep.runtime.weights import Weights

MOST_PLANS = 32


class Partition:
    def __init__(self, graph: Graph, device: Device, allocator: PoolAllocator) -> None:
        self.graph, self.device = graph, device
        self.executables: deque[Executable] = deque(maxlen=MOST_PLANS)
        self.compilations = 0
        self._allocator, self._limits = allocator, device.info
        self._weights = Weights(device.context, allocator)
        self._lanes: dict[Any, Lane] = {}
        self._lock = threading.Lock()

    @property
    def has_run(self) -> bool:
        return bool(self._lanes)

    def compile_if_fixed(self) -> None:
        shapes = [shape for value in self.graph.inputs if (shape := value.fixed_shape) is not None]
        if len(shapes) == len(self.graph.inputs):
            # Sizes that do not fit are an error only if this runs: it may be a branch never taken.
            with contextlib.suppress(NeedsData, InvalidInput):
                self._compile([Sample(shape) for shape in shapes])

    def new_lane(self) -> Any:
        lane = Lane(self.device, self._allocator)
        self._lanes[lane.native] = lane
        return lane.native

    def prepare(self, lane: Any, inputs: Any) -> None:
        """The slow path of a run: the lane has no Plan, or too little memory, for these inputs."""
        executable, block_sizes = self._find(inputs) or self._find_or_compile(inputs)
        self._lanes[lane].prepare(executable, block_sizes, tuple(self.executables))

    def _find(self, inputs: Any) -> tuple[Executable, list[int]] | None:
        for executable in tuple(self.executables):
            if (block_sizes := executable.block_sizes(inputs)) is not None:
                return executable, block_sizes
        return None

    def _find_or_compile(self, inputs: Any) -> tuple[Executable, list[int]]:
        with self._lock:
            if found := self._find(inputs):  # Another thread was faster.
                return found
            self._compile(
                [_sample(inputs[i], value.dtype) for i, value in enumerate(self.graph.inputs)]
            )
            if found := self._find(inputs):
                return found
        raise ArmNNError("a size computed from these inputs does not fit in 64 bits")

    def _compile(self, samples: list[Sample]) -> None:
        self.compilations += 1
        while True:
            plan, constants = compile_plan(self.graph, samples, self._limits)
            kernels = self.device.programs.kernels(
                {step.name: step.source for step in plan.launches}, PRELUDE
            )
            limits = {name: kernel.largest_group for name, kernel in kernels.items()}
            refused = [
                step.group_size
                for step in plan.launches
                if step.group_size > max(limits[step.name], 1)
            ]
            if not refused:
                return self.executables.append(Executable(plan, kernels, self._weights, constants))
            self._limits = dataclasses.replace(self._limits, max_work_group=max(refused) // 2)


def _sample(tensor: Any, dtype: Any) -> Sample:
    shape = tuple(tensor.shape[axis] for axis in range(tensor.rank))
    size = int(np.prod(shape)) * dtype.itemsize
    return Sample(shape, np.frombuffer(ffi.buffer(tensor.data, size) if size else b"", dtype))
