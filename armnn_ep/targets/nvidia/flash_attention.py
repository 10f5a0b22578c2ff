"""FlashAttention-2 (Dao, 2023) of halves on tensor cores: each warp takes 16 queries."""

from armnn_ep.ir.graphs.nests import AttentionNest
from armnn_ep.ir.plans.speculations import Speculation
from armnn_ep.ir.scalars import FLOAT16
from armnn_ep.kernels.attention.family import FEW_QUERIES, AttentionFamily, Heads
from armnn_ep.kernels.attention.scaffold import Scaffold
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target
from armnn_ep.targets.nvidia import mma
from armnn_ep.targets.nvidia.async_copies import write_copy

KEYS = (64, 32, 16)  # in a tile: the first that fits
SLOTS = 2  # tiles of keys in local memory. A third was no faster.


class FlashAttentionMma(AttentionFamily):
    name, operand_type = "flash_attention_mma", "float16"

    def applies(self, heads: Heads, target: Target) -> bool:
        are_halves = target.settings.half or heads.are_halves
        are_chunks = heads.head_size % 8 == heads.value_size % 8 == 0
        may_round = are_halves and Speculation.HALF_RANGE in target.settings.speculations
        return heads.queries >= FEW_QUERIES and may_round and are_chunks

    def emit(self, nest: AttentionNest, target: Target) -> list[Kernel]:
        heads = Heads.of(nest)
        rows, keys = _tile(heads, target)
        scaffold = Scaffold(nest, rows, units=target.device.compute_units)
        scaffold.writer.signature.include(mma.PRELUDE)
        kernel = scaffold.kernel(
            self.name, "targets/nvidia/flash_attention", 2 * rows,
            fetch={name: _copy(scaffold, name) for name in scaffold.sides},
            **scaffold.ending(mma.HALF_RUN), slots=SLOTS, rows=rows, tile=keys,
            unmasked=scaffold.unmasked(),
        )  # fmt: skip
        return [kernel]


def _copy(scaffold: Scaffold, side: str) -> str:
    """What copies eight features to the template's `target`. Zeros fill a last fragment of 16."""
    with scaffold.writer.scope(conditional=True) as scope:
        exists, lanes = scaffold.features(side, 8, multiple=2)
        write_copy(scaffold.writer, "target", lanes, FLOAT16, side, exists)
    return str(scope)


def _tile(heads: Heads, target: Target) -> tuple[int, int]:
    """Its queries, which grow by 16, and its keys."""
    # In chunks of 16 bytes. Each line has one of padding.
    query, value = (-(-size // 16) * 2 + 1 for size in (heads.head_size, heads.value_size))
    room, line = target.local_memory // 16, query + value
    keys = next(
        n for n in KEYS if n == KEYS[-1] or (SLOTS * n * line <= room and n < 2 * heads.keys)
    )
    most = min(64 if heads.are_wide else 128, target.group_size // 2, (room - keys * line) // query)

    def time(rows: int) -> int:
        """Fetching the keys takes a group as long as 64 more queries would, on an H100."""
        groups = heads.batch * -(-heads.queries // rows)
        return -(-groups // target.device.compute_units) * (rows + 64)

    return min(range(32, most + 1, 16), key=time), keys
