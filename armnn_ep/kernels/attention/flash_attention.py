"""FlashAttention in float32, in tiles of local memory."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

from armnn_ep.ir.graphs.nests import AttentionNest
from armnn_ep.ir.plans.schedule import Problem, Schedule
from armnn_ep.kernels import selection
from armnn_ep.kernels.attention.family import FEW_QUERIES, AttentionFamily, Heads
from armnn_ep.kernels.attention.scaffold import Scaffold
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.long_sums import RUN
from armnn_ep.kernels.target import Target

# Wide heads leave room only for thin tiles, which took 1 to 1.9 times as long on a server GPU as separate GEMMs.
# So they are fused only under a mask, or if their scores would take more than one in this many bytes of memory.
SCORES_SHARE = 128


class Tile(NamedTuple):
    """Of `down` by `across` work-items, each with a thread tile of scores."""

    down: int
    subtile_rows: int
    subtile_keys: int
    across: int = 8

    @property
    def rows(self) -> int:
        return self.down * self.subtile_rows

    @property
    def keys(self) -> int:
        return self.across * self.subtile_keys

    @property
    def items(self) -> int:
        return self.down * self.across

    @property
    def schedule(self) -> Schedule:
        """That of its first product, which gives the scores."""
        subtile = self.subtile_rows, self.subtile_keys
        return Schedule(FlashAttention.name, self.rows, self.keys, 4, *subtile)

    def registers(self, heads: Heads) -> int:
        """Of a work-item: its scores, sums, their totals and its operands, without addresses."""
        m, n = self.subtile_rows, self.subtile_keys
        sums = 4 * math.ceil(heads.value_size / (4 * self.across))
        return m * (n + 2 * sums + 4) + 4 * (m + n)

    def local_bytes(self, heads: Heads) -> int:
        """With wide heads the values take the keys' place, and otherwise the weights do."""
        queries = self.rows * (heads.head_size + 4 + self.across)
        keys, values = self.keys * (heads.head_size + 4), self.keys * heads.value_size
        weights = self.rows * (self.keys + 4)
        rest = max(keys, values) + weights if heads.are_wide else max(keys, weights) + values
        return 4 * (queries + rest)


@dataclass(frozen=True)
class FlashAttention(AttentionFamily):
    name = "flash_attention"

    registers: float = math.inf  # that a work-item may fill; if given, none spills for long sums

    def applies(self, heads: Heads, target: Target) -> bool:
        return heads.queries >= FEW_QUERIES and bool(ranked_tiles(heads, target, self.registers))

    def pays(self, heads: Heads, is_masked: bool, target: Target) -> bool:
        score_bytes = 4 * heads.batch * heads.queries * heads.keys
        room = min(target.device.global_memory // SCORES_SHARE, target.device.max_buffer // 4)
        return not heads.are_wide or is_masked or score_bytes > room

    def emit(self, nest: AttentionNest, target: Target) -> list[Kernel]:
        heads = Heads.of(nest)
        tiles = ranked_tiles(heads, target, self.registers)
        problem = Problem.of(self.name, nest.b.dtype.name, heads[:5], 1)
        chosen = selection.select(problem, lambda: ((t.schedule, t) for t in tiles), target)
        tile = chosen.form
        scaffold = Scaffold(nest, tile.rows, units=target.device.compute_units)
        kernel = scaffold.kernel(
            self.name, "kernels/attention/flash_attention", tile.items,
            fetch=scaffold.fetch_floats(), **scaffold.ending(RUN - RUN % tile.keys), tile=tile,
            are_wide=heads.are_wide, has_room_for_totals=self.registers < math.inf,
        )  # fmt: skip
        return [chosen.marked(kernel)]


def ranked_tiles(heads: Heads, target: Target, registers: float = math.inf) -> list[Tile]:
    """The first wastes little on padding, yet fills the device."""
    down = min(target.group_size, 128) // 8
    tiles = [Tile(down, rows, keys) for rows in (1, 2, 3, 4, 5) for keys in (4, 5, 6, 8)]
    if target.group_size >= 256:  # With few queries, more work-items to each shorten the wait.
        tiles += [Tile(down, 1, keys, across=16) for keys in (4, 5)]
    if heads.are_wide:
        shapes = itertools.product((down // 2, down), (1, 2, 3, 4), (1, 2, 3, 4), (8, 16))
        tiles += [tile for tile in itertools.starmap(Tile, shapes) if tile.down % 2 == 0]
    tiles = [tile for tile in tiles if 0 < tile.items <= target.group_size]
    fitting = [t for t in tiles if t.local_bytes(heads) <= target.local_memory]
    fitting = [tile for tile in fitting if tile.registers(heads) <= registers]
    if heads.are_wide:  # A unit holds few such groups, so only large ones hide their waits.
        most = max((tile.items for tile in fitting), default=0)
        fitting = [tile for tile in fitting if tile.items == most]
    return sorted(fitting, key=lambda tile: _cycles(tile, heads, target))


def _cycles(tile: Tile, heads: Heads, target: Target) -> float:
    """Of one compute unit, from counts of instructions. A local read counts as four, an exp as 20."""
    m, n, unit = tile.subtile_rows, tile.subtile_keys, target.unit
    vectors = math.ceil(heads.value_size / (4 * tile.across))
    scores = heads.head_size * (m * n + m + n) + 20 * m * (n + 1)
    sums = tile.keys * (4 * m * vectors + m + 4 * vectors)
    fetches = tile.keys * (heads.head_size + heads.value_size) * 4 / tile.items
    barriers = 200
    each = math.ceil(heads.keys / tile.keys) * (scores + sums + fetches + barriers)
    groups = heads.batch * math.ceil(heads.queries / tile.rows)
    items = math.ceil(groups / target.device.compute_units) * tile.items
    # Large tiles leave room for fewer groups, and too few work-items cannot hide their waits.
    crowding = 1 + 2.27 * tile.local_bytes(heads) / (unit.local_bytes or target.local_memory)
    return each * math.hypot(crowding * items, unit.busy_items) / unit.multiply_adds
