"""GEMM of unsigned by signed bytes on tensor cores, in the pipeline of `mma.py`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from armnn_ep.ir.graphs.nests import Domain, GemmNest
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.ir.scalars import Branch, Load
from armnn_ep.kernels.gemm.instructions import MIXED
from armnn_ep.kernels.gemm.operands.int8 import byte_of, has_bytes
from armnn_ep.kernels.gemm.operands.raw_copies import (
    CHUNK,
    bits_type,
    copy_width,
    is_padding,
    is_raw,
    packed_bytes,
)
from armnn_ep.kernels.gemm.operands.staging import Copy, Staging
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.writing.lanes import Lanes, children
from armnn_ep.targets.nvidia.mma import FLOAT16_MMA, Mma


class Int8Mma(Mma):
    def __init__(self) -> None:
        self.name, self.operand_type, self.staged = "mma_i8", "int8", np.dtype("int8")
        self.int8_operands = MIXED
        # Those of halves. But a result is requantised, and an H100 ran a detector fastest with this factor.
        halves = FLOAT16_MMA.rates
        self.rates = halves._replace(result_latency=4 * halves.result_latency)

    def applies(self, nest: GemmNest, target: Target) -> bool:
        return has_bytes(nest, self.int8_operands)

    def _step_bytes(self, tile: Schedule) -> int:
        return (tile.rows + tile.columns) * (tile.k + 16)

    def _staging(self, nest: GemmNest, schedule: Schedule, split: Domain) -> Staging:
        """`ldmatrix` cannot transpose bytes. Past K's end, the side that is not flipped is zero."""
        a, b = byte_of(nest.a), byte_of(nest.b)
        assert a and b
        as_read = replace(nest, a=a.value, b=nest.b if a.is_flipped and b.is_flipped else b.value)
        staging = Staging(as_read, schedule, split, copy_width(nest, self.staged))
        staging.sides = [side._replace(along_k=True) for side in staging.sides]
        return staging

    def _transfers(self, staging: Staging, place: Callable[[Copy], str]) -> dict[str, str]:
        """Along K, where a copy may be part of a chunk, and padding may be a zero point."""
        writer, byte = staging.writer, self.staged
        width = copy_width(staging.nest, byte)

        def write(to: str, lanes: Lanes) -> None:
            first = lanes[0]
            if is_padding(lanes) or not is_raw(lanes, byte):
                writer.line(f"*(local {bits_type(width)} *)({to}) = {packed_bytes(writer, lanes)};")
            elif isinstance(first, Load):
                source = f"{writer.signature.name(first.buffer)} + {writer.size(first.offset)}"
                writer.line(f"COPY_BYTES({to}, {source}, {width});")
            else:
                assert isinstance(first, Branch)
                then, otherwise = (partial(write, to, side) for side in children(lanes))
                writer.either(writer.size(first.condition), then, otherwise)

        def deposit(copy: Copy) -> None:
            write(
                f"(local char *)(filling + {place(copy)}) + {writer.size(copy.k % CHUNK)}",
                copy.lanes,
            )

        return staging.transfers(width, 8, deposit, is_direct=lambda copy: is_raw(copy.lanes, byte))

    def _flips(self, nest: GemmNest) -> str:
        sides = {"a": byte_of(nest.a), "b": byte_of(nest.b)}
        return next((name for name, byte in sides.items() if byte and byte.is_flipped), "")


INT8_MMA = Int8Mma()
