"""The state of one run at a time: a queue, memory, and kernel objects. See `replay.h`."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import Array, DType
from armnn_ep.ir.plan import Block, Launch, Memory, Number, Round, Transfer, Weight
from armnn_ep.runtime.allocator import Allocation, PoolAllocator
from armnn_ep.runtime.devices import Device
from armnn_ep.runtime.executable import Executable
from armnn_ep.runtime.native import ffi, handle, library

MOST_BLOCKS = 256
GROWTH = 1.25  # so that a size that creeps up does not allocate at every run


class KernelTime(NamedTuple):
    launch: Launch
    runs: int
    started: int  # in the last run, by the device's clock in nanoseconds
    nanoseconds: int  # a run, on average
    operations: int
    bytes: int


class Lane:
    def __init__(self, device: Device, allocator: PoolAllocator, profiles: bool = False) -> None:
        self._allocator, self._largest = allocator, device.info.max_buffer
        self._queue = cl.CommandQueue(
            device.context, properties=cl.command_queue_properties.PROFILING_ENABLE * profiles
        )
        self.error_word = allocator.allocate(4)
        cl.enqueue_copy(self._queue, self.error_word.buffer, np.zeros(1, np.int32))
        self._blocks: dict[int, Allocation] = {}
        self._bindings: dict[Executable, _Binding] = {}
        self.block_slots = ffi.new("void *[]", MOST_BLOCKS)
        self._block_bytes = ffi.new("int64_t[]", [-1] * MOST_BLOCKS)
        self.native = ffi.new("Lane *")
        self.native.queue, self.native.error_word = handle(self._queue), self.error_word.slot[0]
        self.native.blocks, self.native.block_bytes = self.block_slots, self._block_bytes
        self.native.block_count, self.native.profiles = MOST_BLOCKS, profiles

    def prepare(
        self, executable: Executable, block_sizes: Sequence[int], current: Collection[Executable]
    ) -> None:
        """Makes this the lane's first choice, with memory enough, and forgets what is not current."""
        for index, size in enumerate(block_sizes):
            if size > self._block_bytes[index]:
                self._grow(index, size)
        binding = self._bindings.get(executable) or _Binding(executable, self)
        others = {e: b for e, b in self._bindings.items() if e in current and e is not executable}
        self._bindings = {executable: binding, **others}
        self.native.bindings = ffi.NULL
        for binding in reversed(self._bindings.values()):
            binding.native.next, self.native.bindings = self.native.bindings, binding.native

    def run(self, inputs: Any, dtypes: Sequence[DType]) -> list[Array]:
        """Runs what was last prepared, outside ONNX Runtime."""
        outputs: dict[int, Array] = {}

        def make_output(_: Any, position: int, shape: Any, rank: int) -> Any:
            outputs[position] = np.empty(ffi.unpack(shape, rank), dtypes[position])
            return ffi.cast("void *", outputs[position].ctypes.data)

        binding = library.replay_find(self.native, inputs)
        if error := library.replay_run(
            self.native, binding, inputs, ffi.callback("MakeOutput", make_output), ffi.NULL
        ):
            raise ArmNNError(ffi.string(error).decode())
        return [outputs[position] for position in sorted(outputs)]

    def take_times(self) -> list[KernelTime]:
        """What profiling has measured since the last call."""
        found = []
        for executable, binding in self._bindings.items():
            native = binding.native
            for number, launch in enumerate(executable.plan.launches if native.runs else ()):
                timed, cost = native.launches[number], (native.registers[r] for r in launch.cost)
                found.append(
                    KernelTime(
                        launch, native.runs, timed.started, timed.nanoseconds // native.runs, *cost
                    )
                )
                timed.nanoseconds = 0
            native.runs = 0
        return found

    def _grow(self, index: int, size: int) -> None:
        size = max(size, min(int(self._block_bytes[index] * GROWTH), self._largest // 2))
        self._blocks.pop(index, None)
        self._block_bytes[index] = -1
        for binding in self._bindings.values():
            binding.native.arguments_set = 0
        block = self._blocks[index] = self._allocator.allocate(size)
        self.block_slots[index], self._block_bytes[index] = block.slot[0], block.bytes


class _Binding:
    def __init__(self, executable: Executable, lane: Lane) -> None:
        plan = executable.plan
        self._owned: list[Any] = []  # C holds plain pointers to these

        def own(value: Any) -> Any:
            self._owned.append(value)
            return value

        def array(kind: str, items: Any) -> Any:
            return own(ffi.new(f"{kind}[]", items))

        def slot(memory: Memory) -> Any:
            if isinstance(memory, Block):
                return lane.block_slots + memory.index
            return (
                executable.weights[memory] if isinstance(memory, Weight) else lane.error_word
            ).slot

        def argument(value: Memory | Number | Round) -> dict[str, Any]:
            if isinstance(value, Round):
                return {"bytes": 4}  # set again at each launch
            if isinstance(value, Number):
                return {"value": value.register, "bytes": value.bytes}
            return {"memory": slot(value), "bytes": ffi.sizeof("void *")}

        def launch(step: Launch) -> dict[str, Any]:
            return {
                "kernel": own(executable.kernels[step.name].instantiate()),
                "groups": step.groups,
                "group_size": step.group_size,
                "arguments": array("Argument", list(map(argument, step.arguments))),
                "argument_count": len(step.arguments),
                "round_argument": step.arguments.index(Round())
                if Round() in step.arguments
                else -1,
                **dict(zip(("span", "times"), step.repeats or (0, 0), strict=True)),
            }

        def transfer(t: Transfer) -> tuple[Any, ...]:
            trim = (t.trim[0], array("Transfer", [transfer(t.trim[1])])) if t.trim else ()
            return (
                slot(t.memory),
                t.position,
                t.offset,
                t.bytes,
                len(t.shape),
                array("int32_t", t.shape),
                *trim,
            )

        self.native = native = ffi.new("Binding *")
        native.program, native.program_length = executable.program, len(plan.program)
        native.registers = array("int64_t", len(plan.program))
        native.blocks, native.block_count = array("int32_t", plan.blocks), len(plan.blocks)
        native.inputs, native.input_count = (
            array("Transfer", list(map(transfer, plan.inputs))),
            len(plan.inputs),
        )
        native.outputs, native.output_count = (
            array("Transfer", list(map(transfer, plan.outputs))),
            len(plan.outputs),
        )
        native.launches, native.launch_count = (
            array("Launch", list(map(launch, plan.launches))),
            len(plan.launches),
        )
        native.faults = array("char *", [array("char", fault.encode()) for fault in plan.faults])
        native.fault_count = len(plan.faults)
