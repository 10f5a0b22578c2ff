"""Vector tiles that read their weights through an image.

On many GPUs an image passes through the texture cache, which a buffer does not. ggml's kernels for
phones read their weights in the same way.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Buffer, GemmNest
from armnn_ep.ir.plans.plan import TEXEL_BYTES
from armnn_ep.ir.scalars import Load, find
from armnn_ep.kernels.gemm.arithmetic import WIDTH, Arithmetic
from armnn_ep.kernels.gemm.operands.cursors import Cursor
from armnn_ep.kernels.gemm.vector_tiles import Tiles, VectorTiles
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.writing import syntax
from armnn_ep.kernels.writing.writer import Writer


class ImageTiles(VectorTiles):
    stem = "image_tiles"

    def __init__(self, arithmetic: Arithmetic, tiles: Tiles, max_texels: int) -> None:
        super().__init__(arithmetic, tiles)
        self.is_optional, self._max_texels = True, max_texels

    def applies(self, nest: GemmNest, target: Target) -> bool:
        if not super().applies(nest, target):
            return False
        loads, width = find(Load, nest.b), len(next(self.arithmetic.order_of_b(WIDTH, 2 * WIDTH)))
        return len(loads) == 1 and self._is_image(loads[0].buffer, width)

    def _is_image(self, buffer: Buffer, width: int) -> bool:
        """Whether it is a weight that can be read as one, a vector to a texel."""
        fits = width * buffer.dtype.itemsize == TEXEL_BYTES
        return bool(buffer.weight) and fits and 0 < _texels(buffer) <= self._max_texels

    def vectors_of_b(self, writer: Writer, cursor: Cursor, width: int) -> Iterator[str] | None:
        buffer = cursor.buffer
        if not (buffer.weight and self._is_image(buffer, width) and cursor.is_aligned(width)):
            return None
        image = Buffer(buffer.dtype, buffer.count, replace(buffer.weight, texels=_texels(buffer)))
        name, stride = writer.signature.name(image), writer.size(cursor.stride // width)
        texel = writer.declare("int", f"{writer.size(cursor.start // width)} - {stride}", "texel")
        vector = f"{syntax.stored_type(buffer.dtype)}{width}"
        return itertools.repeat(f"as_{vector}(read_imageui({name}, {texel} += {stride}))")


def _texels(buffer: Buffer) -> int:
    return sizes.hint(buffer.bytes) // TEXEL_BYTES
