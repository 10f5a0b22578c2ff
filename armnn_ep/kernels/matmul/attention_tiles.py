"""Picks attention's tile: one that wastes little on padding, yet fills the device."""

import math
from typing import NamedTuple

from armnn_ep.kernels.targets import Target

TENSOR_CORE_KEYS = 32  # More take so many registers that fewer groups run at once.


class Heads(NamedTuple):
    batch: int  # heads of all sequences
    queries: int
    keys: int
    depth: int  # of a query
    width: int  # of a value


class Tile(NamedTuple):
    """Of `down` by `across` work-items."""

    down: int
    unit_rows: int
    unit_keys: int
    across: int = 8

    @property
    def rows(self) -> int:
        return self.down * self.unit_rows

    @property
    def keys(self) -> int:
        return self.across * self.unit_keys

    @property
    def items(self) -> int:
        return self.down * self.across

    def local_bytes(self, heads: Heads) -> int:
        keys = max(self.keys * (heads.depth + 4), self.rows * (self.keys + 4))
        return 4 * (self.rows * (heads.depth + 4 + self.across) + keys + self.keys * heads.width)


def tensor_core_tile(heads: Heads, target: Target) -> tuple[int, int]:
    """Its queries, which grow by 16, and how many tiles of keys local memory holds beside them."""
    # In chunks of 16 bytes. Each line has one of padding.
    room, query = target.device.local_memory // 16, heads.depth // 8 + 1
    stage = TENSOR_CORE_KEYS * (query + heads.width // 8 + 1)
    is_busy = heads.batch * heads.queries >= 64 * target.device.compute_units
    most = min(128, target.group // 2, (room - 2 * stage) // query) if is_busy else 32
    rows = min(range(32, most + 1, 16), key=lambda size: -(-heads.queries // size) * (size + 16))
    return rows, min(3, (room - rows * query) // stage)


def float_tile(heads: Heads, target: Target) -> Tile | None:
    down = min(target.group, 128) // 8
    tiles = [Tile(down, rows, keys) for rows in (1, 2, 3, 4, 5) for keys in (4, 5, 6, 8)]
    if target.group >= 256:  # With few queries, more work-items to each shorten the wait.
        tiles += [Tile(down, 1, keys, across=16) for keys in (4, 5)]
    fitting = [
        tile for tile in tiles if down and tile.local_bytes(heads) <= target.device.local_memory
    ]
    return min(fitting, key=lambda tile: _cycles(tile, heads, target), default=None)


def _cycles(tile: Tile, heads: Heads, target: Target) -> float:
    """Of one compute unit. A read of local memory counts as four multiplications."""
    m, n, vectors = tile.unit_rows, tile.unit_keys, math.ceil(heads.width / (4 * tile.across))
    scores = heads.depth * (m * n + m + n) + 20 * m * (n + 1)
    sums = tile.keys * (4 * m * vectors + m + 4 * vectors)
    fetches = tile.keys * (heads.depth + heads.width) * 4 / tile.items
    each = math.ceil(heads.keys / tile.keys) * (scores + sums + fetches + 200)
    groups = heads.batch * math.ceil(heads.queries / tile.rows)
    # Four warps run at once, and a few times as many are needed to hide their waits.
    warps = math.ceil(groups / target.device.compute_units) * tile.items / 32
    crowding = 1 + tile.local_bytes(heads) / 100_000
    return each * math.hypot(crowding * warps / 4, 4)
