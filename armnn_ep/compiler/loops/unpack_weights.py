"""Unpacks quantised weights just before a GEMM of many rows, which any family can then run.

They stay packed between runs, in the form that decoding reads. A large matrix goes in rounds, some
columns at a time, so the scratch space stays small.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from armnn_ep.compiler.fusion.choose_storage import as_half
from armnn_ep.ir import sizes
from armnn_ep.ir.graph import DType
from armnn_ep.ir.graphs.nest_graph import NestGraph, Task
from armnn_ep.ir.graphs.nests import Buffer, Domain, GemmNest, ParallelNest, Store
from armnn_ep.ir.plans.speculations import Speculation
from armnn_ep.ir.procedures import Repeat
from armnn_ep.ir.rewriting import Substitution
from armnn_ep.ir.scalars import FLOAT16, FLOAT32, Load
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.gemm.operands.block_weights import BlockWeights, block_weights
from armnn_ep.kernels.gemm.operands.operand import HALF_PANEL, PANEL
from armnn_ep.kernels.target import Target


def unpack_weights(nests: NestGraph, target: Target) -> NestGraph:
    tasks = (new for bundle in nests.bundles for task in bundle for new in _tasks(task, target))
    return replace(nests, bundles=tuple((task,) for task in tasks))


def _tasks(task: Task, target: Target) -> Iterator[Task]:
    nest = task.nest
    if (
        type(nest) is not GemmNest
        or not _pays(nest, target)
        or not (weights := block_weights(nest))
    ):
        yield task
        return
    columns, dtype = sizes.hint(nest.columns.count), _scratch_type(nest, weights, target)
    room = target.scratch_bytes // (weights.terms * dtype.itemsize)
    rounds, stride = _rounds(columns, room)
    start, width = sizes.loop(rounds, is_round=True) * stride, columns - (rounds - 1) * stride
    gemm, scratch = _plain_gemm(nest, start, width, dtype)
    repeat = Repeat(rounds) if rounds > 1 else None
    yield Task(_unpacking(weights, start, width, scratch), task.nodes, repeat)
    yield Task(gemm, task.nodes, repeat)


def _pays(nest: GemmNest, target: Target) -> bool:
    work = sizes.hint((nest.rows + nest.columns + nest.k).count)
    has_rows = sizes.hint(nest.rows.count) > target.most_rows_for_packed_weights
    return has_rows and work > target.most_for_fused_operands


def _scratch_type(nest: GemmNest, weights: BlockWeights, target: Target) -> DType:
    """Weights are rounded only for a family that multiplies halves."""
    settings = target.settings
    may_round = settings.half or nest.total.dtype == FLOAT16
    if not may_round or Speculation.HALF_RANGE not in settings.speculations:
        return FLOAT32
    halves, _ = _plain_gemm(nest, 0, sizes.hint(nest.columns.count), FLOAT16)
    usable = (f for f in target.gemm_families if f.name not in settings.without_families)
    family = next(family for family in usable if family.applies(halves, target))
    return FLOAT16 if family.operand_type == "float16" else FLOAT32


def _rounds(columns: int, room: int) -> tuple[int, int]:
    """How many, and the columns between their starts. All are as wide as the last, so they overlap."""
    panels = max(columns // HALF_PANEL, 1)
    least = min(math.ceil(columns / max(room, 1)), panels)
    choices = ((n, panels // n * HALF_PANEL) for n in range(least, min(2 * least, panels + 1)))
    return min(choices, key=lambda each: each[0] * (columns - (each[0] - 1) * each[1]))


def _panel(dtype: DType) -> int:
    return HALF_PANEL if dtype == FLOAT16 else PANEL


def _plain_gemm(nest: GemmNest, start: Size, width: int, dtype: DType) -> tuple[GemmNest, Buffer]:
    """For `width` columns from `start` on, whose weights lie in panels in the buffer."""
    terms, panel = nest.k.count, _panel(dtype)
    column, term = sizes.loops((width, terms))
    scratch = Buffer(dtype, sizes.round_up(width, panel) * terms)
    offset = (column // panel * terms + term) * panel + column % panel
    loops, index = (nest.columns + nest.k).loops, nest.columns.at(start + column) + nest.k.at(term)
    a, total = map(Substitution(loops, index), (nest.a, nest.total))
    gemm = GemmNest(
        nest.batch, nest.rows, Domain.of([column], [width]), Domain.of([term], [terms]),
        a, Load(dtype, scratch, offset).cast(total.dtype), total, nest.store.at(loops, index),
    )  # fmt: skip
    return gemm, scratch


def _unpacking(weights: BlockWeights, start: Size, width: int, scratch: Buffer) -> ParallelNest:
    """A work-item reads a vector of words, and stores all their fields."""
    panel, count = _panel(scratch.dtype), weights.per_word
    shape = (-(-width // panel), weights.terms // count, panel, count)
    number, word, place, field = index = sizes.loops(shape)
    column = start + number * panel + place
    if width % panel:  # Nothing uses the padding, but it must not be read from outside the weights.
        column = sizes.minimum(column, weights.scale.across.count - 1)
    value = weights.at(column, word * count + field)
    offset = ((number * shape[1] + word) * count + field) * panel + place
    store = Store(scratch, offset, as_half(value) if scratch.dtype == FLOAT16 else value)
    return ParallelNest(Domain.of(index[:3], shape[:3]), Domain.of(index[3:], shape[3:]), store)
