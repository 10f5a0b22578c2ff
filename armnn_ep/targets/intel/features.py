"""What a GPU and its driver can do beyond OpenCL 1.2."""

from enum import Flag, auto

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.kernels.target import Query

_MATRICES = "cl_intel_subgroup_matrix_multiply_accumulate"
_SUB_GROUP_SIZES = "0x4108"  # CL_DEVICE_SUB_GROUP_SIZES_INTEL


class Feature(Flag):
    """In the order in which they are given up if the driver refuses a kernel."""

    NONE = 0
    WIDE_XMX = auto()  # of 16 lanes, from Xe2 on
    XMX = auto()
    SIMD8 = auto()
    DP4A = auto()
    SUB_GROUPS = auto()


def features_of(device: DeviceInfo, query: Query) -> Feature:
    extensions = set(device.extensions)
    if not {"cl_khr_fp16", "cl_intel_subgroups", "cl_intel_required_subgroup_size"} <= extensions:
        return Feature.NONE
    found, is_narrow = Feature.SUB_GROUPS, 8 in (query(_SUB_GROUP_SIZES) or ())
    if "cl_khr_integer_dot_product" in extensions:
        found |= Feature.DP4A
    if _MATRICES in extensions:  # It works in the smallest sub-groups.
        found |= Feature.XMX if is_narrow else Feature.WIDE_XMX
    return found | Feature.SIMD8 if is_narrow else found
