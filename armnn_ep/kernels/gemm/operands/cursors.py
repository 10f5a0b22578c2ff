"""Pointers that advance through a GEMM's operands, so that its inner loop does no index arithmetic."""

from collections.abc import Sequence
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Buffer
from armnn_ep.ir.plans.plan import Weight
from armnn_ep.ir.scalars import Branch, Cast, Load, Scalar
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.writing import syntax
from armnn_ep.kernels.writing.lanes import Lanes, alike, children
from armnn_ep.kernels.writing.writer import Writer

# No work-item's number has its top bit set, which a compiler cannot know.
OPAQUE_ZERO = "((int)item_id >> 31)"


class Cursor(NamedTuple):
    """It reads vectors `stride` apart from `start` on where `inside`, and `padding` elsewhere."""

    buffer: Buffer
    start: Size
    stride: Size
    inside: Size
    padding: Scalar | None

    def is_aligned(self, width: int) -> bool:
        return sizes.is_multiple(self.start, width) and sizes.is_multiple(self.stride, width)

    def declare(self, writer: Writer, terms: int) -> str:
        """A padded row reads `terms` elements of padding instead."""
        name, dtype = writer.signature.name, self.buffer.dtype
        first = f"{name(self.buffer)} + {writer.size(self.start)}"
        if self.padding is not None:
            if self.padding.literal == 0:
                other = name(Buffer(dtype, terms, Weight.zeros(terms * dtype.itemsize)))
            else:
                table = name(Buffer(dtype, 256 * terms, Weight.rows_of_each_byte(terms)))
                other = f"{table} + (uchar){writer.value((self.padding,))} * {terms}"
            first = f"{writer.size(self.inside)} ? {first} : {other}"
        return writer.declare(f"global const {syntax.stored_type(dtype)} *", first, "cursor")

    def advance(self, writer: Writer, pointer: str, hides_stride: bool = False) -> str:
        """The statement that moves it to the next vector."""
        if not hides_stride:
            return f"{pointer} += {writer.size(self.stride)};"
        dtype = self.buffer.dtype
        size = f"{writer.size(self.stride * dtype.itemsize)} + (intptr_t){OPAQUE_ZERO}"
        address = f"(intptr_t){pointer} + {writer.hoisted('const intptr_t', size)}"
        return f"{pointer} = (global const {syntax.stored_type(dtype)} *)({address});"


def cursor_for(vectors: Sequence[Lanes], step: Size) -> Cursor | None:
    """One that passes these vectors at each step, if they lie evenly spaced in memory."""
    found = [_plain(lanes, step) for lanes in vectors]
    if (first := found[0]) is None or (per_step := sizes.stride_of(first.start, step)) is None:
        return None
    stride, rest = sizes.divide(per_step, len(vectors))
    if rest != 0 or sizes.reads_data(first.start):
        return None
    if found != [first._replace(start=first.start + n * stride) for n in range(len(found))]:
        return None
    if first.padding is not None and stride != len(vectors[0]):
        return None
    return first._replace(start=first.start - step * per_step, stride=stride)


def _plain(lanes: Lanes, step: Size) -> Cursor | None:
    """Neighbours in memory, perhaps widened from float16, perhaps under one condition."""
    inside: Size = 1
    padding = None
    while alike(lanes):
        match first := lanes[0]:
            case Load():
                is_byte = first.buffer.dtype.itemsize == 1
                if padding is not None and padding.literal != 0 and not is_byte:
                    return None
                return Cursor(first.buffer, first.offset, 0, inside, padding)
            case Cast() if (
                first.dtype.kind == first.value.dtype.kind == "f"
                and first.dtype.itemsize <= 4 >= first.value.dtype.itemsize
            ):
                (lanes,) = children(lanes)
            case Branch() if padding is None:
                lanes, others = children(lanes)
                inside, padding = first.condition, first.otherwise
                varies = (sizes.loops_in(inside) | padding.loops) & sizes.loops_in(step)
                if varies or len(set(others)) > 1 or sizes.reads_data(inside):
                    return None
            case _:
                return None
    return None
