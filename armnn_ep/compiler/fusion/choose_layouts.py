"""Orders each stored tensor's axes in memory.

Inputs and outputs are row-major. A GEMM puts its columns innermost, which makes convolutions
channels-last, and everything else follows the largest tensor that it reads.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.fused_graph import FusedGraph, Fusion, Layout, offset_in
from armnn_ep.ir.graphs.nests import Domain
from armnn_ep.ir.scalars import Read, find
from armnn_ep.ir.sizes import Atom, Loop, Operation, Size
from armnn_ep.ir.tensors import Attention, Constant, Gemm, Materialised, Tensor
from armnn_ep.kernels.target import Target


def choose_layouts(fused: FusedGraph, target: Target) -> FusedGraph:
    """Of several wishes for a tensor the first counts: the caller's, a reader's, its writer's."""
    fixed = [*fused.graph.inputs, *fused.graph.outputs]
    fixed += [f.root for f in fused.fusions if f.phase]
    fixed += [f.min_max for f in fused.fusions if f.min_max]
    layouts = {tensor: tuple(range(tensor.rank)) for tensor in fixed}
    for tensor, layout in () if target.transposes_operands else _columns_innermost(fused):
        layouts.setdefault(tensor, layout)
    for fusion in fused.fusions:
        if (owner := fused.owner(fusion.root)) not in layouts:
            layouts[owner] = (
                _as_gemm_writes(fusion, fusion.gemm)
                if fusion.gemm
                else _as_largest_source(fusion, fused, layouts)
            )
    return replace(fused, layouts=layouts)


def gemm_domains(fusion: Fusion, gemm: Gemm) -> tuple[Domain, Domain, Domain]:
    """Its batch, rows and columns."""
    a, b, *dot = (operand.loops for operand in fusion.operands)
    if isinstance(gemm, Attention):  # Its keys, like its values, are shared by the rows of a batch.
        _, key = dot
        a, b = gemm.a.loops, b | key
    whole = Domain.of(gemm.axes, gemm.shape)
    roles = [(bool(a & sizes.loops_in(i)), bool(b & sizes.loops_in(i))) for i in whole.loops]
    return (
        whole.pick([i for i, (in_a, in_b) in enumerate(roles) if in_a and in_b]),
        whole.pick([i for i, (_, in_b) in enumerate(roles) if not in_b]),
        whole.pick([i for i, (in_a, in_b) in enumerate(roles) if in_b and not in_a]),
    )


def _columns_innermost(fused: FusedGraph) -> Iterator[tuple[Tensor, Layout]]:
    """For each B that is a stored tensor, such as the keys of attention that is not fused."""
    for fusion in fused.fusions:
        if not fusion.gemm or not isinstance(b := fusion.operands[1], Read):
            continue
        only_in_b = b.loops - fusion.operands[0].loops
        columns = [axis for axis in fusion.gemm.axes if sizes.loops_in(axis) & only_in_b]
        if columns and columns[-1] in b.index and b.tensor not in fused.slices:
            last = b.index.index(columns[-1])
            yield b.tensor, (*range(last), *range(last + 1, b.tensor.rank), last)


def _as_gemm_writes(fusion: Fusion, gemm: Gemm) -> Layout:
    batch, rows, columns = gemm_domains(fusion, gemm)
    flat = (batch + rows + columns).flat
    return tuple(sorted(range(fusion.root.rank), key=lambda a: -_period(fusion.index[a], flat)))


def _as_largest_source(fusion: Fusion, fused: FusedGraph, known: Mapping[Tensor, Layout]) -> Layout:
    axes, loops = range(fusion.root.rank), sizes.loops_in(*fusion.index)
    reads = [r for r in find(Read, fusion.value) if loops <= r.loops]
    reads = [read for read in reads if not isinstance(read.tensor, Constant)]
    if not reads or isinstance(fusion.root, Materialised):
        return tuple(axes)
    largest = max(reads, key=lambda read: sizes.hint(read.tensor.count))
    source, index = fused.locate(largest.tensor, largest.index)
    offset = offset_in(source, index, known[source])
    return tuple(sorted(axes, key=lambda axis: -sizes.typical_stride(offset, fusion.index[axis])))


def _period(position: Size, flat: Size) -> float:
    """How far `flat` must move for `position` to change."""

    def of(atom: Atom) -> float:
        if isinstance(atom, Loop):
            return sizes.typical_stride(flat, sizes.as_size(atom))
        if isinstance(atom, Operation) and not atom.on_host:
            divisor = sizes.hint(atom.right) if atom.operator == "div" else 1
            return _period(atom.left, flat) * divisor
        return math.inf

    return min(map(of, sizes.atoms(position)), default=math.inf)
