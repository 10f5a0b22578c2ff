"""Register tiles of bytes on x86's VNNI, which adds four products into each lane at once."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.ir.scalars import Load, Scalar
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.kernels.gemm.instructions import MIXED
from armnn_ep.kernels.gemm.operands.cursors import cursor_for
from armnn_ep.kernels.gemm.operands.int8 import Byte, byte_of, has_bytes
from armnn_ep.kernels.gemm.operands.operand import Operand, operands
from armnn_ep.kernels.gemm.operands.raw_copies import packed_bytes
from armnn_ep.kernels.gemm.register_tiles import RegisterTiles
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.writing.lanes import alike
from armnn_ep.kernels.writing.writer import Writer

_FLAGS = {16: "avx512_vnni", 8: "avx_vnni"}  # as Linux names them, by the lanes of a vector


@cache
def host_has_vnni(lanes: int) -> bool:
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        return _FLAGS.get(lanes) in next((x for x in lines if x.startswith("flags")), "").split()
    return False


@dataclass(frozen=True)
class Int8Tiles(RegisterTiles):
    name, operand_type, terms = "register_tiles_i8", "int8", 4
    int8_operands, is_optional = MIXED, True

    def applies(self, nest: GemmNest, target: Target) -> bool:
        if not (has_bytes(nest, MIXED) and sizes.is_multiple(nest.k.extents[-1], self.terms)):
            return False
        _, b = self.operands(nest, self.tiles[0][2])
        start = b.k.at(0)
        word = [b.at(0, n // self.terms, (*start[:-1], n % self.terms)) for n in range(16)]
        return b.padded and isinstance(word[0], Load) and alike(tuple(word))

    def operands(self, nest: GemmNest, panel: int) -> tuple[Operand, Operand]:
        a, b = _bytes(nest)
        return operands(replace(nest, a=a.value, b=b.value), panel, self.terms)

    def row_of_a(self, writer: Writer, terms: Sequence[Scalar], step: Size, steps: Size) -> str:
        if not isinstance(steps, int) or not (cursor := cursor_for([tuple(terms)], step)):
            return ""
        pointer = cursor.declare(writer, steps * self.terms)
        return f"as_uint(vload4(0, {pointer} + step * {writer.size(cursor.stride)}))"

    def terms_of_a(self, writer: Writer, terms: Sequence[Scalar]) -> str:
        return packed_bytes(writer, tuple(terms))

    def vector_of_b(
        self, writer: Writer, b: Operand, at: tuple[Size, Size, Index], width: int
    ) -> str:
        first = b.vector(*at, width)[0]
        assert isinstance(first, Load)
        address = f"{writer.signature.name(first.buffer)} + {writer.size(first.offset)}"
        writer.signature.include("targets/cpu/vnni")
        return writer.declare(f"const uint{width}", f"*(global const uint{width} *)({address})")

    def multiply_add(self, nest: GemmNest, total: str, a: str, b: str, width: int) -> str:
        flips = [" ^ 0x80808080u" * side.is_flipped for side in _bytes(nest)]
        return f"VNNI{width}({total}, (uint{width})({a}){flips[0]}, {b}{flips[1]});"


def _bytes(nest: GemmNest) -> list[Byte]:
    return list(filter(None, map(byte_of, (nest.a, nest.b))))
