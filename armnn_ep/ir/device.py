"""What the compiler knows about a device."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class DeviceInfo:
    index: int
    name: str
    kind: Literal["gpu", "accelerator", "cpu"]
    vendor: str
    vendor_id: int
    platform: str
    driver: str
    compute_units: int
    max_work_group: int
    local_memory: int  # bytes
    dedicated_local_memory: bool
    global_memory: int  # bytes
    max_buffer: int  # bytes
    max_argument_bytes: int
    vector_width: int  # floats
    unified_memory: bool
    float64: bool
    exact_division: bool
    extensions: tuple[str, ...]
    problem: str | None = None  # why the device cannot be used

    @property
    def identity(self) -> tuple[str, ...]:
        """What a binary is built for."""
        return self.name, self.vendor, self.platform, self.driver
