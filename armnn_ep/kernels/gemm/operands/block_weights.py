"""Weights of 2, 4 or 8 bits with a scale for each block along K, and their one form on the device.

A word of 32 bits holds neighbours along K. The words of a panel's columns lie side by side, so a
vector load serves several columns, and a panel is read from start to end.
"""

from dataclasses import dataclass, replace

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Buffer, GemmNest
from armnn_ep.ir.plans.plan import Weight
from armnn_ep.ir.scalars import FLOAT32, INT32, Call, Cast, Load, Scalar, call, scalar
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.gemm.operands.operand import PANEL, Operand, operands

WORD_BYTES = 4
MIN_BLOCK = 16  # terms, which fill a word even at 2 bits


@dataclass(frozen=True)
class BlockWeights:
    """A GEMM's B, which is (level - zero) * scale."""

    words: Buffer
    bits: int
    terms: int  # of K
    block: int  # terms that share a zero and a scale
    zero: Operand
    scale: Operand

    @property
    def per_word(self) -> int:
        return 8 * WORD_BYTES // self.bits

    def word(self, column: Size, number: Size) -> Scalar:
        panel, place = sizes.divide(column, PANEL)
        return self.words.load((panel * (self.terms // self.per_word) + number) * PANEL + place)

    def at(self, column: Size, term: Size) -> Scalar:
        number, field = sizes.divide(term, self.per_word)
        level = _field(self.word(column, number), field * self.bits, self.bits).cast(FLOAT32)
        k = self.scale.k.at(term)
        return (level - self.zero.at(0, column, k)) * self.scale.at(0, column, k)


def block_weights(nest: GemmNest) -> BlockWeights | None:
    match nest.b:
        case Call(
            function="multiply",
            arguments=[Call(function="subtract", arguments=[Cast(value=level), zero]), scale],
        ) if nest.b.dtype == FLOAT32 and not nest.batch:
            return _packed(nest, level, zero, scale)
    return None


def _field(whole: Scalar, shift: Size, bits: int) -> Scalar:
    return call("bitwise_and", call("shift_down", whole, scalar(shift, INT32)), 2**bits - 1)


def _levels(nest: GemmNest, level: Scalar) -> tuple[Weight, int] | None:
    """The constant and the bits of a level, if a column's lie in order, from the lowest bits up."""
    match level:
        case Call(arguments=[Call(arguments=[Cast(value=Load() as byte), _]), mask]) if (
            mask.literal
        ):
            bits = int(mask.literal).bit_length()
        case Load():
            byte, bits = level, 8
        case _:
            return None
    if bits not in (2, 4, 8) or byte.dtype != "uint8" or not (weight := byte.buffer.weight):
        return None
    offset, place = sizes.divide((nest.columns + nest.k).flat, 8 // bits)
    expected = byte if bits == 8 else _field(byte.cast(INT32), place * bits, bits)
    is_whole = byte.buffer.count * 8 == (nest.columns + nest.k).count * bits
    return (weight, bits) if level is expected and byte.offset == offset and is_whole else None


def _packed(nest: GemmNest, level: Scalar, zero: Scalar, scale: Scalar) -> BlockWeights | None:
    columns, terms, within = nest.columns.count, nest.k.count, nest.k
    while sizes.loops_in(*within.loops) & (zero.loops | scale.loops):
        within = within[1:]
    block = within.count
    if not (isinstance(columns, int) and isinstance(terms, int) and isinstance(block, int)):
        return None
    if block % MIN_BLOCK or not (levels := _levels(nest, level)):
        return None
    whole, bits = levels
    length = terms * bits // 8
    weight = Weight(
        whole.source, 0, (length, columns), (1, length), (1, length, columns), PANEL,
        k_vector=WORD_BYTES,
    )  # fmt: skip
    words = Buffer(INT32, sizes.round_up(columns, PANEL) * length // WORD_BYTES, weight)
    zeros, scales = (operands(replace(nest, b=part), PANEL)[1] for part in (zero, scale))
    return BlockWeights(words, bits, terms, block, zeros, scales)
