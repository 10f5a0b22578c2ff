"""Gives a matrix-vector kernel the norm before it and the gate beside it.

A language model decodes in kernels so short that their number decides its speed.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from armnn_ep.compiler.loops.fingerprint import Fingerprint
from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nest_graph import NestGraph, Task, loaded
from armnn_ep.ir.graphs.nests import Buffer, GatedNest, GemmNest, Nest, ParallelNest, Store
from armnn_ep.ir.rewriting import Replacement, Substitution
from armnn_ep.ir.scalars import AssumeHalfRange, Load, Placeholder, Reduction, Scalar, find
from armnn_ep.kernels.gemm.matrix_vector import MatrixVector
from armnn_ep.kernels.reductions.reduction_loops import outer_reductions
from armnn_ep.kernels.target import Target

MAX_ROWS = 2  # Each repeats the norm, and doubles the registers for sums.
MAX_LOADS = 3  # that a norm may add for each term: its input, its scale and its bias
LITTLE_WORK = 2**23  # multiplications, beside which a launch counts even on a CPU


def fuse_matrix_vectors(nests: NestGraph, target: Target) -> NestGraph:
    if not (target.has_registers_to_spare or target.is_serial):
        return nests
    tasks = [task for bundle in nests.bundles for task in bundle]
    fuser = _Fuser(tasks, {nests.buffers.of[t] for t in nests.buffers.graph.results}, target)
    for task in range(1, len(tasks)):
        fuser.join_gate(task - 1, task)
    for task in range(len(tasks)):
        fuser.join_norm(task)
    stored = {tensor: b for tensor, b in nests.buffers.of.items() if b not in fuser.unstored}
    bundles = tuple((task,) for task in fuser.tasks.values())
    return NestGraph(replace(nests.buffers, of=stored), bundles)


class _Fuser:
    def __init__(self, tasks: Sequence[Task], results: set[Buffer], target: Target) -> None:
        self._results, self._target = results, target
        self.tasks: dict[int, Task] = {}
        self.unstored: set[Buffer] = set()
        self._readers: dict[Buffer, set[int]] = defaultdict(set)
        self._writers = Counter(task.nest.store.buffer for task in tasks)
        for number, task in enumerate(tasks):
            self._put(number, task)

    def join_gate(self, first: int, second: int) -> None:
        gate, other = self.tasks[first], self.tasks[second]
        if self._readers_of(gate) != [second] or not all(map(self._streams, (gate, other))):
            return
        if nest := _gated(gate.nest, other.nest, self._target):
            self._put(second, Task(nest, gate.nodes + other.nodes, None))
            self._drop(first)

    def join_norm(self, number: int) -> None:
        norm = self.tasks.get(number)
        if not norm or not _is_norm(norm.nest) or not (readers := self._readers_of(norm)):
            return
        gemms = [self.tasks[reader] for reader in readers]
        if not all(map(self._streams, gemms)):
            return
        nests = [nest for gemm in gemms if (nest := _with_norm(gemm.nest, norm.nest))]
        work = sum(sizes.hint((nest.rows + nest.columns + nest.k).count) for nest in nests)
        is_little = work <= max(self._target.most_for_fused_operands, LITTLE_WORK)
        still_stream = [nest for nest in nests if MatrixVector().applies(nest, self._target)]
        if len(still_stream) == len(gemms) and is_little:
            for reader, gemm, nest in zip(readers, gemms, nests, strict=True):
                self._put(reader, Task(nest, norm.nodes + gemm.nodes, None))
            self._drop(number)

    def _put(self, number: int, task: Task) -> None:
        self.tasks[number] = task
        for buffer in loaded(*task.nest.expressions):
            self._readers[buffer].add(number)

    def _readers_of(self, task: Task) -> list[int]:
        """Empty if its result must be stored in any case."""
        store = task.nest.store
        is_wanted = store.buffer in self._results or store.min_max or task.repeat
        is_alone = self._writers[store.buffer] == 1
        readers = self._readers[store.buffer] & self.tasks.keys()
        return sorted(readers) if is_alone and not is_wanted else []

    def _streams(self, task: Task) -> bool:
        nest = task.nest
        if type(nest) not in (GemmNest, GatedNest) or task.repeat:
            return False
        assert isinstance(nest, GemmNest)
        has_few_rows = sizes.hint(nest.rows.count) <= MAX_ROWS
        return has_few_rows and MatrixVector().applies(nest, self._target)

    def _drop(self, number: int) -> None:
        self.unstored.add(self.tasks.pop(number).nest.store.buffer)


def _unstored(value: Scalar) -> Scalar:
    return value.value if isinstance(value, AssumeHalfRange) else value


def _loads_of(buffer: Buffer, *values: Scalar) -> list[Load]:
    return [load for load in find(Load, *values) if load.buffer == buffer]


def _gated(gate: Nest, other: Nest, target: Target) -> GatedNest | None:
    """If they differ only in their weights, and the second's epilogue reads the first's result."""
    if type(gate) is not GemmNest or type(other) is not GemmNest:
        return None
    products = [
        replace(nest, store=Store(gate.store.buffer, 0, nest.total)) for nest in (gate, other)
    ]
    if Fingerprint(products[0]).key != Fingerprint(products[1]).key:
        return None
    moved = Substitution(*((nest.rows + nest.columns + nest.k).loops for nest in (gate, other)))
    if _loads_of(gate.store.buffer, other.a, other.b):
        return None
    loads = _loads_of(gate.store.buffer, other.store.value)
    is_aligned = [load.offset for load in loads] == [moved.size(gate.store.offset)]
    has_vectors = sizes.is_multiple(other.columns.count, target.float_lanes)
    if moved(gate.a) is not other.a or not (is_aligned and has_vectors):
        return None
    total = Placeholder(gate.total.dtype, 1, (other.rows + other.columns).loops)
    result = moved(Replacement({gate.total: total})(_unstored(gate.store.value)))
    value = Replacement({loads[0]: result.cast(loads[0].dtype)})(other.store.value)
    whole = replace(other, store=replace(other.store, value=value))
    return GatedNest(**vars(whole), gate=moved(gate.b), gate_total=total)


def _is_norm(nest: Nest) -> bool:
    """Whether a work-group can find all its reductions, and little else is left to do."""
    if not isinstance(nest, ParallelNest) or not (found := outer_reductions(nest.store.value)):
        return False
    is_whole = nest.store.offset == (nest.rows + nest.columns).flat
    are_rows = all(sizes.product(each.extents) == nest.columns.count for each in found)
    is_light = len(set(loaded(nest.store.value))) <= MAX_LOADS
    return (
        is_whole and are_rows and is_light and len(found) == len(find(Reduction, *nest.expressions))
    )


def _with_norm(gemm: Nest, norm: Nest) -> GemmNest | None:
    """If each row of A is a row of the norm, which nothing else in the GEMM reads."""
    assert isinstance(gemm, GemmNest) and isinstance(norm, ParallelNest)
    buffer = norm.store.buffer
    loads = _loads_of(buffer, gemm.a)
    if _loads_of(buffer, *gemm.expressions[1:]):
        return None
    is_aligned = [load.offset for load in loads] == [(gemm.rows + gemm.k).flat]
    if not is_aligned or gemm.k.count != norm.columns.count:
        return None
    index = norm.rows.at(gemm.rows.flat) + norm.columns.at(gemm.k.flat)
    value = Substitution((norm.rows + norm.columns).loops, index)(_unstored(norm.store.value))
    return replace(gemm, a=Replacement({loads[0]: value.cast(loads[0].dtype)})(gemm.a))
