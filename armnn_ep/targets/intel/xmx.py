"""GEMM on Arc's matrix engines, by cl_intel_subgroup_matrix_multiply_accumulate.

The instruction is given B first, and so makes the transposed product. A work-item then has whole
rows of A, whose addresses and padding it works out by itself, and vectors of sums along a row.
"""

from abc import abstractmethod

from armnn_ep.ir import scalars, sizes
from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.ir.scalars import FLOAT32, Load
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.gemm.operands.half import fits_half
from armnn_ep.kernels.gemm.operands.operand import operands
from armnn_ep.kernels.half_range import stored_half
from armnn_ep.kernels.long_sums import RUN
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.writing.lanes import Lanes
from armnn_ep.targets.intel import costs
from armnn_ep.targets.intel.fragments import Words, along_k, has_words_of_bytes
from armnn_ep.targets.intel.sub_groups import SubGroupFamily, Subtile

LANES = 8  # Also the rows and columns of an instruction's result, and the words along its K.


class Xmx(SubGroupFamily):
    template, subtile_items, width = "targets/intel/xmx", LANES, LANES
    instruction: str
    vector: str  # the type of a row of A
    # Twice the registers for half the threads, asked for as in Mesa's src/intel/vulkan/grl.
    threads, attributes = 4 * costs.EUS, ('annotate("num-thread-per-eu 4")',)
    shapes = (
        (128, 64, 32, 32, 1), (64, 64, 32, 32, 1), (128, 32, 32, 32, 1), (64, 64, 16, 32, 1),
        (64, 32, 16, 32, 1), (64, 16, 16, 16, 1), (32, 32, 32, 32, 4), (16, 32, 16, 32, 8),
        (8, 32, 8, 32, 8), (8, 16, 8, 16, 16),
    )  # fmt: skip

    @abstractmethod
    def words(self, words: Words, lanes: Lanes, role: str) -> str:
        """Of these neighbours along K."""

    def fetches(self, subtile: Subtile, step: Size) -> dict[str, object]:
        nest, tile, writer, lane = subtile.nest, subtile.tile, subtile.writer, subtile.lane
        a, b = operands(nest, LANES, self.step)
        words, each, k = Words(writer, lane, LANES), 4 // self.itemsize, step * self.step

        def row(number: Size) -> str:
            vector = self.words(words, along_k(a, subtile.batch, number, k, self.step), "a")
            return writer.declare(f"const {self.vector}", f"as_{self.vector}({vector})")

        def panel(number: Size) -> str:
            first = sizes.minimum(number, (nest.columns.count - 1) // LANES) * LANES
            columns = [
                along_k(b, subtile.batch, first + n, k + lane * each, each) for n in range(LANES)
            ]
            words.read_blocks(columns)
            parts = (self.words(words, column, "b") for column in columns)
            return writer.declare("const uint8", f"(uint8)({', '.join(parts)})")

        rows, panels = range(0, tile.subtile_rows, LANES), range(tile.subtile_columns // LANES)
        return {
            "a": [row(subtile.first_row + first + lane) for first in rows],
            "b": [panel(subtile.first_column // LANES + n) for n in panels],
            "instruction": self.instruction,
        }


class Float16(Xmx):
    name, itemsize, operand_type, speed = "xmx_f16", 2, "float16", 16
    instruction, vector = "intel_sub_group_f16_f16_matrix_mad_k16", "int8"
    run = 8 * RUN  # Its error stays below the rounding of one float16.

    def applies(self, nest: GemmNest, target: Target) -> bool:
        has_weights = any(load.buffer.weight for load in scalars.find(Load, nest.b))
        if has_weights and stored_half(nest.b) is None:
            return False  # Dequantising them would take the time, and the registers.
        are_halves = all(fits_half(side, target.settings) for side in (nest.a, nest.b))
        is_float = scalars.arithmetic_type(nest.total.dtype) == FLOAT32
        return is_float and are_halves and sizes.hint(nest.k.count) >= self.step

    def words(self, words: Words, lanes: Lanes, role: str) -> str:
        return words.halves(lanes, role)


class Int8(Xmx):
    name, itemsize, operand_type, speed = "xmx_i8", 1, "int8", 32
    instruction, vector = "intel_sub_group_i8_u8_matrix_mad_k32", "uint8"

    def applies(self, nest: GemmNest, target: Target) -> bool:
        return has_words_of_bytes(nest, target)

    def words(self, words: Words, lanes: Lanes, role: str) -> str:
        return words.bytes(lanes)


FLOAT16, INT8 = Float16(), Int8()
