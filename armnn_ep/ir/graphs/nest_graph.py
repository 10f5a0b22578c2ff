"""A partition as loop nests over buffers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from armnn_ep.ir.graphs.fused_graph import Layout
from armnn_ep.ir.graphs.nests import (
    AttentionNest,
    Buffer,
    Domain,
    GatedNest,
    GemmNest,
    Nest,
    SerialNest,
)
from armnn_ep.ir.graphs.tensor_graph import TensorGraph
from armnn_ep.ir.printer import Printer
from armnn_ep.ir.procedures import Repeat
from armnn_ep.ir.scalars import Load, Scalar, find
from armnn_ep.ir.tensors import Constant, Tensor


@dataclass(frozen=True)
class Buffers:
    """Where a graph's inputs, results and stored tensors lie."""

    graph: TensorGraph
    of: Mapping[Tensor, Buffer]
    layouts: Mapping[Tensor, Layout]
    constants: Mapping[str, Constant]  # that weights are packed from

    def declarations(self, printer: Printer, used: list[Buffer]) -> Iterator[str]:
        roles = {self.of[t]: f"  # input {n}" for n, t in enumerate(self.graph.inputs)}
        roles |= {self.of[t]: f"  # output {n}" for n, t in enumerate(self.graph.outputs)}
        for buffer in dict.fromkeys([*roles, *used]):
            note = f"  # {buffer.weight}" if buffer.weight else roles.get(buffer, "")
            name = printer.name(buffer, "w" if buffer.weight else "b")
            yield f"buffer {name}: {printer.type(buffer.dtype, (buffer.count,))}{note}"


class Task(NamedTuple):
    nest: Nest
    nodes: tuple[str, ...]
    repeat: Repeat | None


@dataclass(frozen=True)
class NestGraph:
    buffers: Buffers
    bundles: tuple[tuple[Task, ...], ...]  # The tasks of a bundle share a launch.

    def lines(self, printer: Printer) -> Iterator[str]:
        used = [buffer for bundle in self.bundles for t in bundle for buffer in touched(t.nest)]
        yield from self.buffers.declarations(printer, used)
        for bundle in self.bundles:
            yield ""
            for number, task in enumerate(bundle):
                printer.start_statement()
                yield f"# {'in the same launch: ' * (number > 0)}{', '.join(task.nodes)}"
                if task.repeat:
                    yield f"in each of {printer.size(task.repeat.times)} rounds"
                yield from _nest_lines(task.nest, printer)


def loaded(*values: Scalar) -> list[Buffer]:
    return [load.buffer for load in find(Load, *values)]


def touched(nest: Nest) -> list[Buffer]:
    written = [nest.store.buffer, *filter(None, [nest.store.min_max])]
    return [*loaded(*nest.expressions), *written]


def _nest_lines(nest: Nest, printer: Printer) -> Iterator[str]:
    def over(prefix: str = "i", **domains: Domain) -> str:
        ranges = {name: printer.ranges(d.loops, d.extents, prefix) for name, d in domains.items()}
        return " ".join(f"{name}({text})" for name, text in ranges.items() if text)

    stores = nest.stores if isinstance(nest, SerialNest) else (nest.store,)
    values: dict[str, Scalar] = {}
    if isinstance(nest, GemmNest):
        ranges = f"{over(batch=nest.batch, M=nest.rows, N=nest.columns)} {over('k', K=nest.k)}"
        printer.call_it(nest.total, "total")
        if isinstance(nest, AttentionNest):
            printer.call_it(nest.dot, "dot")
            yield f"attention {ranges} {over('k', head=nest.features)}"
            values = {"query": nest.query, "key": nest.key, "score": nest.a, "value": nest.b}
        else:
            yield f"gemm {ranges}"
            values = {"A": nest.a, "B": nest.b}
        if isinstance(nest, GatedNest):
            printer.call_it(nest.gate_total, "gate_total")
            values["gate"] = nest.gate
    elif isinstance(nest, SerialNest):
        yield f"serial {over(each=nest.domain)} step {printer.size(nest.step)}"
        values = {"steps": nest.count} | ({} if nest.live is None else {"live": nest.live})
    else:
        yield f"parallel {over(rows=nest.rows, columns=nest.columns)}"
    for store in stores:
        values[f"{printer.name(store.buffer)}[{printer.size(store.offset)}]"] = store.value
    yield from printer.assignments(values)
    for inner in nest.inner if isinstance(nest, SerialNest) else ():
        yield from (f"  {line}" for line in _nest_lines(inner, printer))
    if nest.store.min_max:
        yield f"  {printer.name(nest.store.min_max)} = min_max({printer.name(nest.store.buffer)})"
