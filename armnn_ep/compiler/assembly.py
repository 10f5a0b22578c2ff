"""Joins kernels, memory and guards into a Plan."""

from collections.abc import Sequence

from armnn_ep.compiler.lowering import Lowered
from armnn_ep.compiler.memory import plan_memory
from armnn_ep.compiler.program import Program
from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.guards import require
from armnn_ep.ir.plan import Block, ErrorWord, Launch, Memory, Number, Op, Plan, Transfer
from armnn_ep.ir.sizes import MAX_ELEMENTS, Shape
from armnn_ep.kernels.jobs import Buffer, BufferOffset, Fault, Integer, Kernel, Parameter


def assemble(
    lowered: Lowered,
    inputs: Sequence[Buffer],
    launches: Sequence[tuple[Kernel, tuple[str, ...]]],
    outputs: Sequence[Buffer],
    device: DeviceInfo,
) -> Plan:
    lifetimes = _lifetimes(inputs, [kernel for kernel, _ in launches], outputs)
    for kernel, nodes in launches:
        for parameter in kernel.parameters:
            if isinstance(parameter, Buffer) or (
                isinstance(parameter, Integer) and parameter.bytes == 4
            ):
                size = parameter.count if isinstance(parameter, Buffer) else parameter.value
                require(
                    (size >= -MAX_ELEMENTS) * (size <= MAX_ELEMENTS),
                    f"{nodes[-1]}: a size exceeds 2^31 - 1",
                )
    program = Program()
    for condition in lowered.guards.conditions:
        program.emit(Op.GUARD, program.size(condition))
    memory = plan_memory(lifetimes, program, device.max_buffer)
    faults: dict[str, int] = {}

    def place(buffer: Buffer) -> tuple[Memory, int]:
        if buffer.weight:
            return buffer.weight, program.size(0)
        block, offset = memory.places[buffer]
        return Block(block), offset

    def argument(parameter: Parameter) -> Memory | Number:
        match parameter:
            case Buffer():
                return place(parameter)[0]
            case BufferOffset(buffer):
                return Number(
                    program.emit(Op.DIV, place(buffer)[1], program.size(buffer.dtype.itemsize)), 8
                )
            case Integer(value, width):
                return Number(program.size(value), width)
            case Fault(message):
                return Number(program.size(faults.setdefault(message, len(faults) + 1)), 4)
        return ErrorWord()

    def transfer(position: int, buffer: Buffer, shape: Shape) -> Transfer:
        size = program.size(buffer.count * buffer.dtype.itemsize)
        return Transfer(position, *place(buffer), size, tuple(map(program.size, shape)))

    writes = tuple(
        transfer(i, buffer, ()) for i, buffer in enumerate(inputs) if buffer in lifetimes
    )
    steps = tuple(
        Launch(
            k.name,
            k.source,
            tuple(map(argument, k.parameters)),
            program.size(k.groups),
            k.group_size,
            nodes,
            k.ends_split_sum,
        )
        for k, nodes in launches
    )
    reads = tuple(transfer(i, buffer, lowered.outputs[i].shape) for i, buffer in enumerate(outputs))
    return Plan(tuple(program.registers), tuple(memory.blocks), writes, steps, reads, tuple(faults))


def _lifetimes(
    inputs: Sequence[Buffer], kernels: Sequence[Kernel], outputs: Sequence[Buffer]
) -> dict[Buffer, tuple[int, int]]:
    """The first and last launch that needs each buffer. An input that none needs is not copied."""
    fed = set(inputs)
    lifetimes: dict[Buffer, tuple[int, int]] = {}
    for time, used in enumerate([*(kernel.parameters for kernel in kernels), outputs]):
        for buffer in used:
            if isinstance(buffer, Buffer) and not buffer.weight:
                first = -1 if buffer in fed else lifetimes.get(buffer, (time,))[0]
                lifetimes[buffer] = first, time
    return lifetimes
