"""Decides which tensors are stored. Every other one is computed inside the kernels that read it.

Tensors are visited from the outputs back, so all readers of a tensor are settled before it is.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from armnn_ep.compiler.fusion.epilogues import Epilogue, find_epilogues
from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.fused_graph import FusedGraph, Fusion, Slice
from armnn_ep.ir.graphs.tensor_graph import TensorGraph
from armnn_ep.ir.procedures import Phase, Procedure
from armnn_ep.ir.rewriting import Replacement
from armnn_ep.ir.scalars import (
    FLOAT32,
    AssumeFinite,
    Branch,
    Cast,
    Const,
    Op,
    Param,
    Read,
    Scalar,
    Select,
    SizeValue,
    count_paths,
)
from armnn_ep.ir.sizes import Index, Loop
from armnn_ep.ir.tensors import (
    Attention,
    Computed,
    Concatenation,
    Constant,
    Gemm,
    Input,
    Materialised,
    MinMax,
    Tensor,
)
from armnn_ep.kernels.target import Target

DEEPEST = 96  # operations, one inside the other; the generators recurse along them
MAX_PATHS = 4096  # from a result to one value; the time that LLVM takes can grow with them
MAX_COPIES = 4  # of one tensor's expression in one kernel
MAX_REDUCTIONS = 8
MAX_CHOICES = 4  # A mask that is put together from more pieces is worth a kernel.

CHEAP: set[Op] = {
    Read, Branch, Const, Param, SizeValue, Cast, Select, AssumeFinite,
    "add", "subtract", "multiply", "negative", "minimum", "maximum", "less", "less_equal", "equal",
    "bitwise_and", "bitwise_or", "bitwise_xor", "shift_down", "round_to_half",
}  # fmt: skip
LIGHT: set[Op] = {*CHEAP, "divide", "rint"}


def fuse(graph: TensorGraph, target: Target) -> FusedGraph:
    fuser = _Fuser(graph, target)
    return FusedGraph(graph, tuple(draft.finished() for draft in fuser.run()), fuser.slices)


@dataclass(eq=False)
class _Draft:
    """A `Fusion` that is still taking in the tensors that it reads."""

    root: Tensor
    reason: str
    index: Index
    value: Scalar
    gemm: Gemm | None = None
    phase: Phase | None = None
    rows: frozenset[Loop] | None = None
    min_max: MinMax | None = None
    members: list[Tensor] = field(default_factory=list)
    sources: set[Tensor] = field(default_factory=set)
    inlined: dict[Scalar, Scalar] = field(default_factory=dict)

    def finished(self) -> Fusion:
        inline, owner = Replacement(self.inlined), self.gemm or self.phase
        return Fusion(
            root=self.root,
            reason=self.reason,
            index=self.index,
            value=inline(self.value),
            operands=tuple(map(inline, owner.expressions if owner else ())),
            gemm=self.gemm,
            phase=self.phase,
            rows=self.rows,
            min_max=self.min_max,
            nodes=tuple(dict.fromkeys(tensor.node for tensor in reversed(self.members))),
            sources=frozenset(self.sources),
        )


class _Use(NamedTuple):
    draft: _Draft
    read: Read
    in_inner_loop: bool  # where recomputing costs most


class _Route(NamedTuple):
    """From a kernel's result to a read."""

    depth: int = 0
    paths: int = 1


