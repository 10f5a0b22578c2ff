"""How a vector tile multiplies: in the GEMM's own type, in packed halves, or by dot products of bytes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import DType
from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.ir.plans.speculations import Speculation
from armnn_ep.ir.scalars import FLOAT16, FLOAT32
from armnn_ep.kernels.gemm.instructions import Instruction
from armnn_ep.kernels.gemm.operands.int8 import byte_of, has_bytes
from armnn_ep.kernels.half_range import stored_half
from armnn_ep.kernels.long_sums import RUN
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.writing import syntax
from armnn_ep.kernels.writing.writer import Writer

WIDTH = 4  # columns in a vector of sums

Places: TypeAlias = Sequence[tuple[int, int]]  # the term and the column of each lane of a load of B


class Arithmetic:
    """Multiply-adds in the GEMM's own type."""

    suffix, operand_type = "", "exact"
    int8_operands: tuple[DType, DType] | None = None
    preludes: tuple[str, ...] = ()
    run = RUN  # terms that a float sum takes before it is carried
    a_width = 4  # terms in one load of A
    k_together = 1  # neighbours along K that one instruction takes

    def applies(self, nest: GemmNest, target: Target) -> bool:
        return True

    def as_read(self, nest: GemmNest) -> GemmNest:
        """With what is loaded as its A and B."""
        return nest

    def sum_type(self, nest: GemmNest) -> str:
        return syntax.type_name(nest.total.dtype, WIDTH)

    def order_of_b(self, k: int, columns: int) -> Iterator[Places]:
        for term in range(k):
            for first in range(0, columns, WIDTH):
                yield [(term, first + n) for n in range(WIDTH)]

    def load(self, pointer: str, dtype: DType, width: int, is_aligned: bool) -> str:
        return syntax.load(pointer, "0", dtype, width, is_aligned)

    def operand(self, writer: Writer, nest: GemmNest, side: str, value: str, width: int) -> str:
        """Declares a vector of A or B, from what `load` or the writer gives."""
        return writer.declare(f"const {syntax.type_name(nest.total.dtype, width)}", value)

    def multiply_add(self, sums: Sequence[str], a: str, k: int, b: str, places: Places) -> str:
        """For one row, whose `k` terms are in `a`."""
        parts = [b] if len(places) == WIDTH else [f"{b}.lo", f"{b}.hi"]
        return " ".join(
            f"{sums[column // WIDTH]} += {syntax.lane(a, term, k)} * {part};"
            for part, (term, column) in zip(parts, places[::WIDTH], strict=True)
        )

    def note(self, writer: Writer, a: str, k: int) -> None:
        """Is shown one row of A at each step."""

    def test_of_total(self, writer: Writer) -> str:
        """Statements that see each finished `total`."""
        return ""


def may_sum_halves(settings: Settings) -> bool:
    return settings.is_relaxed and Speculation.HALF_RANGE in settings.speculations


class PackedHalves(Arithmetic):
    """Two multiply-adds an instruction, for short sums that are then added up in float32.

    It rounds more than storage does, so it needs `precision=fp16` or `fast_math`. A sum that
    overflows, or a tensor of sums so small that flushing to zero shows, fails the speculation on float16's range.
    """

    suffix, operand_type = "_f16", "float16"
    preludes = ("kernels/preludes/packed_halves",)
    run = 64

    def applies(self, nest: GemmNest, target: Target) -> bool:
        may_round, b = may_sum_halves(target.settings), stored_half(nest.b)
        if not may_round or b is None or nest.total.dtype not in (FLOAT16, FLOAT32):
            return False
        return bool(b.buffer.weight) or sizes.is_multiple(nest.columns.count, 2 * WIDTH)

    def sum_type(self, nest: GemmNest) -> str:
        return f"half{WIDTH}"

    def order_of_b(self, k: int, columns: int) -> Iterator[Places]:
        for term in range(k):
            for first in range(0, columns, 2 * WIDTH):
                yield [(term, first + n) for n in range(2 * WIDTH)]

    def load(self, pointer: str, dtype: DType, width: int, is_aligned: bool) -> str:
        if dtype != FLOAT16 or width == 1:
            return super().load(pointer, dtype, width, is_aligned)
        return (
            f"*(global const half{width} *){pointer}"
            if is_aligned
            else f"vload{width}(0, {pointer})"
        )

    def operand(self, writer: Writer, nest: GemmNest, side: str, value: str, width: int) -> str:
        vector = f"half{width if width > 1 else ''}"
        return writer.declare(f"const {vector}", f"convert_{vector}({value})")

    def note(self, writer: Writer, a: str, k: int) -> None:
        seen = writer.hoisted("ushort", "0")
        writer.line(f"{seen} |= as_ushort({syntax.lane(a, 0, k)});")

    def test_of_total(self, writer: Writer) -> str:
        largest, seen = writer.signature.largest("sums"), writer.hoisted("ushort", "0")
        return f"{largest} = fmax({largest}, range_of_sums(total, {seen}));"


class DotProducts(Arithmetic):
    """Four multiply-adds of bytes an instruction."""

    suffix, operand_type = "_i8", "int8"
    a_width, k_together = 16, 4

    def __init__(self, instruction: Instruction) -> None:
        self.preludes, self.int8_operands = instruction.preludes, instruction.operands
        self._call = instruction.call

    def applies(self, nest: GemmNest, target: Target) -> bool:
        is_whole = (
            bool(nest.k)
            and isinstance(nest.k.count, int)
            and sizes.is_multiple(nest.k.extents[-1], 4)
        )
        return is_whole and has_bytes(nest, self.int8_operands)

    def as_read(self, nest: GemmNest) -> GemmNest:
        a, b = byte_of(nest.a), byte_of(nest.b)
        assert a and b
        return replace(nest, a=a.value, b=b.value)

    def order_of_b(self, k: int, columns: int) -> Iterator[Places]:
        for term in range(0, k, 4):
            for first in range(0, columns, WIDTH):
                yield [(term + t, first + n) for n in range(WIDTH) for t in range(4)]

    def load(self, pointer: str, dtype: DType, width: int, is_aligned: bool) -> str:
        if not is_aligned:
            return super().load(pointer, dtype, width, is_aligned)
        return f"*(global const {_words(width)} *){pointer}"

    def operand(self, writer: Writer, nest: GemmNest, side: str, value: str, width: int) -> str:
        byte, words = byte_of(nest.a if side == "a" else nest.b), _words(width)
        flip = " ^ 0x80808080u" if byte and byte.is_flipped else ""
        return writer.declare(f"const {words}", f"as_{words}({value}){flip}")

    def multiply_add(self, sums: Sequence[str], a: str, k: int, b: str, places: Places) -> str:
        term, column = places[0]
        word, total = syntax.lane(a, term // 4, k // 4), sums[column // WIDTH]
        calls = (self._call.format(a=word, b=f"{b}.s{n}", c=f"{total}.s{n}") for n in range(WIDTH))
        return " ".join(f"{total}.s{n} = {call};" for n, call in enumerate(calls))


def _words(size: int) -> str:
    return f"uint{size // 4 if size > 4 else ''}"
