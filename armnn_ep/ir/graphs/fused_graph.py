"""A partition cut into kernels' worth of work, still in terms of tensors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.tensor_graph import TensorGraph, gemm_lines, phase_lines
from armnn_ep.ir.printer import Printer
from armnn_ep.ir.procedures import Phase
from armnn_ep.ir.scalars import Scalar
from armnn_ep.ir.sizes import Index, Loop, Size
from armnn_ep.ir.tensors import Concatenation, Gemm, MinMax, Tensor

Layout: TypeAlias = tuple[int, ...]  # a tensor's axes in memory, the innermost last


@dataclass(frozen=True, eq=False)
class Fusion:
    """One kernel's work: it stores `value` in `root` at `index`, and reads only stored tensors."""

    root: Tensor
    reason: str  # why the root is stored
    index: Index
    value: Scalar  # or, for a phase, its count of steps
    operands: tuple[Scalar, ...]  # what the GEMM's or the phase's `expressions` have become
    gemm: Gemm | None  # whose `total` the value is built on
    phase: Phase | None  # of a root that is a Procedure
    rows: frozenset[Loop] | None  # the axes that its reductions depend on
    min_max: MinMax | None  # of the root, which it finds on the way
    nodes: tuple[str, ...]
    sources: frozenset[Tensor]

    @property
    def expressions(self) -> tuple[Scalar, ...]:
        return self.value, *self.operands


class Slice(NamedTuple):
    """Where a tensor is stored inside a larger one."""

    whole: Concatenation
    start: Size


@dataclass(frozen=True)
class FusedGraph:
    graph: TensorGraph
    fusions: tuple[Fusion, ...]  # in the order in which they run
    slices: Mapping[Tensor, Slice]
    halves: frozenset[Tensor] = frozenset()  # stored as float16
    layouts: Mapping[Tensor, Layout] = field(default_factory=dict)

    def owner(self, tensor: Tensor) -> Tensor:
        """The tensor whose memory it lies in."""
        return self.locate(tensor, (0,) * tensor.rank)[0]

    def locate(self, tensor: Tensor, index: Index) -> tuple[Tensor, Index]:
        """The owner, and the element's index there."""
        while tensor in self.slices:
            whole, start = self.slices[tensor]
            index = tuple(i + start if axis == whole.axis else i for axis, i in enumerate(index))
            tensor = whole
        return tensor, index

    def lines(self, printer: Printer) -> Iterator[str]:
        yield from self.graph.lines_around(self._fusion_lines(printer), printer)

    def _fusion_lines(self, printer: Printer) -> Iterator[str]:
        for fusion in self.fusions:
            printer.start_statement()
            root, name = fusion.root, printer.name(fusion.root)
            yield ""
            yield f"# {', '.join(fusion.nodes)}"
            yield f"{name}: {printer.type(root.dtype, root.shape)}, stored because {fusion.reason}"
            yield from self._storage_lines(root, printer)
            if fusion.phase:
                yield from phase_lines(fusion.phase, fusion.operands, printer)
                continue
            if fusion.gemm:
                yield from gemm_lines(fusion.gemm, fusion.operands, printer)
            else:
                yield f"  for {printer.ranges(fusion.index, root.shape)}"
            yield from printer.assignments({f"{name}[{printer.index(fusion.index)}]": fusion.value})
            if fusion.min_max:
                yield f"  {printer.name(fusion.min_max)} = min_max({name})"

    def _storage_lines(self, root: Tensor, printer: Printer) -> Iterator[str]:
        owner, start = self.locate(root, (0,) * root.rank)
        if owner is not root:
            yield f"  inside {printer.name(owner)}, from [{printer.index(start)}]"
        if owner in self.halves:
            yield "  as float16"
        if owner in self.layouts:
            yield f"  layout {list(self.layouts[owner])}"


def offset_in(tensor: Tensor, index: Index, layout: Sequence[int]) -> Size:
    return sizes.flatten([index[axis] for axis in layout], [tensor.shape[axis] for axis in layout])
