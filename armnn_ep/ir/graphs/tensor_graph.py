"""A partition as tensors: what lowering gives, and what the passes before fusion rewrite."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from armnn_ep.ir.plans.example import Example
from armnn_ep.ir.printer import Printer
from armnn_ep.ir.procedures import Phase, Procedure
from armnn_ep.ir.scalars import Scalar
from armnn_ep.ir.sizes import Size
from armnn_ep.ir.tensors import (
    Attention,
    Computed,
    Constant,
    Gemm,
    Input,
    Rewiring,
    Tensor,
    Trimmed,
)


@dataclass(frozen=True)
class Workload:
    """The schedules suit the inputs whose work lies in this range."""

    work: Size = 0
    least: int = 0
    most: int = 0


@dataclass(frozen=True)
class TensorGraph:
    inputs: tuple[Input, ...]
    outputs: tuple[Tensor, ...]
    guards: Mapping[Size, str]  # It is right while none of these is zero. Each has its node.
    example: Example
    workload: Workload = field(default_factory=Workload)

    @property
    def results(self) -> list[Tensor]:
        """All that is read back: the outputs, and the lengths of those that are trimmed."""
        return [*self.outputs, *(t.length for t in self.outputs if isinstance(t, Trimmed))]

    @cached_property
    def tensors(self) -> list[Tensor]:
        """All that the results are made from, each after its sources."""
        found, waiting = set(self.results), self.results
        while waiting:
            fresh = set(waiting.pop().sources) - found
            found |= fresh
            waiting += fresh
        return sorted(found, key=lambda tensor: tensor.serial)

    def with_replacements(self, replacement: Callable[[Tensor], Tensor | None]) -> "TensorGraph":
        """Offers each tensor in turn, already reading the replacements of those before it."""
        rewiring = Rewiring()
        for old in self.tensors:
            tensor = old.rewired(rewiring) if rewiring.tensors and old.expressions else old
            if new := replacement(tensor):
                new.take_name(tensor.node)
                new.onnx_name = new.onnx_name or tensor.onnx_name
                rewiring.tensors[old] = new
        outputs = tuple(map(rewiring.tensor, self.outputs))
        return replace(self, outputs=outputs) if rewiring.tensors else self

    def lines(self, printer: Printer) -> Iterator[str]:
        yield from self.lines_around(self._tensor_lines(printer), printer)

    def lines_around(self, body: Iterable[str], printer: Printer) -> Iterator[str]:
        for tensor in self.inputs:
            yield f"input {printer.name(tensor, 'in')}: {printer.type(tensor.dtype, tensor.shape)}"
        for weight in (t for t in self.tensors if isinstance(t, Constant)):
            kind = printer.type(weight.dtype, weight.shape)
            yield f"constant {printer.name(weight, 'w')}: {kind}  # {weight.name!r}"
        yield from body
        yield ""
        yield f"output {', '.join(map(printer.name, self.outputs))}"
        for condition in self.guards:
            yield f"guard {printer.size(condition)}"
        work, least, most = self.workload.work, self.workload.least, self.workload.most
        if not isinstance(work, int):
            yield f"ideal while {least} <= {printer.size(work)} <= {most}"

    def _tensor_lines(self, printer: Printer) -> Iterator[str]:
        for tensor in (t for t in self.tensors if t.expressions):
            printer.start_statement()
            name, kind = printer.name(tensor), printer.type(tensor.dtype, tensor.shape)
            yield ""
            yield f"{name}: {type(tensor).__name__} {kind}  # {tensor.node}"
            if isinstance(tensor, Procedure):
                for phase in tensor.phases:
                    yield from phase_lines(phase, phase.expressions, printer)
            elif isinstance(tensor, Gemm):
                yield from gemm_lines(tensor, tensor.expressions, printer)
            elif isinstance(tensor, Computed):
                target = f"{name}[{printer.index(tensor.axes)}]"
                yield from printer.assignments({target: tensor.value})


def gemm_lines(gemm: Gemm, expressions: Sequence[Scalar], printer: Printer) -> Iterator[str]:
    yield f"  for {printer.ranges(gemm.axes, gemm.shape)}"
    printer.call_it(gemm.total, "total")
    keys = printer.ranges(gemm.k, gemm.k_shape, "k")
    if isinstance(gemm, Attention):
        score, value, query, key = expressions
        features = printer.ranges((gemm.dot.feature,), (gemm.dot.head_size,), "k")
        printer.call_it(gemm.dot.total, "dot")
        yield from printer.assignments({"query": query, "key": key})
        yield f"  dot = sum({features}: query * key)"
        yield from printer.assignments({"score": score, "value": value})
        yield f"  total = sum({keys}: softmax(score) * value)"
    else:
        yield from printer.assignments(dict(zip("AB", expressions, strict=True)))
        yield f"  total = sum({keys}: A * B)"


def phase_lines(phase: Phase, expressions: Sequence[Scalar], printer: Printer) -> Iterator[str]:
    phase = phase.with_expressions(iter(expressions))
    rounds = f", in each of {printer.size(phase.repeat.times)} rounds" if phase.repeat else ""
    live = "" if phase.live is None else f", the first {printer.scalar(phase.live)}"
    yield f"  for {printer.ranges(phase.axes, phase.shape)}{live}{rounds}"
    if phase.ordered:
        yield f"  for {printer.size(phase.step)} < {printer.scalar(phase.steps)}, in order"
    suffix = " max" * phase.keeps_largest
    yield from printer.assignments({printer.scalar(at) + suffix: v for at, v in phase.writes})
    for inner in phase.inner:
        yield from (f"  {line}" for line in phase_lines(inner, inner.expressions, printer))
