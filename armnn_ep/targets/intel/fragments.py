"""Fetches a GEMM's operands as the words that the instructions take."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.ir.scalars import (
    FLOAT16,
    FLOAT32,
    AssumeHalfRange,
    Branch,
    Cast,
    Load,
    choose,
    find,
)
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.gemm.instructions import MIXED
from armnn_ep.kernels.gemm.operands.int8 import byte_of, has_bytes
from armnn_ep.kernels.gemm.operands.operand import Operand
from armnn_ep.kernels.gemm.operands.raw_copies import bits_type
from armnn_ep.kernels.half_range import is_exact_as_half
from armnn_ep.kernels.writing import syntax
from armnn_ep.kernels.writing.lanes import Lanes, alike, all_of, children
from armnn_ep.kernels.writing.writer import Writer

_BLOCKS = (8, 4, 2, 1)  # words for each work-item in a block read of cl_intel_subgroups


def along_k(side: Operand, batch: Size, across: Size, first: Size, count: int) -> Lanes:
    """Neighbours from `first` on. They are zero past the end of K."""
    at = side.at if side.padded else side.clamped
    terms = (first + n for n in range(count))
    return tuple(choose(k < side.k.count, at(batch, across, side.k.at(k)), 0) for k in terms)


def has_words_of_bytes(nest: GemmNest) -> bool:
    """A word that straddles a convolution's taps is gathered byte by byte, which spills."""
    straddles = len(nest.k) > 1 and not sizes.is_multiple(nest.k.extents[-1], 4)
    return not straddles and has_bytes(nest, MIXED)


def components(vector: str, width: int) -> list[str]:
    return [syntax.lane(f"({vector})", n, width) for n in range(width)]


class Words:
    """For a sub-group of `lanes` work-items, of which this is number `lane`."""

    def __init__(self, writer: Writer, lane: Size, lanes: int, word_bytes: int = 4) -> None:
        self.writer, self.lane, self.lanes, self._word_bytes = writer, lane, lanes, word_bytes
        self._read: dict[Load, str] = {}  # the word of a block that holds it

    def read_blocks(self, vectors: Sequence[Lanes]) -> None:
        """Reads the weights of which neighbouring work-items want neighbouring words."""
        values = [value for vector in vectors for value in vector]
        if find(Branch, *values):  # Every work-item must take part.
            return
        wanted: dict[tuple[str, Size], dict[int, list[tuple[Load, int]]]] = defaultdict(dict)
        for load in find(Load, *values):
            each = self._word_bytes // load.buffer.dtype.itemsize
            if not load.buffer.weight or sizes.reads_data(load.offset) or not each:
                continue
            word, place = sizes.divide(load.offset - self.lane * each, each)
            if isinstance(place, int) and sizes.stride_of(word, self.lane) == 0:
                fixed = sizes.terms(word).get((), 0)
                start = self.writer.signature.name(load.buffer), word - fixed
                wanted[start].setdefault(fixed, []).append((load, place))
        for (buffer, base), loads in wanted.items():
            while loads:
                pointer = f"(global const {bits_type(self._word_bytes)} *){buffer}"
                self._read_block(f"{pointer} + {self.writer.size(base)}", loads)

    def _read_block(self, pointer: str, loads: dict[int, list[tuple[Load, int]]]) -> None:
        """Takes the first of the words out of `loads`, with as many as follow it."""
        runs = (range(min(loads), min(loads) + n * self.lanes, self.lanes) for n in _BLOCKS)
        run = next(run for run in runs if all(word in loads for word in run))
        suffix, kind = _suffix(len(run)), "" if self._word_bytes == 4 else "_us"
        read = f"intel_sub_group_block_read{kind}{suffix}({pointer} + {run[0]})"
        block = self.writer.declare(f"const {bits_type(self._word_bytes)}{suffix}", read)
        for position, word in enumerate(run):
            for load, place in loads.pop(word):
                self._read[load] = name = syntax.lane(block, position, len(run))
                each = self._word_bytes // load.buffer.dtype.itemsize
                vector = f"as_{syntax.stored_type(load.buffer.dtype)}{_suffix(each)}({name})"
                element = f"({syntax.type_name(load.dtype)}){syntax.lane(vector, place, each)}"
                self.writer.assume((load,), f"({element})")

    def floats(self, lanes: Lanes) -> list[str]:
        if self._read.keys() & find(Load, *lanes):
            return [self.writer.value((lane,)) for lane in lanes]
        return components(self.writer.value(lanes), len(lanes))

    def halves(self, lanes: Lanes, role: str) -> str:
        def rounded(lanes: Lanes) -> str:
            floats = tuple(lane.cast(FLOAT32) for lane in lanes)
            if not all(map(is_exact_as_half, lanes)):
                floats = tuple(AssumeHalfRange(FLOAT32, lane, role) for lane in floats)
            return f"convert_half{_suffix(len(lanes))}({self.writer.value(floats)})"

        return self._packed(lanes, 2, rounded)

    def bytes(self, lanes: Lanes) -> str:
        """Of the integers that `byte_of` takes apart, or zeros."""

        def converted(lanes: Lanes) -> str:
            return f"convert_uchar{len(lanes)}({self.writer.value(lanes)})"

        return self._packed(lanes, 1, converted)

    def _packed(self, lanes: Lanes, itemsize: int, convert: Callable[[Lanes], str]) -> str:
        """What lies in memory as it is wanted is moved in whole words."""
        writer, words = self.writer, bits_type(len(lanes) * itemsize)
        is_several = len(lanes) * itemsize > 4
        first, loads = lanes[0], all_of(Load, lanes)
        if is_several and len(set(lanes)) == 1:
            return f"({words})({self._packed(lanes[: 4 // itemsize], itemsize, convert)})"
        if isinstance(first, Branch) and alike(lanes):
            result, (then, otherwise) = writer.declare(words, "0"), children(lanes)

            def assign(side: Lanes) -> None:
                writer.line(f"{result} = {self._packed(side, itemsize, convert)};")

            other = None if all(n.literal == 0 for n in otherwise) else lambda: assign(otherwise)
            writer.either(writer.size(first.condition), lambda: assign(then), other)
            return result
        if all(isinstance(n, Cast) and n.is_exact and n.value.dtype == FLOAT16 for n in lanes):
            return self._packed(children(lanes)[0], itemsize, convert)
        if itemsize == 1 and all(found := [byte_of(lane) for lane in lanes]):
            stored = self._packed(tuple(byte.value for byte in found if byte), 1, convert)
            return f"({stored} ^ 0x80808080)" if found[0] and found[0].is_flipped else stored
        if loads and alike(lanes) and _is_stored_as(loads[0], itemsize, len(lanes)):
            if loads[0] in self._read:
                return self._read[loads[0]]
            at = f"{writer.signature.name(loads[0].buffer)} + {writer.size(loads[0].offset)}"
            return writer.declare(f"const {words}", f"*(global const {words} *)({at})")
        if is_several and (loads or len(lanes) > 8 or not alike(lanes)):
            both = lanes[: len(lanes) // 2], lanes[len(lanes) // 2 :]
            parts = ", ".join(self._packed(part, itemsize, convert) for part in both)
            return writer.declare(f"const {words}", f"({words})({parts})")
        return f"as_{words}({convert(lanes)})"


def _is_stored_as(first: Load, itemsize: int, count: int) -> bool:
    return first.buffer.dtype.itemsize == itemsize and sizes.is_multiple(first.offset, count)


def _suffix(count: int) -> str:
    return str(count) if count > 1 else ""
