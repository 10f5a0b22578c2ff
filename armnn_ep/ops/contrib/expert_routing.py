"""Which experts a token goes to, and the tiles in which each expert's tokens are multiplied."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from armnn_ep.ir import sizes
from armnn_ep.ir.guards import specially
from armnn_ep.ir.procedures import Procedure
from armnn_ep.ir.scalars import INT32, Scalar, choose, constant, position, reduce, scalar, where
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Materialised, Tensor
from armnn_ep.ops.building import pointwise
from armnn_ep.ops.math.scans import scanned

TILE_ROWS = 16
SHARED_FROM = 4  # tokens for each expert; with fewer, a tile would be mostly padding


def ranks_of(scores: Tensor) -> Tensor:
    """How many experts come before each. Of equals, the later is first, as on the CPU provider."""
    keys = pointwise(lambda v: where(v.equals(v), v, math.inf), scores)

    def precedes(i: Index, other: Size) -> Scalar:
        theirs = keys[i[0], other]
        return choose(other > i[1], theirs >= keys[i], theirs > keys[i]).cast(INT32)

    return Materialised(
        scores.shape, lambda i: reduce("add", scores.shape[1:], lambda k: precedes(i, k[0]))
    )


def by_choice(ranks: Tensor, count: int, value: Callable[[Size, Size], Scalar]) -> Tensor:
    """`value(token, expert)` for each token's first `count` experts."""

    def term(i: Index, expert: Size) -> Scalar:
        return where(ranks[i[0], expert].equals(i[1]), value(i[0], expert), 0)

    return Materialised(
        (ranks.shape[0], count), lambda i: reduce("add", ranks.shape[1:], lambda k: term(i, k[0]))
    )


@dataclass(frozen=True)
class Tiles:
    """Tokens in tiles of equal height, each of which has one expert."""

    shape: tuple[Size, int]
    expert: Callable[[Size], Size]  # of a tile
    token: Callable[[Size, Size], Size]  # in a row of a tile
    place: Callable[[Size, Size], Index]  # the tile and the row of a token's choice


def tiles_of(ranks: Tensor, count: int) -> Tiles:
    tokens, experts = ranks.shape
    if not specially(tokens * count < SHARED_FROM * experts):
        return _shared_tiles(ranks, count)
    chosen = by_choice(ranks, count, lambda _, expert: scalar(expert, INT32))
    return Tiles(
        (tokens * count, 1),
        lambda tile: position(chosen[sizes.divide(tile, count)], experts),
        lambda tile, _: tile // count,
        lambda token, choice: (token * count + choice, 0),
    )


def _shared_tiles(ranks: Tensor, count: int) -> Tiles:
    """Sorts tokens by expert and pads each to whole tiles (Gale et al., MegaBlocks, 2023)."""
    tokens, experts = ranks.shape
    seen = scanned(pointwise(lambda rank: (rank < count).cast(INT32), ranks), 0, "add")

    def tiles_before(expert: Size) -> Scalar:
        def needed(other: Size) -> Scalar:
            return (seen[tokens - 1, other] + (TILE_ROWS - 1)) / TILE_ROWS

        return reduce("add", [experts], lambda k: choose(k[0] < expert, needed(k[0]), 0))

    starts = Materialised([experts], lambda i: tiles_before(i[0]))
    places = by_choice(ranks, count, lambda t, e: starts[e] * TILE_ROWS + seen[t, e] - 1)
    tiles = (tokens * count + experts * (TILE_ROWS - 1)) // TILE_ROWS
    rows = tiles * TILE_ROWS
    owners = Materialised(
        [tiles], lambda i: reduce("add", [experts], lambda k: (starts[k] <= i[0]).cast(INT32)) - 1
    )
    order = Procedure([rows], INT32)
    order.fill(lambda _: constant(0, INT32))
    order.each(places.shape, lambda i: ([position(places[i], rows)], scalar(i[0], INT32)))
    return Tiles(
        (tiles, TILE_ROWS),
        lambda tile: position(owners[tile], experts),
        lambda tile, row: position(order[tile * TILE_ROWS + row], tokens),
        lambda token, choice: sizes.divide(position(places[token, choice], rows), TILE_ROWS),
    )
