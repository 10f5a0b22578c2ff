"""GEMM on Intel's matrix engines, by cl_intel_subgroup_matrix_multiply_accumulate.

The instruction is given B first, and so makes the transposed product. A work-item then has whole
rows of A, whose addresses and padding it works out by itself, and vectors of sums along a row.
"""

from abc import abstractmethod

from armnn_ep.ir import scalars, sizes
from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.ir.scalars import FLOAT32, Load
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.gemm.instructions import MIXED
from armnn_ep.kernels.gemm.operands.half import fits_half
from armnn_ep.kernels.gemm.operands.operand import operands
from armnn_ep.kernels.half_range import stored_half
from armnn_ep.kernels.long_sums import RUN
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.writing.lanes import Lanes
from armnn_ep.targets.intel import costs
from armnn_ep.targets.intel.fragments import Words, along_k, has_words_of_bytes
from armnn_ep.targets.intel.sub_groups import SubGroupFamily, Subtile

COLUMNS, STEP_BYTES = 8, 32  # of an instruction, whose result has a row for each lane
# For 8 lanes. With 16, there are twice as many rows.
SHAPES = (
    (128, 64, 32, 32, 1), (64, 64, 32, 32, 1), (128, 32, 32, 32, 1), (64, 64, 16, 32, 1),
    (64, 32, 16, 32, 1), (64, 16, 16, 16, 1), (32, 32, 32, 32, 4), (16, 32, 16, 32, 8),
    (8, 32, 8, 32, 8), (8, 16, 8, 16, 16),
)  # fmt: skip


class Xmx(SubGroupFamily):
    template, width = "targets/intel/xmx", COLUMNS
    instruction: str
    vector: str  # the type of a row of A
    # Twice the registers for half the threads, asked for as in Mesa's src/intel/vulkan/grl.
    attributes = ('annotate("num-thread-per-eu 4")',)

    def __init__(self, lanes: int) -> None:
        self.subtile_items, self.threads, scale = lanes, 4 * costs.EUS * 8 // lanes, lanes // 8
        self.shapes = [(scale * rows, n, scale * m, *rest) for rows, n, m, *rest in SHAPES]

    @property
    def step(self) -> int:
        return STEP_BYTES // self.itemsize

    @abstractmethod
    def words(self, words: Words, lanes: Lanes, role: str) -> str:
        """Of these neighbours along K."""

    def fetches(self, subtile: Subtile, step: Size) -> dict[str, object]:
        nest, tile, writer, lane = subtile.nest, subtile.tile, subtile.writer, subtile.lane
        a, b = operands(nest, COLUMNS, self.step)
        lanes, k = self.subtile_items, step * self.step
        words, each = Words(writer, lane, lanes), self.step // lanes
        # A work-item has four bytes of each column of B, or two if there are 16 lanes.
        shares, share = (
            Words(writer, lane, lanes, STEP_BYTES // lanes),
            "int" if lanes == 8 else "short",
        )

        def row(number: Size) -> str:
            vector = self.words(words, along_k(a, subtile.batch, number, k, self.step), "a")
            return writer.declare(f"const {self.vector}", f"as_{self.vector}({vector})")

        def panel(number: Size) -> str:
            first = sizes.minimum(number, (nest.columns.count - 1) // COLUMNS) * COLUMNS
            columns = [
                along_k(b, subtile.batch, first + n, k + lane * each, each) for n in range(COLUMNS)
            ]
            shares.read_blocks(columns)
            parts = (f"({share}){self.words(shares, column, 'b')}" for column in columns)
            return writer.declare(f"const {share}8", f"({share}8)({', '.join(parts)})")

        rows, panels = range(0, tile.subtile_rows, lanes), range(tile.subtile_columns // COLUMNS)
        return {
            "a": [row(subtile.first_row + first + lane) for first in rows],
            "b": [panel(subtile.first_column // COLUMNS + n) for n in panels],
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
    int8_operands = MIXED
    instruction, vector = "intel_sub_group_i8_u8_matrix_mad_k32", "uint8"

    def applies(self, nest: GemmNest, target: Target) -> bool:
        return has_words_of_bytes(nest)

    def words(self, words: Words, lanes: Lanes, role: str) -> str:
        return words.bytes(lanes)


FLOAT16, INT8, WIDE_FLOAT16, WIDE_INT8 = Float16(8), Int8(8), Float16(16), Int8(16)
