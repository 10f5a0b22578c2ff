"""Matmul and convolution in tiles of local memory, for desktop GPUs."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import Replacement, arithmetic_type, choose, fold
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels import elements, syntax
from armnn_ep.kernels.contraction import Operand, operands, write_epilogue
from armnn_ep.kernels.jobs import Buffer, Contraction, Kernel, Space, Store, Sweep, load
from armnn_ep.kernels.signature import render
from armnn_ep.kernels.targets import Target
from armnn_ep.kernels.tile_choice import Tile, choose_tile
from armnn_ep.kernels.writer import Writer

PANEL = 32


class _Piece(NamedTuple):
    """Four elements that a work-item copies into a tile at each step. Places are C expressions."""

    side: str
    along_depth: bool
    depth: str
    across: str
    exists: str


def generate(job: Contraction, target: Target) -> list[Kernel]:
    tile, slices = choose_tile(job, target)
    if slices == 1:
        return [_multiply(job, tile, Space())]

    # Too few tiles to fill the device: sum slices of the depth apart, then add them up.
    parts = Space.of([sizes.loop(slices)], [slices])
    result = job.batch + job.rows + job.columns
    partial = Buffer(arithmetic_type(job.total.dtype), slices * result.count)
    store = Store(partial, (parts + result).flat, job.total)
    total = fold("add", [slices], lambda part: load(partial, part[0] * result.count + result.flat))
    value = Replacement({job.total: total.cast(job.total.dtype)})(job.store.value)
    finish = elements.generate(
        Sweep(result, Space(), dataclasses.replace(job.store, value=value)), target
    )
    return [
        _multiply(dataclasses.replace(job, store=store), tile, parts),
        dataclasses.replace(finish, ends_split_sum=True),
    ]


def _multiply(job: Contraction, tile: Tile, parts: Space) -> Kernel:
    left, right = operands(job, PANEL)
    down = sizes.sealed(sizes.ceil_div(job.rows.count, tile.rows))
    across = sizes.sealed(sizes.ceil_div(job.columns.count, tile.columns))
    grid = (parts.count, job.batch.count, down, across)
    steps = sizes.sealed(sizes.ceil_div(job.depth.count, tile.depth))
    steps_each = sizes.ceil_div(steps, parts.count)

    writer = Writer()
    item = writer.variable(tile.items, "get_local_id(0)")
    part, batch, y, x = sizes.unflatten(
        writer.variable(sizes.product(grid), "get_group_id(0)"), grid
    )
    if parts:
        writer.bind(parts.loops[0], writer.size(part))
    pieces: list[_Piece] = []
    with writer.scope(conditional=True) as fetch:
        first = writer.bind(sizes.loop(steps), "step") * tile.depth
        for side, operand, extent, number in (
            ("left", left, tile.rows, y),
            ("right", right, tile.columns, x),
        ):
            for piece, value in _fetch(
                writer, side, operand, tile, extent, item, batch, number * extent, first
            ):
                writer.line(f"piece{len(pieces)} = {value};")
                pieces.append(piece)
    values = {
        "first_step": writer.size(part * steps_each),
        "last_step": writer.size(sizes.minimum(part * steps_each + steps_each, steps)),
        "first_row": writer.size(y * tile.rows),
        "first_column": writer.size(x * tile.columns),
        "epilogue": write_epilogue(writer, job, batch, 4),
    }
    body = render(
        "tiles", **values, tile=tile, pieces=pieces, fetch=str(fetch), setup=str(writer.top),
        scalar=syntax.type_name(job.total.dtype), vector=syntax.type_name(job.total.dtype, 4),
    )  # fmt: skip
    return writer.signature.finish("tiles", body, sizes.product(grid), tile.items)


def _fetch(
    writer: Writer, side: str, operand: Operand, tile: Tile, extent: int,
    item: Size, batch: Size, origin: Size, first: Size,
) -> Iterator[tuple[_Piece, str]]:  # fmt: skip
    """Neighbouring work-items read neighbouring memory, whichever way the operand lies."""
    along_depth = not operand.runs_along(operand.across)
    count, depth = extent * tile.depth // 4, operand.depth
    for start in range(0, count, tile.items):
        number = item + start
        if along_depth:
            across, k = number // (tile.depth // 4), number % (tile.depth // 4) * 4
            steps = [first + k + lane for lane in range(4)]
            lanes = tuple(operand.clamped(batch, origin + across, depth.at(step)) for step in steps)
        else:
            k, across = number // (extent // 4), number % (extent // 4)
            steps = [first + k] * 4
            lanes = operand.vector(batch, origin // 4 + across, depth.at(first + k), 4)
        exists = number < count
        pairs = zip(steps, lanes, strict=True)
        value = writer.value(
            tuple(choose(exists * (step < depth.count), lane, 0) for step, lane in pairs)
        )
        yield (
            _Piece(side, along_depth, writer.size(k), writer.size(across), writer.size(exists)),
            value,
        )
