"""The two sides of a product: their weights packed, and their edges handled."""

import dataclasses
import math
from functools import cached_property

from armnn_ep.ir import sizes
from armnn_ep.ir.plan import Weight
from armnn_ep.ir.scalars import FLOAT16, Replacement, Scalar, Substitution, choose, walk
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.kernels.jobs import Buffer, Contraction, Space, load
from armnn_ep.kernels.writer import Lanes

PANEL, HALF_PANEL = 32, 64  # columns of the weights, for tiles


@dataclasses.dataclass(frozen=True)
class Operand:
    """One side of the product, over (batch, across, depth). `across` is the rows or the columns."""

    value: Scalar
    batch: Space
    across: Space
    depth: Space
    padded: bool = False  # whether it may be read up to a whole panel past its edge

    @cached_property
    def _flat(self) -> tuple[Index, Scalar]:
        """In terms of one loop for the batch and one across, which often makes the divisions vanish."""
        loops = sizes.loops((self.batch.count, self.across.count))
        index = self.batch.at(loops[0]) + self.across.at(loops[1])
        return loops, Substitution((self.batch + self.across).loops, index)(self.value)

    def at(self, batch: Size, across: Size, depth: Index) -> Scalar:
        loops, value = self._flat
        return Substitution(loops + self.depth.loops, (batch, across, *depth))(value)

    def clamped(self, batch: Size, across: Size, depth: Index) -> Scalar:
        """Past the edge it repeats the last element: those sums are computed, but never stored."""
        return self.at(batch, sizes.minimum(across, self.across.count - 1), depth)

    def vector(self, batch: Size, number: Size, depth: Index, width: int) -> Lanes:
        """The elements from number * width on, along `across`."""
        count = self.across.count
        if self.padded or sizes.is_multiple(count, width):
            start = sizes.minimum(number, sizes.ceil_div(count, width) - 1) * width
            return tuple(self.at(batch, start + i, depth) for i in range(width))
        start = number * width
        edge = [self.clamped(batch, start + i, depth) for i in range(width)]
        if not self.runs_along(self.across):
            return tuple(edge)
        inside = start + width <= count
        return tuple(
            choose(inside, self.at(batch, start + i, depth), edge[i]) for i in range(width)
        )

    def runs_along(self, space: Space) -> bool:
        """Whether neighbours in the innermost loop of `space` are neighbours in memory."""
        loads = [value for value in walk(self.value) if value.op == "load"]
        if not loads or not space:
            return False
        largest = max(loads, key=lambda value: sizes.hint(value.args[0].count))
        return sizes.pace(largest.args[1], space.loops[-1]) == 1


def operands(job: Contraction, panel: int) -> tuple[Operand, Operand]:
    """Both sides, with the weights on the right packed into panels of this many columns."""
    columns = sizes.loops_in(*job.columns.loops)
    loads = [value for value in walk(job.right) if value.op == "load" and value.loops & columns]
    packed = {value: new for value in loads if (new := _packed(value, job, panel)) is not None}
    right = Replacement(packed)(job.right)
    plain = not any(value.op in ("checked", "choose") for value in walk(right))
    return (
        Operand(job.left, job.batch, job.rows, job.depth),
        Operand(right, job.batch, job.columns, job.depth, plain and len(packed) == len(loads)),
    )


def stored_halves(value: Scalar) -> tuple[Buffer, Size] | None:
    """The buffer and the offset, if the value is a half as it lies in memory."""
    if value.op == "cast" and value.dtype.kind == "f":
        return stored_halves(value.args[0])
    if value.op != "load" or value.args[0].dtype != FLOAT16:
        return None
    return value.args[0], value.args[1]


def is_exact_as_half(value: Scalar) -> bool:
    """Stored halves, zeros, and 8-bit integers less their zero points."""
    if value.op == "choose":
        return all(map(is_exact_as_half, value.args[1:]))
    if value.op == "subtract" and value.dtype.kind == "i":
        return all(map(_is_byte, value.args))
    is_half = stored_halves(value) is not None and value.dtype.itemsize <= 4
    return is_half or value.op == "round_to_half" or value.literal == 0 or _is_byte(value)


def _is_byte(value: Scalar) -> bool:
    if value.dtype.kind != "i" or value.dtype.itemsize != 4:
        return False
    return (
        -128 <= value.literal <= 255
        if value.op == "constant"
        else value.op == "cast" and value.args[0].dtype.itemsize == 1
    )


def _packed(value: Scalar, job: Contraction, width: int) -> Scalar | None:
    buffer, offset = value.args
    if buffer.weight is None:
        return None
    batch, depth = (
        space.pick([i for i, loop in enumerate(space.loops) if sizes.stride_of(offset, loop) != 0])
        for space in (job.batch, job.depth)
    )
    space = batch + depth + job.columns
    steps = [sizes.stride_of(offset, loop) for loop in space.loops]
    strides = tuple(step for step in steps if isinstance(step, int))
    shape = tuple(extent for extent in space.extents if isinstance(extent, int))
    if not len(strides) == len(shape) == len(space):
        return None
    start = offset - sizes.dot(space.loops, strides)
    # Under a condition, as in a padded weight, the view can reach outside the constant.
    reach = [stride * (extent - 1) for stride, extent in zip(strides, shape, strict=True)]
    if not isinstance(start, int) or not (
        start + sum(min(r, 0) for r in reach) >= 0
        and start + sum(max(r, 0) for r in reach) < buffer.count
    ):
        return None
    batches, steps_deep, columns = (sizes.hint(s.count) for s in (batch, depth, job.columns))
    weight = Weight(
        buffer.weight.source,
        start,
        shape,
        strides,
        (batches, steps_deep, columns),
        width,
        buffer.weight.half,
    )
    panels = (batches, -(-columns // width), steps_deep, width)
    index = (batch.flat, job.columns.flat // width, depth.flat, job.columns.flat % width)
    return load(
        Buffer(buffer.dtype, math.prod(panels), weight), sizes.flatten(index, panels), value.dtype
    )
