"""Attention for few queries, as in Flash-Decoding (Dao et al., 2023).

Each work-group takes one tile of the keys, and a second kernel merges the tiles' softmaxes. Query
heads that share a key head count as its rows, so that it is read once.
"""

import math
from dataclasses import replace

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import AttentionNest, Buffer, Domain
from armnn_ep.ir.rewriting import Substitution
from armnn_ep.ir.scalars import FLOAT32
from armnn_ep.kernels.attention.family import FEW_QUERIES, AttentionFamily, Heads
from armnn_ep.kernels.attention.scaffold import IS_VOID, Scaffold
from armnn_ep.kernels.gemm.epilogue import write_epilogue
from armnn_ep.kernels.gemm.matrix_vector import even_tile, most_rows
from armnn_ep.kernels.half_range import stored_half
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.reductions.reduction import power_of_two
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.templates import render
from armnn_ep.kernels.writing.writer import Writer

KEYS, FEW_KEYS = 64, 16  # in a tile
MAX_HEADS = 64  # that nearly any model gives one key head
MAX_ITEMS, MAX_SHARES = 128, 16
EARLY_FLOATS = 64  # of keys and values, that a work-item fetches before it needs them


class FlashDecoding(AttentionFamily):
    name = "flash_decoding"

    def applies(self, heads: Heads, target: Target) -> bool:
        return heads.queries < FEW_QUERIES or (heads.only_keys_grow and heads.queries <= MAX_HEADS)

    def emit(self, nest: AttentionNest, target: Target) -> list[Kernel]:
        nest = _with_shared_heads(nest)
        parts = (nest.batch + nest.rows).count * sizes.ceil_div(nest.k.count, _tile(nest))
        sums, softmaxes = Buffer(FLOAT32, parts * nest.columns.count), Buffer(FLOAT32, parts * 2)
        return [
            _partial_softmaxes(nest, sums, softmaxes, target),
            _merge(nest, sums, softmaxes, target),
        ]


def _with_shared_heads(nest: AttentionNest) -> AttentionNest:
    """Moves to the rows those neighbours in the batch whose keys and values are the same."""
    if not nest.batch or not isinstance(heads := nest.batch.extents[-1], int):
        return nest
    for group in (n for n in range(heads, 1, -1) if heads % n == 0):
        shape = heads // group, group
        shared, member = sizes.loops(shape)
        split = Substitution(nest.batch.loops[-1:], [shared * group + member])
        if sizes.loops_in(member) & (split(nest.key).loops | split(nest.b).loops):
            continue
        return replace(
            nest,
            batch=nest.batch[:-1] + Domain.of([shared], shape[:1]),
            rows=nest.rows + Domain.of([member], shape[1:]),
            store=nest.store.at(nest.batch.loops[-1:], (shared * group + member,)),
            a=split(nest.a), b=split(nest.b), total=split(nest.total),
            query=split(nest.query), key=split(nest.key), dot=split(nest.dot),
        )  # fmt: skip
    return nest


def _tile(nest: AttentionNest) -> int:
    heads = Heads.of(nest)
    return KEYS if heads.only_keys_grow or heads.keys > FEW_KEYS else FEW_KEYS


def _partial_softmaxes(
    nest: AttentionNest, sums: Buffer, softmaxes: Buffer, target: Target
) -> Kernel:
    heads, tile = Heads.of(nest), _tile(nest)
    rows = even_tile(max(heads.queries, 1), most_rows(target))
    items = min(target.group_size, MAX_ITEMS)
    # Eight halves make a load of 16 bytes, if the registers can take that many sums.
    keys, values = (4 if stored_half(side) is None else 8 for side in (nest.key, nest.b))
    key_width = math.gcd(heads.head_size, max(target.vector, keys))
    value_width = math.gcd(
        heads.value_size, max(target.vector, values * (2 * rows <= most_rows(target)))
    )
    splits = sizes.opaque(sizes.ceil_div(nest.k.count, _tile(nest)))
    scaffold = Scaffold(nest, rows, splits)
    writer = scaffold.writer
    first_part = (scaffold.batch * nest.rows.count + scaffold.first_row) * splits + scaffold.split
    return scaffold.kernel(
        FlashDecoding.name, "kernels/attention/flash_decoding", items,
        fetch=scaffold.fetch_floats(key_width, value_width), rows=rows, tile=tile,
        key_width=key_width, value_width=value_width, score_width=target.vector,
        lanes=math.gcd(max(items // tile, 1), heads.head_size // key_width),
        shares=min(power_of_two(items * value_width // heads.value_size), MAX_SHARES),
        unrolled=8 if target.has_registers_to_spare else 2,
        spare=EARLY_FLOATS * target.has_registers_to_spare,
        first=writer.size(scaffold.split * tile), queries=writer.size(nest.rows.count),
        first_part=writer.size(first_part), splits=writer.size(splits),
        part_sums=writer.signature.name(sums, writes=True),
        softmaxes=writer.signature.name(softmaxes, writes=True),
    )  # fmt: skip


def _merge(nest: AttentionNest, sums: Buffer, softmaxes: Buffer, target: Target) -> Kernel:
    writer, value_size = Writer(), sizes.hint(nest.columns.count)
    width, groups = math.gcd(value_size, target.vector), (nest.batch + nest.rows).count
    shares = min(power_of_two(target.group_size * width // value_size), MAX_SHARES)
    items = min(target.group_size, power_of_two(2 * shares * value_size // width - 1))
    batch, row = sizes.unflatten(
        writer.variable(groups, "group_id"), (nest.batch.count, nest.rows.count)
    )
    body = render(
        "kernels/attention/merge", items=items, shares=shares, width=width, value_size=value_size,
        splits=writer.size(sizes.ceil_div(nest.k.count, _tile(nest))), row=writer.size(row),
        part_sums=writer.signature.name(sums), softmaxes=writer.signature.name(softmaxes),
        epilogue=write_epilogue(writer, nest, batch, width), is_void=IS_VOID[nest.mode],
        setup=str(writer.top), reserve=writer.signature.reserve,
    )  # fmt: skip
    kernel = writer.signature.finish("merge_softmaxes", body, groups, items)
    return replace(kernel, ends_split_k=True)
