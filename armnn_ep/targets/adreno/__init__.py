"""Qualcomm's Adreno, under its own driver or Mesa's Rusticl. None has run it."""

from dataclasses import dataclass

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.targets.generic import Generic

QUALCOMM = 0x5143  # the number that Mesa gives


@dataclass(frozen=True)
class Adreno(Generic):
    name = "adreno"

    @classmethod
    def recognises(cls, device: DeviceInfo) -> bool:
        return device.kind == "gpu" and (device.vendor_id == QUALCOMM or "Adreno" in device.name)


TARGET = Adreno
