"""FlashAttention-2 (Dao, 2023) of halves on tensor cores: each warp takes 16 queries."""

from armnn_ep.ir.assumptions import Assumption
from armnn_ep.ir.nests import AttentionNest
from armnn_ep.ir.scalars import FLOAT16, choose
from armnn_ep.kernels.attention.scaffold import FEW_QUERIES, Heads, Scaffold
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target
from armnn_ep.targets.nvidia import mma
from armnn_ep.targets.nvidia.async_copies import write_copy

KEYS = 32  # in a tile. More take so many registers that fewer groups run at once.


def flash_attention_mma(nest: AttentionNest, target: Target) -> Kernel | None:
    heads, settings = Heads.of(nest), target.settings
    are_halves = settings.half or nest.b.dtype == FLOAT16
    are_fragments = heads.head_size % 16 == heads.value_size % 16 == 0
    may_round = are_halves and Assumption.HALF_RANGE in settings.assumptions
    if heads.queries < FEW_QUERIES or not (may_round and are_fragments):
        return None
    rows, slots = _tile(heads, target)
    scaffold = Scaffold(nest, rows)
    scaffold.writer.signature.include(mma.PRELUDE)
    return scaffold.kernel(
        "flash_attention_mma", "targets/nvidia/flash_attention", 2 * rows, mma.HALF_RUN,
        fetch={name: _copy(scaffold, name) for name in scaffold.sides},
        slots=slots, rows=rows, tile=KEYS,
    )  # fmt: skip


def _copy(scaffold: Scaffold, side: str) -> str:
    """What copies eight features to the template's `target`."""
    with scaffold.writer.scope(conditional=True) as scope:
        exists, lanes = scaffold.features(side, 8)
        masked = tuple(choose(exists, lane, 0) for lane in lanes)
        write_copy(scaffold.writer, "target", masked, FLOAT16, side)
    return str(scope)


def _tile(heads: Heads, target: Target) -> tuple[int, int]:
    """Its queries, which grow by 16, and how many tiles of keys local memory holds beside them."""
    # In chunks of 16 bytes. Each line has one of padding.
    room, query = target.local_memory // 16, heads.head_size // 8 + 1
    slot_size = KEYS * (query + heads.value_size // 8 + 1)
    is_busy = heads.batch * heads.queries >= 64 * target.device.compute_units
    most = min(128, target.group_size // 2, (room - 2 * slot_size) // query) if is_busy else 32
    rows = min(range(32, most + 1, 16), key=lambda size: -(-heads.queries // size) * (size + 16))
    return rows, min(3, (room - rows * query) // slot_size)
