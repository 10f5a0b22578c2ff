"""Gives each stored tensor a buffer, and turns each fusion into a loop nest of loads and stores."""

import math
from collections.abc import Sequence

from armnn_ep.compiler.backend.updates import copies_first
from armnn_ep.compiler.fusion.choose_layouts import gemm_domains
from armnn_ep.compiler.fusion.choose_storage import as_half, suits_float16
from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.fused_graph import FusedGraph, Fusion, offset_in
from armnn_ep.ir.graphs.nest_graph import Buffers, NestGraph, Task
from armnn_ep.ir.graphs.nests import (
    AttentionNest,
    Buffer,
    Domain,
    GemmNest,
    Nest,
    ParallelNest,
    SerialNest,
    Store,
)
from armnn_ep.ir.plans.plan import Weight
from armnn_ep.ir.procedures import Phase
from armnn_ep.ir.rewriting import Rewriter
from armnn_ep.ir.scalars import (
    FLOAT16,
    Branch,
    Load,
    Read,
    Reduction,
    Scalar,
    arithmetic_type,
    find,
)
from armnn_ep.ir.sizes import Index
from armnn_ep.ir.tensors import Attention, Constant, Gemm, Tensor
from armnn_ep.kernels.target import Target


def bufferise(fused: FusedGraph, target: Target) -> NestGraph:
    nests = _Nests(fused, target)
    fusions = copies_first(fused)
    tasks = [Task(nests.of(f), f.nodes, f.phase.repeat if f.phase else None) for f in fusions]
    ends = {tensor: nests.buffer(tensor) for tensor in (*fused.graph.inputs, *fused.graph.results)}
    buffers = Buffers(fused.graph, nests.buffers | ends, fused.layouts, nests.constants)
    return NestGraph(buffers, tuple((task,) for task in tasks))


