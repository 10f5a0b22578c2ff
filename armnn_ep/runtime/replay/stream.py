"""The state of one run at a time: a queue, memory, and kernel objects. See `replay.h`."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from armnn_ep.ir.errors import ArmNNError, InvalidInput, KernelRefused
from armnn_ep.ir.graph import Array, DType
from armnn_ep.ir.plans.plan import ErrorWord, Intermediate, Op, Plan
from armnn_ep.ir.plans.speculations import Speculation, SpeculationFailed
from armnn_ep.runtime.memory.allocator import Allocation, PoolAllocator
from armnn_ep.runtime.native import ffi, handle, library
from armnn_ep.runtime.replay.binding import Binding, KernelTime
from armnn_ep.runtime.replay.executable import Executable, instructions_of
from armnn_ep.runtime.replay.watchdog import WatchdogBudget
from armnn_ep.runtime.workers.jobs import current_job

MAX_ARENAS = 1024
GROWTH = 1.25  # so that a size that creeps up does not allocate at every run
# Large arenas shrink once runs keep needing under this share, as decoding does after a prompt.
LARGE_ARENAS, LEAN_SHARE = 32 * 2**20, 1 / 32
MAX_PINNED = 256 * 2**20  # bytes; what does not fit is copied by the driver


_is_cancelled = ffi.callback("IsCancelled", lambda _: current_job().is_cancelled)


def _text(message: Any) -> str:
    return str(ffi.string(message).decode().removeprefix("armnn_ep: "))


def _unless_error(result: int) -> int:
    if result < 0:
        raise ArmNNError(_text(library.replay_describe(result)))
    return result


class Stream:
    def __init__(
        self,
        allocator: PoolAllocator,
        budget: WatchdogBudget,
        checks_events: bool,
        counts_items: bool,
        profiles: bool = False,
    ) -> None:
        self._allocator, self._device, self._budget = allocator, allocator.device, budget
        self._queue = cl.CommandQueue(
            self._device.context, properties=cl.command_queue_properties.PROFILING_ENABLE * profiles
        )
        self._error_word = allocator.allocate(ErrorWord.BYTES)
        cl.enqueue_copy(self._queue, self._error_word.buffer, np.zeros(ErrorWord.BYTES, np.uint8))
        self._arenas: dict[int, Allocation] = {}
        self._bindings: dict[Executable, Binding] = {}
        self._ahead: dict[Executable, Binding] = {}
        self._arena_slots, self._arena_bytes = (
            ffi.new("void *[]", MAX_ARENAS),
            ffi.new("int64_t[]", [-1] * MAX_ARENAS),
        )
        self.keeps_arenas = False  # whether they were prepared for sizes that a user named
        self._pinned: Array | None = None
        self.native = native = ffi.new("Stream *")
        native.context, native.queue.handle, native.error_word = (
            handle(self._device.context),
            handle(self._queue),
            self._error_word.slot[0],
        )
        native.queue.checks_events = checks_events
        native.error_word_bytes = ErrorWord.BYTES
        native.arenas, native.arena_bytes = self._arena_slots, self._arena_bytes
        native.profiles, native.counts_items = profiles, counts_items
        native.wraps_host_memory = self._device.info.unified_memory and not allocator.host_visible
        native.runs_alone = self._device.is_pocl_cpu
        native.busy_items = budget.busy_items

    def fits(self, executable: Executable, inputs: Any) -> Any:
        """The registers for these HostTensors, or None if they fail a guard."""
        registers, holds = self._evaluate(executable.instructions, inputs)
        return registers if holds else None

    def dispatch_score(self, plan: Plan, inputs: Any) -> int | str:
        """Or else the guard that they fail."""
        registers, holds = self._evaluate(instructions_of(plan), inputs)
        failed = (
            plan.guards[b] for op, a, b in plan.program if op == Op.GUARD and not registers[a]
        )
        return int(registers[plan.dispatch_score]) if holds else next(failed)

    def _evaluate(self, instructions: Any, inputs: Any) -> tuple[Any, bool]:
        registers = ffi.new("int64_t[]", len(instructions))
        holds = library.replay_evaluate(
            self.native, instructions, len(registers), inputs, registers
        )
        return registers, bool(_unless_error(holds))

    def element(self, tensor: Any, position: int) -> int:
        element = ffi.new("int64_t *")
        _unless_error(library.replay_element(self.native, ffi.addressof(tensor), position, element))
        return int(element[0])

    def prepare(
        self, executable: Executable, registers: Any, current: Collection[Executable]
    ) -> None:
        """Makes this the stream's first choice, with memory enough, and forgets what is not current."""
        self.native.is_outdated = False
        known = {e: self._ahead.pop(e) for e in tuple(self._ahead)} | self._bindings
        self._bindings = {
            e: known.get(e) or self._bind(e) for e in dict.fromkeys([executable, *current])
        }
        self.native.bindings = ffi.NULL
        for binding in reversed(self._bindings.values()):
            binding.native.next, self.native.bindings = self.native.bindings, binding.native
        self._provide(self._bindings[executable].native, registers)

    def add(self, executable: Executable, inputs: Any) -> None:
        """Makes this the stream's only choice, but keeps the kernel objects of the others."""
        self.prepare(executable, self.fits(executable, inputs), tuple(self._bindings))
        self._bindings[executable].native.next = ffi.NULL

    def bind_ahead(self, executable: Executable) -> None:
        """From any thread, so that the run which first uses it need not."""
        self._ahead[executable] = self._bind(executable)

    def _bind(self, executable: Executable) -> Binding:
        return Binding(
            executable, self._arena_slots, self._error_word.slot, self._budget.work_per_chunk
        )

    def executable_of(self, native_binding: Any) -> Executable:
        return next(e for e, binding in self._bindings.items() if binding.native == native_binding)

    def failure_of(self, binding: Any, error: Any) -> ArmNNError:
        """Given a native binding, and the message with which its run ended."""
        if binding.refused:
            launch = self.executable_of(binding).plan.launches[binding.refused - 1]
            return KernelRefused(f"the driver refused to launch {launch.name}", launch.group_size)
        if failed_speculations := binding.report.failed_speculations:
            return SpeculationFailed(Speculation(failed_speculations))
        return (InvalidInput if binding.report.fault else ArmNNError)(_text(error))

    def run(self, inputs: Any, dtypes: Sequence[DType]) -> list[Array]:
        """Runs what was last prepared, outside ONNX Runtime."""
        outputs: dict[int, Array] = {}

        def make_output(_: Any, position: int, shape: Any, rank: int) -> Any:
            outputs[position] = np.empty(ffi.unpack(shape, rank), dtypes[position])
            return ffi.cast("void *", outputs[position].ctypes.data)

        found = ffi.new("Binding **")
        _unless_error(library.replay_find(self.native, inputs, found))
        for index in range(found[0].arena_count):  # These inputs and outputs share no memory.
            found[0].needs_arena[index] = True
        self._provide(found[0], found[0].registers)
        maker = ffi.callback("MakeOutput", make_output)
        error = library.replay_run(self.native, found[0], inputs, maker, _is_cancelled, ffi.NULL)
        current_job().check()
        if error:
            raise self.failure_of(found[0], error)
        return [outputs[position] for position in sorted(outputs)]

    def timer(self, inputs: Any, dtypes: Sequence[DType]) -> Callable[[], float]:
        """The result runs what was last prepared, and gives the seconds."""
        outputs = self.run(inputs, dtypes)

        def time() -> float:
            places = [ffi.cast("void *", output.ctypes.data) for output in outputs]
            seconds: float = library.routing_time_device(self.native, inputs, places, _is_cancelled)
            current_job().check()
            if seconds < 0:
                raise ArmNNError("a run failed that had succeeded before")
            return seconds

        return time

    def take_times(self) -> list[KernelTime]:
        return [time for binding in self._bindings.values() for time in binding.take_times()]

    def intermediates(self, executable: Executable) -> Iterator[tuple[Intermediate, Array]]:
        """Of the last run, for a Plan that was compiled to keep them."""
        registers = self._bindings[executable].native.registers
        for tensor in executable.plan.intermediates:
            data = np.empty([registers[tensor.shape[axis]] for axis in tensor.order], tensor.dtype)
            if data.size:
                cl.enqueue_copy(
                    self._queue,
                    data,
                    self._arenas[tensor.arena].buffer,
                    src_offset=registers[tensor.offset],
                )
            yield tensor, data.transpose(np.argsort(tensor.order))

    def _provide(self, binding: Any, registers: Any) -> None:
        """The memory that a native binding needs."""
        if self.native.lean_runs > library.MAX_LEAN_RUNS:
            for index in tuple(self._arenas):
                self._drop(index)
            self._allocator.release_pool()
        for index in range(binding.arena_count):
            size = registers[binding.arenas[index]]
            if binding.needs_arena[index] and size > self._arena_bytes[index]:
                self._grow(index, size)
        held = sum(arena.bytes for arena in self._arenas.values())
        may_shrink = held > LARGE_ARENAS and not self.keeps_arenas
        self.native.lean_bytes, self.native.lean_runs = int(held * LEAN_SHARE) * may_shrink, 0
        if not self._device.info.unified_memory:
            ports = binding.ports[0 : binding.port_count]
            copied = (port for port in ports if port.arena < 0 or binding.needs_arena[port.arena])
            self._pin(sum(registers[port.bytes] + 256 for port in copied) + 256)

    def _drop(self, index: int) -> None:
        self._arenas.pop(index, None)
        self._arena_slots[index], self._arena_bytes[index] = ffi.NULL, -1
        for binding in self._bindings.values():
            binding.native.arguments_set = 0

    def _grow(self, index: int, size: int) -> None:
        roomy = int(self._arena_bytes[index] * GROWTH)
        self._drop(index)
        with contextlib.suppress(ArmNNError):
            self._arenas[index] = self._allocator.allocate(max(size, roomy))
        arena = self._arenas[index] = self._arenas.get(index) or self._allocator.allocate(size)
        self._arena_slots[index], self._arena_bytes[index] = arena.slot[0], arena.bytes

    def _pin(self, size: int) -> None:
        if min(size, MAX_PINNED) > self.native.pinned_bytes:
            size = min(
                max(size, 2 * self.native.pinned_bytes), MAX_PINNED, self._device.info.max_buffer
            )
            with contextlib.suppress(cl.Error):  # Without it, copies are only slower.
                buffer = cl.Buffer(self._device.context, cl.mem_flags.ALLOC_HOST_PTR, size)
                pinned = cl.enqueue_map_buffer(
                    self._queue,
                    buffer,
                    cl.map_flags.READ | cl.map_flags.WRITE,
                    0,
                    (size,),
                    np.uint8,
                )[0]
                self._pinned, self.native.pinned, self.native.pinned_bytes = (
                    pinned,
                    ffi.cast("char *", pinned.ctypes.data),
                    size,
                )
