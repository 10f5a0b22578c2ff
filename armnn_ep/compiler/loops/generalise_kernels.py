"""Makes one kernel of those that differ only in offsets or in their outermost size.

An unrolled recurrence has a hundred such. The numbers become arguments, and keep their common factor.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from armnn_ep.compiler.loops.fingerprint import Fingerprint
from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nest_graph import NestGraph
from armnn_ep.ir.graphs.nests import Domain, GemmNest, Nest, ParallelNest
from armnn_ep.ir.rewriting import Rewriter
from armnn_ep.ir.scalars import Load, Scalar
from armnn_ep.ir.sizes import Given, Size
from armnn_ep.kernels.target import Target

FEWEST = 4  # variants; fewer keep their literals, which make slightly faster code
WIDEST = 16  # elements in a vector


def generalise_kernels(nests: NestGraph, _: Target) -> NestGraph:
    groups: dict[Hashable, dict[int, tuple[int, ...]]] = defaultdict(dict)
    for place, (task, *siblings) in enumerate(nests.bundles):
        if not siblings and type(task.nest) in (ParallelNest, GemmNest):
            key, numbers = _outline(task.nest)
            groups[key][place] = numbers
    bundles = list(nests.bundles)
    for group in (each for each in groups.values() if len(set(each.values())) >= FEWEST):
        columns = list(zip(*group.values(), strict=True))
        for place in group:
            (task,) = bundles[place]
            bundles[place] = (task._replace(nest=_with_arguments(task.nest, columns)),)
    return replace(nests, bundles=tuple(bundles))


def _outline(nest: Nest) -> tuple[Hashable, tuple[int, ...]]:
    """What is left of it without its numbers, and those."""
    numbers: list[int] = []

    def note(number: int) -> Size:
        numbers.append(number)
        return sizes.MAX_ELEMENTS // 2

    key = Fingerprint(_renumbered(nest, note), with_counts=False).key
    return (key, len(numbers)), tuple(numbers)


def _with_arguments(nest: Nest, columns: Sequence[Sequence[int]]) -> Nest:
    remaining = iter(columns)

    def argument(number: int) -> Size:
        column = next(remaining)
        if len(set(column)) == 1:
            return number
        unit = math.gcd(*column, WIDEST)
        return unit * sizes.as_size(Given(number // unit, min(column) // unit, max(column) // unit))

    return _renumbered(nest, argument)


def _renumbered(nest: Nest, new: Callable[[int], Size]) -> Nest:
    offsets = _Offsets(new)
    assert isinstance(nest, ParallelNest | GemmNest)
    store = replace(
        nest.store, offset=offsets.moved(nest.store.offset), value=offsets(nest.store.value)
    )
    if isinstance(nest, GemmNest):  # B stays as it is, since weights are packed by their offset.
        return replace(nest, a=offsets(nest.a), store=store)
    if not nest.rows or not isinstance(extent := nest.rows.extents[0], int) or extent == 0:
        return replace(nest, store=store)
    outermost = Domain.of([sizes.loop(count := new(extent))], [count])
    store = store.at(nest.rows.loops[:1], outermost.loops)
    return replace(nest, rows=outermost + nest.rows[1:], store=store)


class _Offsets(Rewriter):
    def __init__(self, new: Callable[[int], Size]) -> None:
        super().__init__()
        self._new = new

    def moved(self, offset: Size) -> Size:
        start = sizes.terms(offset).get((), 0)
        return offset - start + self._new(start)

    def rewrite(self, value: Scalar) -> Scalar:
        if isinstance(value, Load):
            return Load(value.dtype, value.buffer, self.moved(self.size(value.offset)))
        return super().rewrite(value)
