"""Joins kernels, memory and guards into a Plan."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from armnn_ep.compiler.chaining import chained
from armnn_ep.compiler.generation import Step
from armnn_ep.compiler.layout import Layouts
from armnn_ep.compiler.lowering import Lowered
from armnn_ep.compiler.memory import plan_memory
from armnn_ep.compiler.program import Program
from armnn_ep.ir.assumptions import Assumption
from armnn_ep.ir.guards import require
from armnn_ep.ir.plan import (
    Arena,
    Argument,
    Cost,
    Intermediate,
    Launch,
    Memory,
    Number,
    Op,
    Plan,
    Port,
    PortMemory,
    PortOffset,
    Register,
    Transfer,
)
from armnn_ep.ir.settings import Settings
from armnn_ep.ir.sizes import MAX_ELEMENTS
from armnn_ep.ir.tensors import Tensor, Trimmed
from armnn_ep.kernels.jobs import Buffer
from armnn_ep.kernels.signature import Bits, BufferOffset, Fault, Integer, Parameter, RangeNumber


class Assembly:
    def __init__(
        self, lowered: Lowered, layouts: Layouts, steps: Sequence[Step], settings: Settings
    ) -> None:
        self._lowered, self._layouts, self._buffer, self._steps = (
            lowered,
            layouts,
            layouts.buffer,
            steps,
        )
        self._faults: dict[str, int] = {}
        self._range_numbers = itertools.count()
        self._program, self._device = Program(), settings.device
        self._may_chain = Assumption.SHORT_WAITS in settings.assumptions
        self._guard()
        ends = {*lowered.inputs, *lowered.results}
        self._kept = (
            [tensor for tensor in layouts.stored if tensor not in ends] if settings.debug else []
        )
        self._memory = plan_memory(self._lifetimes(), self._program, settings.device.max_buffer)
        # An input that no kernel reads, such as a shape, is not copied.
        fed = [
            buffer for buffer in map(self._buffer, lowered.inputs) if buffer in self._memory.places
        ]
        self._ports = {
            b: n for n, b in enumerate(dict.fromkeys([*fed, *map(self._buffer, lowered.results)]))
        }

    def plan(self) -> Plan:
        size, buffers = self._program.size, enumerate(map(self._buffer, self._lowered.inputs))
        parts = (
            tuple(self._memory.arenas),
            tuple(Port(*self._place(b), size(b.bytes), b.dtype.itemsize) for b in self._ports),
            tuple(
                Transfer(position, self._ports[b]) for position, b in buffers if b in self._ports
            ),
            tuple(self._launches()),
            tuple(self._outputs()),
            tuple(self._faults),
            tuple(map(self._intermediate, self._kept)),
        )
        return Plan(tuple(self._program.registers), *parts)

    def _guard(self) -> None:
        for step in self._steps:
            kernel = step.kernel
            narrow = [p.value for p in kernel.parameters if isinstance(p, Integer) and p.bytes == 4]
            for size in narrow + [p.count for p in kernel.parameters if isinstance(p, Buffer)]:
                require(
                    (size >= -MAX_ELEMENTS) * (size <= MAX_ELEMENTS),
                    f"{step.nodes[-1]}: a size exceeds 2^31 - 1",
                )
        for condition in self._lowered.guards.conditions:
            self._program.emit(Op.GUARD, self._program.size(condition))

    def _lifetimes(self) -> dict[Buffer, tuple[int, int]]:
        """The first and last launch that needs each buffer."""
        fed = set(map(self._buffer, self._lowered.inputs))
        needs: list[Sequence[Parameter]] = [
            *(step.kernel.parameters for step in self._steps),
            list(map(self._buffer, self._lowered.results + self._kept)),
        ]
        lifetimes: dict[Buffer, tuple[int, int]] = {}
        for time, parameters in enumerate(needs):
            for buffer in parameters:
                if isinstance(buffer, Buffer) and not buffer.weight:
                    lifetimes[buffer] = (
                        -1 if buffer in fed else lifetimes.get(buffer, (time,))[0],
                        time,
                    )
        return lifetimes

    def _launches(self) -> Iterator[Launch]:
        live = iter(self._memory.live_bytes)
        for repeat, run in itertools.groupby(
            self._steps, lambda step: step.groups[0].part.repeat if step.groups[0].part else None
        ):
            steps = list(run)
            body = [self._launch(step, next(live)) for step in steps]
            if self._may_chain:
                body = list(chained([s.kernel for s in steps], body, self._program, self._device))
            if repeat:
                times = self._program.size(repeat.times)
                body[0] = dataclasses.replace(body[0], repeats=(len(body), times))
            yield from body

    def _launch(self, step: Step, live_bytes: Register) -> Launch:
        size, kernel = self._program.size, step.kernel
        return Launch(
            name=kernel.name,
            source=kernel.source,
            arguments=tuple(map(self._argument, kernel.parameters)),
            groups=size(kernel.groups),
            group_size=kernel.group_size,
            nodes=step.nodes,
            cost=Cost(size(kernel.operations), size(kernel.bytes), live_bytes),
            choice=kernel.choice,
            ends_split_sum=kernel.ends_split_sum,
        )

    def _argument(self, parameter: Parameter) -> Argument:
        size = self._program.size
        match parameter:
            case Buffer() if parameter in self._ports and not parameter.weight:
                return PortMemory(self._ports[parameter])
            case BufferOffset(buffer) if buffer in self._ports:
                return PortOffset(self._ports[buffer])
            case Buffer():
                return self._place(parameter)[0]
            case BufferOffset(buffer):
                return Number(
                    self._program.emit(Op.DIV, self._place(buffer)[1], size(buffer.dtype.itemsize)),
                    8,
                )
            case Integer(value, width):
                return Number(size(value), width)
            case Bits(value):
                return Number(size(value), 4)
            case Fault(message):
                return Number(size(self._faults.setdefault(message, len(self._faults) + 1)), 4)
            case RangeNumber():
                return Number(size(next(self._range_numbers)), 4)
        return parameter

    def _place(self, buffer: Buffer) -> tuple[Memory, Register]:
        if buffer.weight:
            return buffer.weight, self._program.size(0)
        arena, offset = self._memory.places[buffer]
        return Arena(arena), offset

    def _outputs(self) -> Iterator[Transfer]:
        taken = set(map(self._buffer, self._lowered.inputs))
        for position, tensor in enumerate(self._lowered.outputs):
            buffer, shape = self._buffer(tensor), tuple(map(self._program.size, tensor.shape))
            trim = (
                (tensor.axis, self._ports[self._buffer(tensor.length)])
                if isinstance(tensor, Trimmed)
                else None
            )
            yield Transfer(
                position,
                self._ports[buffer],
                shape,
                not (buffer in taken or buffer.weight or trim),
                trim,
            )
            taken.add(buffer)

    def _intermediate(self, tensor: Tensor) -> Intermediate:
        buffer, shape = self._buffer(tensor), tuple(map(self._program.size, tensor.shape))
        return Intermediate(
            tensor.node,
            *self._memory.places[buffer],
            buffer.dtype.name,
            shape,
            tuple(self._layouts.stored[tensor]),
        )
