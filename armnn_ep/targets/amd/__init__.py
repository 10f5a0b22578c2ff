"""AMD's RDNA, under ROCm or Mesa's Rusticl. None has run it."""

from dataclasses import dataclass

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.targets.generic import Generic

AMD = 0x1002  # its PCI vendor number


@dataclass(frozen=True)
class Amd(Generic):
    name = "amd"

    @classmethod
    def recognises(cls, device: DeviceInfo) -> bool:
        return device.kind == "gpu" and device.vendor_id == AMD


TARGET = Amd
