"""GEMM on the vector engines at SIMD16, by multiply-adds of floats or dot products of bytes.

A work-item has its own columns of B, and some words of A, which it broadcasts. That costs
no instruction, since an operand may be any one element of a register. The scheme is that of Intel's
article "SGEMM for Intel Processor Graphics".
"""

from abc import abstractmethod

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.ir.scalars import FLOAT32, Load, Scalar, arithmetic_type, find
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.gemm.instructions import MIXED
from armnn_ep.kernels.gemm.operands.operand import operands
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.writing.lanes import Lanes
from armnn_ep.targets.intel.fragments import Words, along_k, components, has_words_of_bytes
from armnn_ep.targets.intel.sub_groups import SubGroupFamily, Subtile

LANES = 16
DEPTH = 4  # words of each column of B that are in registers at once


class Broadcasts(SubGroupFamily):
    template, subtile_items, width = "targets/intel/broadcasts", LANES, 1
    word: str  # its type
    multiply_add: str  # of the words x and y, to sums[i]
    # With more than 16 sums for a work-item, convolutions spill. The last are for matrix-vector products.
    shapes = (
        (64, 64, 8, 32, 1), (32, 64, 8, 32, 1), (64, 32, 8, 32, 1), (32, 32, 8, 32, 1),
        (32, 16, 8, 16, 1), (16, 32, 8, 32, 4), (8, 32, 8, 32, 8), (4, 32, 4, 32, 8),
        (1, 128, 1, 32, 1), (1, 32, 1, 32, 8), (1, 16, 1, 16, 16),
    )  # fmt: skip

    @abstractmethod
    def words(self, words: Words, lanes: Lanes) -> list[str]:
        """Of these neighbours along K."""

    def fetches(self, subtile: Subtile, step: Size) -> dict[str, object]:
        nest, tile, writer, lane = subtile.nest, subtile.tile, subtile.writer, subtile.lane
        a, b = operands(nest, LANES, _weights_in_a_word(nest.b))
        words, each = Words(writer, lane, LANES), 4 // self.itemsize
        # One load takes a step of several rows, so that their addresses are worked out side by side.
        together = min(4, tile.subtile_rows)
        row, vector = sizes.divide(lane, LANES // together)
        k = (step * LANES + vector * together) * each
        rows = [
            along_k(a, subtile.batch, subtile.first_row + first + row, k, together * each)
            for first in range(0, tile.subtile_rows, together)
        ]
        a_words = [word for lanes in rows for word in self.words(words, lanes)]

        terms, number = DEPTH * each, f"step * {LANES // DEPTH} + part"
        parts = sizes.ceil_div(nest.k.count, terms)
        with writer.scope(conditional=True) as per_part:
            k, panels = writer.variable(parts, number) * terms, _panels(subtile)
            columns = [along_k(b, subtile.batch, n * LANES + lane, k, terms) for n in panels]
            words.read_blocks(columns)
            b_words = [word for column in columns for word in self.words(words, column)]
        is_whole = sizes.is_multiple(parts, LANES // DEPTH)
        return {
            "a": a_words, "b": b_words, "per_part": str(per_part), "depth": DEPTH, "together": together,
            "part_exists": "true" if is_whole else f"{number} < {writer.size(parts)}",
            "word": self.word, "multiply_add": self.multiply_add,
        }  # fmt: skip


class Fma(Broadcasts):
    name, itemsize = "sub_group_fma", 4
    word, multiply_add = "float", "fma(x, y, sums[i])"

    def applies(self, nest: GemmNest, target: Target) -> bool:
        return arithmetic_type(nest.total.dtype) == FLOAT32

    def words(self, words: Words, lanes: Lanes) -> list[str]:
        return words.floats(lanes)


class Dp4a(Broadcasts):
    name, itemsize, operand_type, speed = "sub_group_dp4a", 1, "int8", 4
    int8_operands = MIXED
    word, multiply_add = "uint", "dot_acc_sat_4x8packed_us_int(x, y, sums[i])"

    def applies(self, nest: GemmNest, target: Target) -> bool:
        return has_words_of_bytes(nest)

    def words(self, words: Words, lanes: Lanes) -> list[str]:
        return components(words.bytes(lanes), len(lanes) // 4)


FMA, DP4A = Fma(), Dp4a()


def _panels(subtile: Subtile) -> list[Size]:
    """The numbers of the sub-group's. Past the edge, the last one repeats."""
    first, last = subtile.first_column // LANES, (subtile.nest.columns.count - 1) // LANES
    return [sizes.minimum(first + n, last) for n in range(subtile.tile.subtile_columns // LANES)]


def _weights_in_a_word(b: Scalar) -> int:
    return max([1, *(4 // load.buffer.dtype.itemsize for load in find(Load, b))])
