"""Writes a Plan out as the C structures of `replay.h`, with kernel objects for one stream."""

import math
from typing import Any, NamedTuple

from armnn_ep.ir.plans.example import Example
from armnn_ep.ir.plans.plan import (
    Arena,
    Argument,
    ErrorWord,
    Launch,
    Memory,
    Number,
    Op,
    Port,
    PortMemory,
    PortOffset,
    Round,
    Transfer,
    Weight,
)
from armnn_ep.runtime.native import ffi
from armnn_ep.runtime.replay.executable import Executable


class KernelTime(NamedTuple):
    launch: Launch
    position: int
    runs: int
    inputs: Example  # of the last run
    started: int  # in the last run, by the device's clock in nanoseconds
    nanoseconds: int  # a run, on average
    operations: int
    bytes: int
    live_bytes: int


class Binding:
    def __init__(
        self, executable: Executable, arena_slots: Any, error_slot: Any, work_per_chunk: float
    ) -> None:
        self._work_per_chunk = work_per_chunk
        self._executable, self._arena_slots, self._error_slot = executable, arena_slots, error_slot
        self._owned: list[Any] = []  # C holds plain pointers to these
        plan, array = executable.plan, self._array
        self._ports = array("Port", list(map(self._port, plan.ports)))
        self.native = native = ffi.new("Binding *")
        native.program, native.program_length = executable.instructions, len(plan.program)
        native.registers = array("int64_t", len(plan.program))
        native.ports, native.port_count = self._ports, len(plan.ports)
        for name, plural, kind, items in (
            ("arena", "arenas", "int32_t", plan.arenas),
            ("input", "inputs", "Transfer", list(map(self._transfer, plan.inputs))),
            ("output", "outputs", "Transfer", list(map(self._transfer, plan.outputs))),
            ("launch", "launches", "Launch", list(map(self._launch, plan.launches))),
            (
                "fault",
                "faults",
                "char *",
                [array("char", f"armnn_ep: {fault}".encode()) for fault in plan.faults],
            ),
        ):
            setattr(native, plural, array(kind, items))
            setattr(native, f"{name}_count", len(items))
        needed = len(plan.arenas) - plan.spare_arenas
        native.needs_arena = array("int32_t", [1] * needed + [0] * plan.spare_arenas)
        native.dispatch_score, native.reports_run = plan.dispatch_score, True
        native.reads_report = any(ErrorWord() in launch.arguments for launch in plan.launches)

    def take_times(self) -> list[KernelTime]:
        """What profiling has measured since the last call."""
        native, found, inputs = self.native, [], self._last_inputs()
        for number, launch in enumerate(self._executable.plan.launches if native.runs else ()):
            timed, cost = native.launches[number], (native.registers[r] for r in launch.cost)
            found.append(
                KernelTime(
                    launch,
                    number,
                    native.runs,
                    inputs,
                    timed.started,
                    timed.nanoseconds // native.runs,
                    *cost,
                )
            )
            timed.nanoseconds = 0
        native.runs = 0
        return found

    def _last_inputs(self) -> Example:
        """The Plan's example, with each size and element that the last run gave it."""
        plan, registers = self._executable.plan, self.native.registers
        read = {(op, a, b): registers[number] for number, (op, a, b) in enumerate(plan.program)}
        shapes = (
            tuple(read.get((Op.SIZE, n, axis), size) for axis, size in enumerate(shape))
            for n, shape in enumerate(plan.example.shapes)
        )
        elements = (
            (n, at, read.get((Op.ELEMENT, n, at), value)) for n, at, value in plan.example.elements
        )
        return plan.example._replace(shapes=tuple(shapes), elements=tuple(elements))

    def _array(self, kind: str, items: Any) -> Any:
        self._owned.append(ffi.new(f"{kind}[]", items))
        return self._owned[-1]

    def _slot(self, memory: Memory) -> Any:
        if isinstance(memory, Arena):
            return self._arena_slots + memory.index
        return self._executable.slots[memory] if isinstance(memory, Weight) else self._error_slot

    def _port(self, port: Port) -> tuple[Any, ...]:
        arena = port.memory.index if isinstance(port.memory, Arena) else -1
        return self._slot(port.memory), port.offset, port.bytes, port.element_bytes, arena

    def _argument(self, value: Argument) -> dict[str, Any]:
        match value:
            case Round():
                return {"bytes": 4}  # set again at each launch
            case Number(register, size):
                return {"value": register, "bytes": size}
            case PortOffset(port):
                return {"port": self._ports + port, "bytes": 8}
            case PortMemory(port):
                return {
                    "port": self._ports + port,
                    "memory": ffi.addressof(self._ports + port, "memory"),
                    "bytes": ffi.sizeof("void *"),
                }
        return {"memory": self._slot(value), "bytes": ffi.sizeof("void *")}

    def _launch(self, launch: Launch) -> dict[str, Any]:
        self._owned.append(kernel := self._executable.programs[launch.name].kernel(launch.name))
        span, times = launch.repeats or (0, 0)
        port = launch.unless_in_place
        return {
            "kernel": kernel,
            "groups": launch.groups,
            "group_size": launch.group_size,
            "arguments": self._array("Argument", list(map(self._argument, launch.arguments))),
            "argument_count": len(launch.arguments),
            "round_argument": launch.arguments.index(Round())
            if Round() in launch.arguments
            else -1,
            "operations": launch.cost.operations,
            "bytes": launch.cost.bytes,
            # The stages of a merged launch wait for each other, so it must go whole.
            "work_per_chunk": math.inf if launch.stages else self._work_per_chunk,
            "unless_in_place": ffi.NULL if port is None else self._ports + port,
            "span": span,
            "times": times,
        }

    def _transfer(self, transfer: Transfer) -> tuple[Any, ...]:
        axis, length = (
            (transfer.trim[0], self._ports + transfer.trim[1]) if transfer.trim else (0, ffi.NULL)
        )
        shape = self._array("int32_t", transfer.shape)
        return (
            self._ports + transfer.port,
            transfer.position,
            transfer.is_direct,
            len(shape),
            axis,
            shape,
            length,
            *(transfer.update or (-1, 0, 0)),
        )
