"""All that the generators know about kinds of hardware."""

from dataclasses import dataclass, replace

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.settings import Settings


@dataclass(frozen=True)
class Target:
    settings: Settings
    vector: int  # elements that one work-item handles at once
    group: int  # work-items in a group, a power of two
    local_tiles: bool  # whether matmuls stage tiles in local memory
    blocks: tuple[
        tuple[int, int, int], ...
    ]  # otherwise: rows, vectors and vector width, best first

    @property
    def device(self) -> DeviceInfo:
        return self.settings.device

    @property
    def serial(self) -> bool:
        """A CPU runs a group as a loop, so it gets groups of one that each do more."""
        return self.group == 1

    @property
    def busy_items(self) -> int:
        """How many work-items it takes to keep a GPU busy."""
        return self.device.compute_units * 512

    @property
    def tensor_cores(self) -> bool:
        return self.local_tiles and self.device.tensor_cores and self.group >= 128

    def without_local_memory(self, size: int) -> "Target":
        device = replace(self.device, local_memory=self.device.local_memory - size)
        return replace(self, settings=replace(self.settings, device=device))


# Accumulators fill the register file: 24 of AVX-512's 32, 12 of AVX2's 16, 24 of NEON's 32.
_CPU_BLOCKS = {
    16: ((6, 4, 16), (12, 2, 16), (8, 3, 16), (6, 2, 16)),
    8: ((6, 2, 8), (4, 3, 8), (12, 1, 8), (5, 2, 8)),
    4: ((6, 4, 4), (8, 2, 4), (6, 2, 4), (4, 4, 4)),
}
_GPU_BLOCKS = ((4, 2, 4), (4, 1, 4), (2, 2, 4), (8, 1, 4), (2, 4, 4), (1, 2, 4), (4, 4, 4))


def target_for(settings: Settings) -> Target:
    device = settings.device
    if device.kind == "cpu":
        return Target(settings, 16, 1, False, _CPU_BLOCKS.get(device.vector_width, _CPU_BLOCKS[4]))
    # Where local memory is ordinary memory, as on Mali, tiles and barriers only cost.
    tiled = (
        device.dedicated_local_memory
        and device.max_work_group >= 64
        and device.local_memory >= 32768
    )
    limit = 1 << (device.max_work_group.bit_length() - 1)
    return Target(settings, 4, min(256 if tiled else 64, limit), tiled, _GPU_BLOCKS)
