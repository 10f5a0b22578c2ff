"""Stages halves or bytes in local memory, with neighbours along K packed together."""

from collections.abc import Mapping
from dataclasses import replace

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Domain, GemmNest
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.ir.scalars import FLOAT16, Branch, Load
from armnn_ep.kernels.gemm.instructions import Instruction
from armnn_ep.kernels.gemm.operands.half import floats_to_round
from armnn_ep.kernels.gemm.operands.int8 import byte_of
from armnn_ep.kernels.gemm.operands.raw_copies import (
    CHUNK,
    NARROWEST,
    bits_type,
    copy_width,
    is_padding,
    is_raw,
    packed_bytes,
)
from armnn_ep.kernels.gemm.operands.staging import Copy, Staging
from armnn_ep.kernels.writing import syntax
from armnn_ep.kernels.writing.lanes import Lanes, children


class PackedStaging(Staging):
    def __init__(
        self, nest: GemmNest, schedule: Schedule, split: Domain, instruction: Instruction
    ) -> None:
        self.dtype = dtype = instruction.operands[1]
        self.flips_a = False
        if dtype != FLOAT16 and (a := byte_of(nest.a)) and (b := byte_of(nest.b)):
            # A's top bits are flipped a word at a time, padding too. So B must be zero past K's end.
            self.flips_a = a.is_flipped
            nest = replace(nest, a=a.value, b=nest.b if b.is_flipped else b.value)
        self.width = copy_width(nest, dtype)
        super().__init__(nest, schedule, split, k_vector=self.width)
        self.writer.signature.include(*instruction.preludes)

    def packed_transfers(
        self, together: int, start: Mapping[str, int], pitch: Mapping[str, int]
    ) -> dict[str, str]:
        """A line of the template's `filling` has `together` terms of each row or column.

        Each side's start and pitch are in chunks.
        """
        writer, itemsize = self.writer, self.dtype.itemsize

        def deposit(copy: Copy) -> None:
            name, count = copy.side.name, len(copy.lanes)
            each = min(together, count) if copy.side.along_k else 1
            piece = bits_type(each * itemsize)
            bits = copy.bits or self._packed(copy.lanes, name)
            bits += " ^ 0x80808080u" * (name == "a" and self.flips_a)
            whole = writer.declare(f"const {bits_type(count * itemsize)}", bits)
            pieces = f"as_{piece}{count // each}({whole})" if each < count else whole
            for n in range(count // each):
                if copy.side.along_k:
                    k, across = copy.k + n * each, copy.across
                else:
                    k, across = copy.k, copy.across * count + n
                line, term = sizes.divide(k, together)
                chunks = start[name] + line * pitch[name]
                place = chunks * (CHUNK // itemsize) + across * together + term
                value = syntax.lane(pieces, n, count // each)
                writer.line(f"((local {piece} *)filling)[{writer.size(place // each)}] = {value};")

        return self.transfers(
            self.width, run=4, deposit=deposit, fetch_bits=self._fetch_bits, width_across=NARROWEST
        )

    def _packed(self, lanes: Lanes, role: str) -> str:
        if self.dtype == FLOAT16:
            return f"half_bits{len(lanes)}({self.writer.value(floats_to_round(lanes, role))})"
        return packed_bytes(self.writer, lanes)

    def _fetch_bits(self, copy: Copy) -> str:
        """Unpacking would make a work-item wait for its load, and take more registers."""
        if not is_raw(copy.lanes, self.dtype):
            return ""
        writer, name = self.writer, self.writer.fresh("bits")
        writer.line(f"{bits_type(len(copy.lanes) * self.dtype.itemsize)} {name};")
        with writer.block(f"if (step < {self.last_step})"):
            writer.line(f"{name} = {self._raw(copy.lanes, copy.side.name)};")
        return name

    def _raw(self, lanes: Lanes, role: str) -> str:
        writer, first = self.writer, lanes[0]
        words = bits_type(len(lanes) * self.dtype.itemsize)
        if is_padding(lanes):
            return f"({words})0" if first.literal == 0 else self._packed(lanes, role)
        if isinstance(first, Load):
            address = f"{writer.signature.name(first.buffer)} + {writer.size(first.offset)}"
            return f"*(global const {words} *)({address})"
        sides = " : ".join(self._raw(side, role) for side in children(lanes))
        return f"({writer.size(first.condition)} ? {sides})" if isinstance(first, Branch) else sides
