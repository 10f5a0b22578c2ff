"""What a GPU and its driver can do beyond OpenCL 1.2."""

from enum import Flag, auto

from armnn_ep.ir.device import DeviceInfo

_MATRICES = "cl_intel_subgroup_matrix_multiply_accumulate"
_SPLIT_MATRICES = "cl_intel_subgroup_split_matrix_multiply_accumulate"


class Feature(Flag):
    """In the order in which they are given up if the driver refuses a kernel."""

    NONE = 0
    XMX = auto()
    SIMD8 = auto()
    DP4A = auto()
    SUB_GROUPS = auto()
    HALF = auto()


def features_of(device: DeviceInfo) -> Feature:
    extensions = set(device.extensions)
    if "cl_khr_fp16" not in extensions:
        return Feature.NONE
    if not {"cl_intel_subgroups", "cl_intel_required_subgroup_size"} <= extensions:
        return Feature.HALF
    found = Feature.HALF | Feature.SUB_GROUPS
    if "cl_khr_integer_dot_product" in extensions:
        found |= Feature.DP4A
    if _MATRICES not in extensions:
        return found | Feature.SIMD8
    # Only matrix engines of 8 lanes can split. Xe-HPC and Xe2 have 16 or more, and other operands.
    return found | Feature.SIMD8 | Feature.XMX if _SPLIT_MATRICES in extensions else found
