"""All that the generators know about kinds of hardware."""

from dataclasses import dataclass

from armnn_ep.ir.device import DeviceInfo


@dataclass(frozen=True)
class Target:
    device: DeviceInfo
    vector: int  # elements that one work-item handles at once
    group: int  # work-items in a group, a power of two
    local_tiles: bool  # whether matmuls stage tiles in local memory
    block: tuple[int, int, int]  # without tiles: rows, vectors and vector width of a register block

    @property
    def serial(self) -> bool:
        """A CPU runs a group as a loop, so it gets groups of one that each do more."""
        return self.group == 1


def target_for(device: DeviceInfo) -> Target:
    if device.kind == "cpu":
        # Accumulators fill the register file: 24 of AVX-512's 32, 12 of AVX2's 16, 12 with NEON.
        block = {16: (6, 4, 16), 8: (6, 2, 8)}.get(device.vector_width, (6, 2, 4))
        return Target(device, vector=16, group=1, local_tiles=False, block=block)
    # Where local memory is ordinary memory, as on Mali, tiles and barriers only cost.
    tiled = device.dedicated_local_memory and device.max_work_group >= 64
    limit = 1 << (device.max_work_group.bit_length() - 1)
    group = min(256 if tiled else 64, limit)
    return Target(device, vector=4, group=group, local_tiles=tiled, block=(4, 2, 4))