class _Fuser:
    def __init__(self, graph: TensorGraph, target: Target) -> None:
        self.tensors, self.outputs, self.target = graph.tensors, set(graph.results), target
        self.argument_bytes = min(target.device.max_argument_bytes, 1024)
        self.readers: dict[Tensor, list[Tensor]] = {tensor: [] for tensor in self.tensors}
        for tensor in self.tensors:
            for source in tensor.sources:
                self.readers[source].append(tensor)
        found = find_epilogues(self.readers, self.outputs, self.can_take)
        self.epilogues = {member: epilogue for epilogue in found for member in epilogue.members}
        self.uses: dict[Tensor, dict[_Use, _Route]] = defaultdict(dict)
        self.slices: dict[Tensor, Slice] = {}
        self.min_max: dict[Tensor, MinMax] = {}  # of tensors whose own kernels find it
        self.constant: set[Tensor] = set()  # made of weights and sizes alone
        self.reduced: set[Tensor] = set()  # made of reductions' results and no larger
        choices: dict[Tensor, int] = defaultdict(int)  # on the longest way to a constant's element
        for tensor in self.tensors:
            sources = tensor.sources
            if isinstance(tensor, Computed):
                if not tensor.reduces and all(source in self.constant for source in sources):
                    choices[tensor] = max((choices[source] for source in sources), default=0)
                    choices[tensor] += Branch in tensor.operations and sizes.hint(tensor.count) > 8
                    if choices[tensor] <= MAX_CHOICES:
                        self.constant.add(tensor)
                if tensor.reduces or any(
                    s in self.reduced and s.count == tensor.count for s in sources
                ):
                    self.reduced.add(tensor)
            elif isinstance(tensor, Constant):
                self.constant.add(tensor)

    def can_take(self, sources: Collection[Tensor]) -> bool:
        """Whether a kernel has arguments enough: for each, a pointer, an offset and its sizes."""
        dynamic = (sum(not isinstance(n, int) for n in source.shape) for source in sources)
        return sum(max(32, 20 + 4 * count) for count in dynamic) <= self.argument_bytes

    def run(self) -> list[_Draft]:
        drafts = []
        for tensor in reversed(self.tensors):
            uses, epilogue = self.uses.pop(tensor, {}), self.epilogues.get(tensor)
            if isinstance(tensor, Input | Constant) or 0 in tensor.shape:
                continue
            if not uses and not self._why_wanted(tensor):
                continue  # Its readers turned out not to need it.
            if isinstance(tensor, Procedure):
                drafts += [self._start_phase(tensor, phase) for phase in reversed(tensor.phases)]
                continue
            if isinstance(tensor, MinMax) and self._producer_can_find(tensor):
                self.min_max[tensor.x] = tensor
                continue
            if reason := self._why_stored(tensor, uses, epilogue):
                if isinstance(tensor, Concatenation) and self._store_parts_inside(tensor):
                    continue
                drafts.append(draft := self._start(tensor, reason, epilogue))
                draft.min_max = self.min_max.get(tensor)
                if not epilogue:
                    continue
                assert isinstance(draft.value, Read)
                uses = {_Use(draft, draft.value, False): _Route()}
            for use, route in uses.items():
                self._inline(tensor, use, route)
        return drafts[::-1]

    # What is stored

    def _why_wanted(self, tensor: Tensor) -> str | None:
        """A reason to store it that does not depend on its readers."""
        if tensor in self.outputs:
            return "it is an output"
        if tensor in self.slices:
            return "it is part of a concatenation"
        return "its range is needed" if tensor in self.min_max else None

    def _why_stored(
        self, tensor: Tensor, uses: dict[_Use, _Route], epilogue: Epilogue | None
    ) -> str | None:
        if epilogue and tensor is not epilogue.root:
            return None
        if reason := self._why_wanted(tensor):
            return reason
        if epilogue:
            return f"the epilogue ends: {epilogue.limit}"
        if isinstance(tensor, Materialised):
            return "its operator asks for that"
        assert isinstance(tensor, Computed)
        drafts = {use.draft for use in uses}
        if max(route.depth for route in uses.values()) + tensor.value.depth > DEEPEST:
            return "its reader's expression would be too deep"
        if any(not self.can_take(draft.sources.union(tensor.sources)) for draft in drafts):
            return "its reader would take too many arguments"
        if tensor.reduces:
            is_shared = len(uses) > 1 or not _shares_rows(tensor, *uses)
            return "no one reader can do its reduction once a row" if is_shared else None
        if tensor.is_view and len(tensor.reads) <= 1:
            return None
        most_paths = max(route.paths for route in uses.values())
        if len(uses) > MAX_COPIES * len(drafts) or most_paths > MAX_PATHS:
            return "its reader would hold too many copies of it"
        return (
            None if self._is_cheaper_to_recompute(tensor, uses) else self._why_costly(tensor, uses)
        )

    def _is_cheaper_to_recompute(self, tensor: Computed, uses: Collection[_Use]) -> bool:
        cheap = tensor.operations <= CHEAP
        if tensor in self.constant and (cheap or not any(use.read.loops for use in uses)):
            return True  # Quantised weights stay packed, and arithmetic on shapes needs no launch.
        if cheap and self.target.stages_operands and _widens(tensor):
            return True
        if tensor.count == 1 and all(source.count in (1, 2) for source in tensor.sources):
            return True  # a few operations on scalars
        gemms = [use.draft.gemm for use in uses if use.in_inner_loop]
        work = [g.multiplications for g in gemms if g and not isinstance(g, Attention)]
        is_small = sizes.hint(sizes.total(work)) <= self.target.most_for_fused_operands
        is_repeated = not cheap and _is_read_in_windows(tensor, uses)
        return len(work) == len(uses) and is_small and not is_repeated and self._is_light(tensor)

    def _why_costly(self, tensor: Computed, uses: Collection[_Use]) -> str | None:
        draft, *others = {use.draft for use in uses}
        count = sizes.hint(tensor.count)
        if others:
            return "several kernels read it"
        if any(use.in_inner_loop for use in uses):
            return "an inner loop reads it"
        if _is_read_in_windows(tensor, uses):
            return "windows that overlap read it"
        is_free = tensor.operations <= CHEAP or tensor in self.reduced or tensor.count == 1
        written = sizes.product(draft.phase.shape) if draft.phase else draft.root.count
        is_broadcast = count < sizes.hint(written)
        return "it is costly and is broadcast" if is_broadcast and not is_free else None

    def _producer_can_find(self, min_max: MinMax) -> bool:
        x = min_max.x
        has_kernel = isinstance(x, Computed | Gemm) and not isinstance(x, Concatenation)
        is_plain = x.dtype == FLOAT32 and 0 not in x.shape and x not in self.min_max
        return self.target.has_fast_local_atomics and has_kernel and is_plain

    def _is_light(self, tensor: Computed) -> bool:
        """Whether a kernel for it would do only a little arithmetic, on what is stored anyway."""
        return tensor.operations <= LIGHT and all(
            not isinstance(source, Computed)
            or source in self.epilogues
            or source.count == 1
            or len(self.readers[source]) > 1
            for source in tensor.sources
        )

    def _store_parts_inside(self, whole: Concatenation) -> bool:
        """Stores the parts straight into the whole, unless that would take more launches."""
        parts, taken = whole.parts, self.outputs | self.slices.keys()
        movable = {p for p in parts if isinstance(p, Computed | Gemm) and p not in taken}
        extra = [
            p
            for p in parts
            if p not in self.epilogues and not (isinstance(p, Computed) and p.reduces)
        ]
        if whole in self.outputs or len(movable) < len(parts) or len(extra) > 1:
            return False
        for number, part in enumerate(parts):
            start = sizes.total(before.shape[whole.axis] for before in parts[:number])
            self.slices[part] = Slice(whole, start)
        return True

    # Growing drafts

    def _start(self, tensor: Tensor, reason: str, epilogue: Epilogue | None) -> _Draft:
        if epilogue:
            draft = _Draft(tensor, reason, epilogue.index, tensor[epilogue.index], epilogue.gemm)
            members = set(epilogue.members)
            draft.sources = {source for member in members for source in member.sources} - members
            # A work-group of attention fetches its queries once.
            query = epilogue.gemm.dot.query if isinstance(epilogue.gemm, Attention) else None
            for operand in epilogue.gemm.expressions:
                self._record(draft, operand, operand is not query, _Route())
            return draft
        assert isinstance(tensor, Computed)
        draft = _Draft(tensor, reason, tensor.axes, tensor.value, members=[tensor])
        if tensor.reduces:
            draft.rows = sizes.loops_in(*tensor.axes)
        self._record(draft, tensor.value, False, _Route())
        return draft

    def _start_phase(self, root: Procedure, phase: Phase) -> _Draft:
        reason = "it is written in phases"
        draft = _Draft(root, reason, phase.axes, phase.steps, phase=phase, members=[root])
        for value in phase.expressions:
            self._record(draft, value, phase.ordered or phase.repeat is not None, _Route())
        return draft

    def _inline(self, tensor: Tensor, use: _Use, route: _Route) -> None:
        assert isinstance(tensor, Computed | Gemm)
        draft, index = use.draft, use.read.index
        value = tensor.at(index) if isinstance(tensor, Computed) else tensor.total
        draft.inlined[use.read] = value
        draft.members.append(tensor)
        draft.sources.discard(tensor)
        if isinstance(tensor, Computed) and tensor.reduces:
            draft.rows = sizes.loops_in(*index)
        self._record(draft, value, use.in_inner_loop, route)

    def _record(self, draft: _Draft, value: Scalar, in_inner_loop: bool, route: _Route) -> None:
        for read, paths in count_paths(value).items():
            if isinstance(read, Read):
                uses, use = self.uses[read.tensor], _Use(draft, read, in_inner_loop)
                known = uses.get(use, _Route(0, 0))
                uses[use] = _Route(
                    max(known.depth, route.depth + value.depth), known.paths + route.paths * paths
                )
                draft.sources.add(read.tensor)