class _Nests:
    def __init__(self, fused: FusedGraph, target: Target) -> None:
        self.buffers: dict[Tensor, Buffer] = {}
        self.constants: dict[str, Constant] = {}
        self._fused, self._halves_weights = fused, target.settings.half
        self._ends = {*fused.graph.inputs, *fused.graph.results}

    def of(self, fusion: Fusion) -> Nest:
        if fusion.gemm:
            return self._gemm(fusion, fusion.gemm)
        return self._phase(fusion, fusion.phase) if fusion.phase else self._parallel(fusion)

    def _parallel(self, fusion: Fusion) -> Nest:
        layout = self._fused.layouts[self._fused.owner(fusion.root)]
        whole = Domain.of([fusion.index[a] for a in layout], [fusion.root.shape[a] for a in layout])
        is_row = [fusion.rows is None or sizes.loops_in(i) <= fusion.rows for i in whole.loops]
        rows, columns = (
            whole.pick([i for i, row in enumerate(is_row) if row == side]) for side in (True, False)
        )
        return ParallelNest(rows, columns, self._store(fusion, whole[-1:].loops))

    def _phase(self, fusion: Fusion, phase: Phase) -> Nest:
        # The members of a work-group take neighbours along the last axis of an inner phase.
        loads = _Loads(self, tuple(axis for inner in phase.innermost for axis in inner.axes[-1:]))
        nest = self._serial(phase.with_expressions(map(loads, fusion.operands)))
        if phase.ordered or phase.keeps_largest:
            return nest
        domain, used = nest.domain, [each.loops for each in find(Reduction, nest.store.value)]
        rows = len(domain)
        while used and rows and not any(sizes.loops_in(domain.loops[rows - 1]) & u for u in used):
            rows -= 1
        return ParallelNest(domain[:rows], domain[rows:], nest.store)

    def _serial(self, phase: Phase) -> SerialNest:
        stores = []
        for element, value in phase.writes:
            assert isinstance(element, Load)
            stores.append(Store(element.buffer, element.offset, value))
        return SerialNest(
            Domain.of(phase.axes, phase.shape), phase.step, phase.steps, tuple(stores),
            phase.keeps_largest, tuple(map(self._serial, phase.inner)), phase.live,
        )  # fmt: skip

    def _gemm(self, fusion: Fusion, gemm: Gemm) -> Nest:
        domains = (*gemm_domains(fusion, gemm), Domain.of(gemm.k, gemm.k_shape))
        if not isinstance(gemm, Attention):
            a, b = map(
                _Loads(self, (), self._halves_weights, domains[2][-1:].loops), fusion.operands
            )
            return GemmNest(*domains, a, b, gemm.total, self._store(fusion))
        score, value, query, key = map(_Loads(self), fusion.operands)
        features = Domain.of([gemm.dot.feature], [gemm.dot.head_size])
        return AttentionNest(
            *domains, score, value, gemm.total, self._store(fusion),
            features, query, key, gemm.dot.total, gemm.mode,
        )  # fmt: skip

    def _store(self, fusion: Fusion, innermost: Index = ()) -> Store:
        owner, index = self._fused.locate(fusion.root, fusion.index)
        value = _Loads(self, innermost)(fusion.value)
        if owner in self._fused.halves:  # It is float32 only under `precision=fp16`.
            value = as_half(value, may_approximate=owner.dtype != FLOAT16)
        offset = offset_in(owner, index, self._fused.layouts[owner])
        min_max = self.buffer(fusion.min_max) if fusion.min_max else None
        return Store(self.buffer(owner), offset, value, min_max)

    def buffer(self, owner: Tensor) -> Buffer:
        if isinstance(owner, Constant):
            return self._weight(owner, range(owner.rank))
        if owner not in self.buffers:
            dtype = owner.dtype if owner in self._ends else arithmetic_type(owner.dtype)
            self.buffers[owner] = Buffer(
                FLOAT16 if owner in self._fused.halves else dtype, owner.count
            )
        return self.buffers[owner]

    def load(self, read: Read, innermost: Index, halves_weights: bool) -> Scalar:
        tensor, index = self._fused.locate(read.tensor, read.index)
        if not isinstance(tensor, Constant):
            offset = offset_in(tensor, index, self._fused.layouts[tensor])
            return Load(read.dtype, self.buffer(tensor), offset)
        # A weight is packed with the axis that the kernel's vectors run along last.
        moving = [i - sizes.terms(i).get((), 0) for i in index]
        layout = sorted(range(tensor.rank), key=lambda axis: moving[axis] in innermost)
        weight = self._weight(tensor, layout, halves_weights and suits_float16(tensor))
        return Load(read.dtype, weight, offset_in(tensor, index, layout))

    def _weight(self, tensor: Constant, layout: Sequence[int], half: bool = False) -> Buffer:
        self.constants[tensor.name], shape = tensor, tensor.extents
        kept = [axis for axis in layout if shape[axis] != 1]
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in kept)
        weight = Weight(tensor.name, 0, tuple(shape[axis] for axis in kept), strides, half=half)
        return Buffer(FLOAT16 if half else tensor.dtype, tensor.count, weight)


class _Loads(Rewriter):
    def __init__(
        self,
        nests: _Nests,
        innermost: Index = (),
        halves_weights: bool = False,
        columns: Index = (),
    ) -> None:
        super().__init__()
        self._columns = columns  # of a GEMM
        self._nests, self._innermost, self._halves_weights = nests, innermost, halves_weights

    def rewrite(self, value: Scalar) -> Scalar:
        # Only an operand that is nothing but weights is rounded. Scales of quantised ones can be tiny.
        if self._halves_weights and not isinstance(value, Read | Branch):
            return _Loads(self._nests, self._innermost, columns=self._columns)(value)
        if isinstance(value := super().rewrite(value), Read):
            # Weights that data picks, such as an expert's, are never packed into panels.
            is_picked = self._columns and sizes.reads_data(*value.index)
            innermost = self._columns if is_picked else self._innermost
            return self._nests.load(value, innermost, self._halves_weights)
        return value
