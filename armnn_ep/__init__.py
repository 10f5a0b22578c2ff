"""An OpenCL execution provider for ONNX Runtime."""

from armnn_ep.plugin.registration import get_ep_name, get_ep_names, get_library_path, register
from armnn_ep.tools.capabilities import devices, get_capabilities
from armnn_ep.tools.checking import check

__all__ = [
    "check",
    "devices",
    "get_capabilities",
    "get_ep_name",
    "get_ep_names",
    "get_library_path",
    "register",
]
