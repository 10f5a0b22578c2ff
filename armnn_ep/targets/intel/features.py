"""What a GPU and its driver can do beyond OpenCL 1.2."""

from enum import Flag, auto

from armnn_ep.ir.device import DeviceInfo


class Feature(Flag):
    """In the order in which they are given up if the driver refuses a kernel."""

    NONE = 0
    XMX = auto()
    DP4A = auto()
    SUB_GROUPS = auto()
    HALF = auto()


_HALF = {"cl_khr_fp16"}
_SUB_GROUPS = _HALF | {"cl_intel_subgroups", "cl_intel_required_subgroup_size"}
_EXTENSIONS = {
    Feature.HALF: _HALF,
    Feature.SUB_GROUPS: _SUB_GROUPS,
    Feature.DP4A: _SUB_GROUPS | {"cl_khr_integer_dot_product"},
    # The second marks matrix engines of 8 lanes. Those of Xe-HPC and Xe2 have 16, and other operands.
    Feature.XMX: _SUB_GROUPS
    | {
        "cl_intel_subgroup_matrix_multiply_accumulate",
        "cl_intel_subgroup_split_matrix_multiply_accumulate",
    },
}


def features_of(device: DeviceInfo) -> Feature:
    found = Feature.NONE
    for feature, extensions in _EXTENSIONS.items():
        if extensions.issubset(device.extensions):
            found |= feature
    return found
