"""Intel's Xe and Arc. None has run it."""

from dataclasses import dataclass

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.targets.generic import Generic

INTEL = 0x8086  # its PCI vendor number


@dataclass(frozen=True)
class Intel(Generic):
    name = "intel"

    @classmethod
    def recognises(cls, device: DeviceInfo) -> bool:
        return device.kind == "gpu" and device.vendor_id == INTEL


TARGET = Intel
