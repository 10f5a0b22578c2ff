"""An OpenCL execution provider for ONNX Runtime."""

from armnn_ep.capability.backend import backend_capabilities
from armnn_ep.engine.fallback.routing import run_counts
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.plugin.preference import follow_environment, prefer
from armnn_ep.plugin.registration import get_ep_name, get_ep_names, get_library_path, register
from armnn_ep.runtime.memory.allocator import memory_usage
from armnn_ep.runtime.memory.sources import register_allocator
from armnn_ep.runtime.workers.jobs import wait_for_builds
from armnn_ep.tools import tensors
from armnn_ep.tools.capabilities import devices, get_capabilities
from armnn_ep.tools.check.checking import check

__all__ = [
    "ArmNNError",
    "backend_capabilities",
    "check",
    "devices",
    "get_capabilities",
    "get_ep_name",
    "get_ep_names",
    "get_library_path",
    "memory_usage",
    "prefer",
    "register",
    "register_allocator",
    "run_counts",
    "tensors",
    "wait_for_builds",
]

follow_environment()
