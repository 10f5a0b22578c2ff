"""Joins kernels, memory and guards into a Plan."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from armnn_ep.compiler.backend.generate_kernels import KernelGraph
from armnn_ep.compiler.backend.memory import plan_memory
from armnn_ep.compiler.backend.updates import optional_copies, placed_by
from armnn_ep.ir import sizes
from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.graphs.nests import Buffer
from armnn_ep.ir.plans.example import Generality
from armnn_ep.ir.plans.plan import (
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
from armnn_ep.ir.plans.size_program import SizeProgram
from armnn_ep.ir.printer import Printer
from armnn_ep.ir.sizes import MAX_ELEMENTS, Size, Symbol
from armnn_ep.ir.tensors import Tensor, Trimmed
from armnn_ep.ir.updates import Update
from armnn_ep.kernels.kernel import (
    Bits,
    BufferOffset,
    Fault,
    Integer,
    Kernel,
    Parameter,
    RangeNumber,
)
from armnn_ep.kernels.target import Target


def assemble(kernels: KernelGraph, target: Target) -> Plan:
    return _Assembly(kernels, target).plan()


def _guards_of(kernel: Kernel) -> Iterator[Size]:
    yield from kernel.guards
    narrow = [p.value for p in kernel.parameters if isinstance(p, Integer) and p.bytes == 4]
    for size in narrow + [buffer.count for buffer in kernel.buffers]:
        if abs(sizes.hint(size)) > MAX_ELEMENTS:
            raise InvalidInput(f"{kernel.nodes[-1]}: a size exceeds 2^31 - 1")
        yield (size >= -MAX_ELEMENTS) * (size <= MAX_ELEMENTS)


class _Assembly:
    def __init__(self, kernels: KernelGraph, target: Target) -> None:
        self._kernels, self._buffers, self._target = kernels.kernels, kernels.buffers, target
        graph, buffer_of = kernels.buffers.graph, kernels.buffers.of
        self._inputs = [buffer_of[tensor] for tensor in graph.inputs]
        self._results = [buffer_of[tensor] for tensor in graph.results]
        kept = {b for k in self._kernels for b in k.written if target.settings.debug}
        self._kept = [t for t, b in buffer_of.items() if b in kept and b not in self._results]
        self._faults: dict[str, int] = {}
        self._range_numbers = itertools.count()
        self._program = SizeProgram()
        of_kernels = ((c, k.nodes[-1]) for k in self._kernels for c in _guards_of(k))
        printer = Printer()
        for condition, node in (*graph.guards.items(), *of_kernels):
            if condition != 1:
                register = self._program.size(condition)
                self._program.guard(register, f"{printer.size(condition)}, for {node}")
        self._copies = optional_copies(kernels)
        # A cache that is updated in the caller's memory needs none of ours.
        self._caches = [
            {buffer_of[u] for u in self._copies},
            {buffer_of[u.base] for u in self._copies},
        ]
        self._memory = plan_memory(
            self._lifetimes(), self._program, target.device.max_buffer, self._caches
        )
        # An input that no kernel reads, such as a shape, is not copied.
        fed = [buffer for buffer in self._inputs if buffer in self._memory.places]
        self._ports = {b: n for n, b in enumerate(dict.fromkeys([*fed, *self._results]))}

    def plan(self) -> Plan:
        size, ports = self._program.size, self._ports
        parts = (
            tuple(self._memory.arenas),
            tuple(Port(*self._place(b), size(b.bytes), b.dtype.itemsize) for b in ports),
            tuple(Transfer(n, ports[b]) for n, b in enumerate(self._inputs) if b in ports),
            tuple(self._launches()),
            tuple(self._outputs()),
            tuple(self._faults),
            tuple(map(self._intermediate, self._kept)),
            tuple(self._program.guards.values()),
            self._dispatch_score(),
            self._buffers.graph.example,
        )
        spare = {self._memory.places[buffer][0] for group in self._caches for buffer in group}
        return Plan(tuple(self._program.registers), *parts, len(spare), self._token_axis())

    def _token_axis(self) -> tuple[int, int] | None:
        added = (sizes.sole_atom(update.added) for update in self._copies)
        sources = (each.source for each in added if isinstance(each, Symbol))
        return next(((s.input, s.position) for s in sources if s.kind == "size"), None)

    def _dispatch_score(self) -> Register:
        """Twice the factor by which the work lies outside its range, and 1 more for a fully dynamic Plan."""
        graph, size, emit = self._buffers.graph, self._program.size, self._program.emit
        work = size(graph.workload.work)
        over = emit(Op.DIV, work, size(graph.workload.most + 1))
        under = emit(Op.DIV, size(graph.workload.least), emit(Op.ADD, work, size(1)))
        is_fully_dynamic = graph.example.generality == Generality.FULLY_DYNAMIC
        return emit(
            Op.ADD, emit(Op.MUL, emit(Op.ADD, over, under), size(2)), size(int(is_fully_dynamic))
        )

    def _lifetimes(self) -> dict[Buffer, tuple[int, int]]:
        """The first and last launch that needs each buffer."""
        needs: list[Sequence[Buffer]] = []
        for repeat, run in itertools.groupby(self._kernels, lambda kernel: kernel.repeat):
            own = [kernel.buffers for kernel in run]
            # A later round needs again what an earlier one has read.
            needs += [list(itertools.chain(*own))] * len(own) if repeat else own
        needs.append(self._results + [self._buffers.of[tensor] for tensor in self._kept])
        first_use = dict.fromkeys(self._inputs, -1)
        return {
            buffer: (first_use.setdefault(buffer, time), time)
            for time, buffers in enumerate(needs)
            for buffer in buffers
            if not buffer.weight
        }

    def _launches(self) -> Iterator[Launch]:
        live = iter(self._memory.live_bytes)
        port_of = {id(copy): self._ports[self._buffers.of[u]] for u, copy in self._copies.items()}
        # A stage of a megakernel may start too early, so what places a cache's rows is never one.
        places = {self._buffers.of.get(t) for update in self._copies for t in placed_by(update)}
        alone = {
            id(k): n for n, k in enumerate(self._kernels) if k.written & places and not k.repeat
        }
        runs = itertools.groupby(
            self._kernels, lambda k: (k.repeat, port_of.get(id(k)), alone.get(id(k)))
        )
        for (repeat, port, _), run in runs:
            kernels = list(run)
            single = [self._launch(kernel, next(live), port) for kernel in kernels]
            first, *rest = self._target.merge_launches(kernels, single, self._program)
            if repeat and not first.has_all_rounds:
                times = self._program.size(repeat.times)
                first = dataclasses.replace(first, repeats=(1 + len(rest), times))
            yield from (first, *rest)

    def _launch(self, kernel: Kernel, live_bytes: Register, unless_in_place: int | None) -> Launch:
        size = self._program.size
        return Launch(
            name=kernel.name,
            source=kernel.source,
            preludes=self._target.preludes + kernel.preludes,
            arguments=tuple(map(self._argument, kernel.parameters)),
            groups=size(kernel.groups),
            group_size=kernel.group_size,
            nodes=kernel.nodes,
            cost=Cost(size(kernel.operations), size(kernel.bytes), live_bytes),
            choice=kernel.choice,
            ends_split_k=kernel.ends_split_k,
            unless_in_place=unless_in_place,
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
                _, offset = self._place(buffer)
                return Number(self._program.emit(Op.DIV, offset, size(buffer.dtype.itemsize)), 8)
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
        taken, buffer_of = set(self._inputs), self._buffers.of
        for position, tensor in enumerate(self._buffers.graph.outputs):
            buffer, shape = buffer_of[tensor], tuple(map(self._program.size, tensor.shape))
            trim = None
            if isinstance(tensor, Trimmed):
                trim = tensor.axis, self._ports[buffer_of[tensor.length]]
            is_direct = not (buffer in taken or buffer.weight or trim)
            update = None
            if isinstance(tensor, Update) and tensor in self._copies:
                base = self._buffers.graph.inputs.index(tensor.base)
                update = base, tensor.axis, self._program.size(tensor.live)
            yield Transfer(position, self._ports[buffer], shape, is_direct, trim, update)
            taken.add(buffer)

    def _intermediate(self, tensor: Tensor) -> Intermediate:
        buffer, shape = self._buffers.of[tensor], tuple(map(self._program.size, tensor.shape))
        place, layout = self._memory.places[buffer], self._buffers.layouts[tensor]
        return Intermediate(tensor.node, tensor.onnx_name, *place, buffer.dtype.name, shape, layout)
