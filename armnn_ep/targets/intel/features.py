"""What a GPU and its driver can do beyond OpenCL 1.2."""

from enum import Flag, auto

from armnn_ep.ir.device import DeviceInfo


class Feature(Flag):
    """In the order in which they are given up if the driver refuses a kernel."""

    NONE = 0
    XMX = auto()
    DP4A = auto()
    SUB_GROUPS = auto()


_EXTENSIONS = {
    Feature.SUB_GROUPS: {"cl_intel_subgroups", "cl_intel_required_subgroup_size", "cl_khr_fp16"},
    Feature.DP4A: {"cl_khr_integer_dot_product"},
    # The second marks matrix engines of 8 lanes. Those of Xe-HPC and Xe2 have 16, and other operands.
    Feature.XMX: {
        "cl_intel_subgroup_matrix_multiply_accumulate",
        "cl_intel_subgroup_split_matrix_multiply_accumulate",
    },
}


def features_of(device: DeviceInfo) -> Feature:
    found = Feature.NONE
    for feature, extensions in _EXTENSIONS.items():
        if extensions.issubset(device.extensions):
            found |= feature
    return found if Feature.SUB_GROUPS in found else Feature.NONE  # The others build on them.
