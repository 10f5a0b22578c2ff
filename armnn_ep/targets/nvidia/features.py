"""What a card and its driver can do beyond OpenCL."""

import re
from enum import Flag, auto

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.kernels.target import Query

PLATFORM = "NVIDIA CUDA"


class Feature(Flag):
    """In the order in which they are given up if the driver refuses a kernel."""

    NONE = 0
    TMA = auto()
    WGMMA = auto()
    MEGAKERNELS = auto()
    MMA = auto()


def features_of(device: DeviceInfo, query: Query) -> Feature:
    # PoCL tells the compute capability too, but compiles the kernels itself.
    if device.platform != PLATFORM:
        return Feature.NONE
    capability = tuple(query(f"compute_capability_{part}_nv") or 0 for part in ("major", "minor"))
    found = Feature.MMA | Feature.MEGAKERNELS if capability >= (8, 0) else Feature.NONE
    if capability != (9, 0):
        return found
    # Older drivers lack the instructions that write a tensor map, or take strides in other units.
    release = re.match(r"\d+", device.driver)
    return found | Feature.WGMMA | (Feature.TMA if release and int(release[0]) >= 560 else found)
