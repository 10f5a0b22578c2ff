"""What a GPU and its driver can do beyond OpenCL 1.2."""

import re
from enum import Flag, auto

from armnn_ep.ir.device import DeviceInfo

ROCM = "AMD Accelerated Parallel Processing"  # its platform


class Feature(Flag):
    """In the order in which they are given up if the driver refuses a kernel."""

    NONE = 0
    WMMA12 = auto()
    WMMA = auto()
    DOT2 = auto()
    SDOT4 = auto()
    SUDOT4 = auto()


# By ISA version, from LLVM's "User Guide for AMDGPU Backend".
_WITH_DOTS = (9, 0, 6), (9, 0, 8), (9, 0, 10), (9, 4), (10, 1, 1), (10, 1, 2), (10, 3)
_FEATURES = (
    *((version, Feature.DOT2 | Feature.SDOT4) for version in _WITH_DOTS),
    ((11,), Feature.DOT2 | Feature.SUDOT4 | Feature.WMMA),
    ((12,), Feature.DOT2 | Feature.SUDOT4 | Feature.WMMA12),
)


def isa_version(device: DeviceInfo) -> tuple[int, ...]:
    """Major, minor and step. It is empty unless the driver is ROCm, whose names are like gfx1030."""
    found = re.match(r"gfx(\d+)(\d)([\da-f])\b", device.name) if device.platform == ROCM else None
    return (int(found[1]), int(found[2]), int(found[3], 16)) if found else ()


def features_of(device: DeviceInfo) -> Feature:
    version = isa_version(device)
    known = (features for prefix, features in _FEATURES if version[: len(prefix)] == prefix)
    return next(known, Feature.NONE)
