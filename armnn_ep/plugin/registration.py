"""ONNX Runtime's convention for plugin packages, and the one call that applies it."""

import onnxruntime

from armnn_ep.plugin import hooks
from armnn_ep.plugin.provider import DEVICE_EP_NAME, EP_NAME
from armnn_ep.runtime.devices import list_without_starting, working_devices
from armnn_ep.runtime.native import LIBRARY_PATH
from armnn_ep.runtime.workers.threads import Lock

_lock = Lock()  # ONNX Runtime deadlocks when two threads register at once.


def get_ep_name() -> str:
    return EP_NAME


def get_ep_names() -> list[str]:
    return [EP_NAME]


def get_library_path() -> str:
    """The library to pass to `onnxruntime.register_execution_provider_library`."""
    hooks.connect()
    return str(LIBRARY_PATH)


def register(device_tensors: bool = False) -> None:
    """Makes the provider available to every `InferenceSession`. Safe to call again.

    `device_tensors` adds ArmNNDeviceExecutionProvider, whose inputs and outputs can stay on the device.
    """
    with _lock:
        list_without_starting()
        with_tensors = bool(working_devices()) and device_tensors
        known = {device.ep_name for device in onnxruntime.get_ep_devices()}
        for name in (EP_NAME, DEVICE_EP_NAME)[: 1 + with_tensors]:
            if name not in known:
                onnxruntime.register_execution_provider_library(name, get_library_path())
