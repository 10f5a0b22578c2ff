"""What a GPU and its driver can do beyond OpenCL 1.2."""

import re
from enum import Flag, auto

from armnn_ep.ir.device import DeviceInfo

ROCM = "AMD Accelerated Parallel Processing"  # its platform


class Feature(Flag):
    """In the order in which they are given up if the driver refuses a kernel."""

    NONE = 0
    WMMA = auto()
    DOT2 = auto()
    SDOT4 = auto()
    SUDOT4 = auto()
    KHRONOS_DOT = auto()
    PACKED_FMA = auto()


# By ISA version, from LLVM's "User Guide for AMDGPU Backend". RDNA 4's WMMA has other fragments.
_RDNA = (
    ((10, 3), Feature.DOT2 | Feature.SDOT4),
    ((11,), Feature.DOT2 | Feature.SUDOT4 | Feature.WMMA),
    ((12,), Feature.DOT2 | Feature.SUDOT4),
)


def isa_version(device: DeviceInfo) -> tuple[int, ...]:
    """Major and minor. It is empty unless the driver is ROCm, whose names are like gfx1030."""
    found = re.match(r"gfx(\d+)(\d)[\da-f]\b", device.name) if device.platform == ROCM else None
    return tuple(map(int, found.groups())) if found else ()


def features_of(device: DeviceInfo) -> Feature:
    version = isa_version(device)
    for prefix, features in _RDNA:
        if version[: len(prefix)] == prefix:
            return features
    has_dot = "cl_khr_integer_dot_product" in device.extensions
    has_half = device.platform == "rusticl" and "cl_khr_fp16" in device.extensions
    dot = Feature.KHRONOS_DOT if has_dot else Feature.NONE
    return dot | Feature.PACKED_FMA if has_half else dot
