"""The Python side of `shim.h`."""

import atexit
import ctypes
import logging
import traceback
from collections.abc import Callable
from typing import Any

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.plugin.api import ORT_FAIL, get, ort, read_pairs
from armnn_ep.plugin.provider import Provider
from armnn_ep.runtime.devices import NO_DEVICE, working_devices
from armnn_ep.runtime.native import ffi, library
from armnn_ep.version import VERSION

OPTION_PREFIX = "ep.armnnexecutionprovider."

_objects: dict[Any, Any] = {}  # providers and partitions, by the address of their C side
_callbacks: list[Any] = []


def _failure(_type: Any, error: BaseException, _traceback: Any) -> Any:
    message = (
        str(error) if isinstance(error, ArmNNError) else "".join(traceback.format_exception(error))
    )
    return ort.CreateStatus(
        ORT_FAIL, ffi.new("char[]", f"armnn_ep: {message}".encode(errors="backslashreplace"))
    )


def _hook(function: Callable[..., None]) -> None:
    """An exception must become a status: cffi alone would return NULL, which means success."""
    kind = ffi.typeof(getattr(library.shim_hooks, function.__name__))

    def call(*arguments: Any) -> Any:
        function(*arguments)
        return None if kind.result.kind == "void" else ffi.NULL

    _callbacks.append(ffi.callback(kind, call, onerror=_failure))
    setattr(library.shim_hooks, function.__name__, _callbacks[-1])


@_hook
def supported_devices(factory: Any, ep_devices: Any, capacity: int, count: Any) -> None:
    devices = [device.info for device in working_devices()[:capacity]]
    if not devices:
        logging.getLogger("armnn_ep").warning("armnn_ep: %s.", NO_DEVICE)
    for position, device in enumerate(devices):
        metadata = ffi.gc(get(ort.CreateKeyValuePairs), ort.ReleaseKeyValuePairs)
        for key, value in {
            "index": str(device.index),
            "name": device.name,
            "driver": device.driver,
        }.items():
            ort.AddKeyValuePair(metadata, key.encode(), value.encode())
        # Our own hardware device, since ONNX Runtime may not have found this one.
        kind = ("cpu", "gpu", "accelerator").index(device.kind)
        hardware = get(
            ort.CreateHardwareDevice,
            kind,
            device.vendor_id,
            device.index,
            device.vendor.encode(),
            metadata,
        )
        ep_devices[position] = get(ort.CreateEpDevice, factory, hardware, metadata, ffi.NULL)
    count[0] = len(devices)


@_hook
def create_provider(provider: Any, metadata: Any, device_count: int, session_options: Any) -> None:
    entries = read_pairs(
        ffi.gc(get(ort.GetSessionOptionsConfigEntries, session_options), ort.ReleaseKeyValuePairs)
    )
    options = {
        key.removeprefix(OPTION_PREFIX): value
        for key, value in entries.items()
        if key.startswith(OPTION_PREFIX)
    }
    offered = min(int(read_pairs(metadata[i])["index"]) for i in range(device_count))
    _objects[provider] = Provider(options, offered)


@_hook
def get_capability(provider: Any, graph: Any, support: Any) -> None:
    _objects[provider].get_capability(graph, support)


@_hook
def compile(provider: Any, graphs: Any, fused_nodes: Any, count: int, compute_infos: Any) -> None:
    partitions = [_objects[provider].compile(graphs[i], fused_nodes[i]) for i in range(count)]
    for i, partition in enumerate(partitions):
        compute_infos[i] = library.shim_new_compute_info(len(partition.graph.inputs))
        _objects[compute_infos[i]] = partition


@_hook
def prepare(compute_info: Any, lane: Any, inputs: Any) -> None:
    partition = _objects[compute_info]
    lane[0] = lane[0] or partition.new_lane()
    partition.prepare(lane[0], inputs)


@_hook
def release(pointer: Any) -> None:
    _objects.pop(pointer, None)


@atexit.register
def _outlive_the_interpreter() -> None:
    """A daemon thread may still be in a run, so nothing that C points to may be freed."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((_objects, _callbacks, ffi, library)))


def connect() -> None:
    library.shim_hooks.version = VERSION.encode()
    is_running = ctypes.cast(ctypes.pythonapi.Py_IsInitialized, ctypes.c_void_p).value
    library.shim_hooks.python_is_running = ffi.cast("int (*)(void)", is_running)
