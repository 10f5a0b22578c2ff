"""Arm's Mali, under libmali or Mesa's Rusticl. No Mali has run it."""

from dataclasses import dataclass

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.kernels.target import ComputeUnit
from armnn_ep.targets.generic import Generic

ARM = 0x13B5  # its PCI vendor number


@dataclass(frozen=True)
class Mali(Generic):
    # Its local memory is ordinary memory, whatever the driver says.
    may_use_local_memory: bool = False

    name = "mali"
    # A G610's core: clpeak finds 470 GFLOP/s on four at 1 GHz. It runs 1,024 threads of 64 registers.
    unit = ComputeUnit(lanes=64, busy_items=512, registers=65536, local_bytes=0)

    @classmethod
    def recognises(cls, device: DeviceInfo) -> bool:
        return device.kind == "gpu" and (device.vendor_id == ARM or device.name.startswith("Mali"))


TARGET = Mali
