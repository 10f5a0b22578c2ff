"""A GEMM's A and B: their weights packed, and their edges handled."""

import dataclasses
import math
from functools import cached_property

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Buffer, Domain, GemmNest
from armnn_ep.ir.plans.plan import Weight
from armnn_ep.ir.rewriting import Replacement, Substitution
from armnn_ep.ir.scalars import Branch, Checked, Load, Scalar, choose, find, walk
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.kernels.writing.lanes import Lanes

PANEL, HALF_PANEL = 32, 64  # columns of the weights, for tiles


@dataclasses.dataclass(frozen=True)
class Operand:
    """A or B, over (batch, across, k). `across` is the rows or the columns."""

    value: Scalar
    batch: Domain
    across: Domain
    k: Domain
    padded: bool = False  # whether it may be read up to a whole panel past its edge

    @cached_property
    def _flat(self) -> tuple[Index, Scalar]:
        """In terms of one loop for the batch and one across, which often makes the divisions vanish."""
        loops = sizes.loops((self.batch.count, self.across.count))
        index = self.batch.at(loops[0]) + self.across.at(loops[1])
        return loops, Substitution((self.batch + self.across).loops, index)(self.value)

    def at(self, batch: Size, across: Size, k: Index) -> Scalar:
        loops, value = self._flat
        return Substitution(loops + self.k.loops, (batch, across, *k))(value)

    def clamped(self, batch: Size, across: Size, k: Index) -> Scalar:
        """Past the edge it repeats the last element: those sums are computed, but never stored."""
        return self.at(batch, sizes.minimum(across, self.across.count - 1), k)

    def vector(self, batch: Size, number: Size, k: Index, width: int) -> Lanes:
        """The elements from number * width on, along `across`."""
        count = self.across.count
        if self.padded or sizes.is_multiple(count, width):
            start = sizes.minimum(number, sizes.ceil_div(count, width) - 1) * width
            return tuple(self.at(batch, start + i, k) for i in range(width))
        start = number * width
        edge = [self.clamped(batch, start + i, k) for i in range(width)]
        if not self.runs_along(self.across):
            return tuple(edge)
        inside = start + width <= count
        return tuple(choose(inside, self.at(batch, start + i, k), edge[i]) for i in range(width))

    def runs_along(self, domain: Domain) -> bool:
        """Whether neighbours in the innermost loop of `domain` are neighbours in memory."""
        loads = find(Load, self.value)
        if not loads or not domain:
            return False
        largest = max(loads, key=lambda value: sizes.hint(value.buffer.count))
        return sizes.typical_stride(largest.offset, domain.loops[-1]) == 1


def operands(nest: GemmNest, panel: int, k_vector: int = 1) -> tuple[Operand, Operand]:
    """A and B, with B's weights packed into panels of this many columns (Goto and van de Geijn, 2008).

    In a panel, `k_vector` neighbours along K lie together, if that divides K.
    """
    columns = sizes.loops_in(*nest.columns.loops)
    loads = [value for value in find(Load, nest.b) if value.loops & columns]
    packed: dict[Scalar, Scalar] = {
        value: new for value in loads if (new := _packed(value, nest, panel, k_vector)) is not None
    }
    b = Replacement(packed)(nest.b)
    plain = not any(isinstance(value, Checked | Branch) for value in walk(b))
    return (
        Operand(nest.a, nest.batch, nest.rows, nest.k),
        Operand(b, nest.batch, nest.columns, nest.k, plain and len(packed) == len(loads)),
    )


def _packed(value: Load, nest: GemmNest, width: int, k_vector: int) -> Scalar | None:
    buffer, offset = value.buffer, value.offset
    if buffer.weight is None:
        return None
    batch, k = (
        domain.pick(
            [i for i, loop in enumerate(domain.loops) if sizes.stride_of(offset, loop) != 0]
        )
        for domain in (nest.batch, nest.k)
    )
    domain = batch + k + nest.columns
    steps = [sizes.stride_of(offset, loop) for loop in domain.loops]
    strides = tuple(step for step in steps if isinstance(step, int))
    shape = tuple(extent for extent in domain.extents if isinstance(extent, int))
    if not len(strides) == len(shape) == len(domain):
        return None
    start = offset - sizes.dot(domain.loops, strides)
    # Under a condition, as in a padded weight, the view can reach outside the constant.
    reach = [stride * (extent - 1) for stride, extent in zip(strides, shape, strict=True)]
    if not isinstance(start, int) or not (
        start + sum(min(r, 0) for r in reach) >= 0
        and start + sum(max(r, 0) for r in reach) < buffer.count
    ):
        return None
    batches, terms, columns = (sizes.hint(s.count) for s in (batch, k, nest.columns))
    together = k_vector if terms % k_vector == 0 else 1
    weight = Weight(
        buffer.weight.source,
        start,
        shape,
        strides,
        (batches, terms, columns),
        width,
        buffer.weight.half,
        together,
    )
    panels = (batches, -(-columns // width), terms // together, width, together)
    (panel, column), (line, term) = (
        sizes.divide(nest.columns.flat, width),
        sizes.divide(k.flat, together),
    )
    index = (batch.flat, panel, line, column, term)
    packed = Buffer(buffer.dtype, math.prod(panels), weight)
    return Load(value.dtype, packed, sizes.flatten(index, panels))