def _shares_rows(reduction: Computed, use: _Use) -> bool:
    """Whether each result is needed by exactly one row of the kernel, and by nothing else."""
    draft, index = use.draft, use.read.index
    loops = sizes.loops_in(*index)
    others = sum(isinstance(member, Computed) and member.reduces for member in draft.members)
    if draft.gemm or draft.phase or draft.rows not in (None, loops) or others >= MAX_REDUCTIONS:
        return False
    pairs = zip(draft.index, draft.root.shape, strict=True)
    rows = {i: extent for i, extent in pairs if sizes.loops_in(i) & loops}
    if sizes.loops_in(*rows) != loops or sizes.product(rows.values()) != reduction.count:
        return False
    if all(rows.get(i, 1) == extent for i, extent in zip(index, reduction.shape, strict=True)):
        return True
    return sizes.flatten(index, reduction.shape) == sizes.flatten(list(rows), list(rows.values()))


def _widens(tensor: Computed) -> bool:
    large = [source for source in tensor.sources if source.count == tensor.count]
    return len(large) == 1 and large[0].dtype.itemsize < tensor.dtype.itemsize


def _is_read_in_windows(tensor: Computed, uses: Collection[_Use]) -> bool:
    """A little more than once for each element is only padding."""
    return any(2 * _iterations(use.read.loops) >= 3 * sizes.hint(tensor.count) for use in uses)


def _iterations(loops: frozenset[Loop]) -> int:
    return sizes.hint(sizes.product(loop.extent for loop in loops))
