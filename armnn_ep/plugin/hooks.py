"""The Python side of `shim.h`."""

import atexit
import ctypes
import functools
import logging
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from armnn_ep.engine.fallback.cpu_partition import CpuPartition
from armnn_ep.engine.partition import Partition
from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.plugin import device_memory, logger
from armnn_ep.plugin.api import ORT_FAIL, get, ort, read_pairs
from armnn_ep.plugin.graphs import model_path
from armnn_ep.plugin.provider import Provider
from armnn_ep.plugin.usage import WARMING
from armnn_ep.runtime.devices import list_without_starting, why_no_device, working_devices
from armnn_ep.runtime.memory import device_tensors
from armnn_ep.runtime.native import ffi, library
from armnn_ep.runtime.replay.host_tensors import shape_of
from armnn_ep.runtime.workers.jobs import Cancelled, shielded, wait_for_builds
from armnn_ep.runtime.workers.threads import thread_id
from armnn_ep.version import VERSION

_objects: dict[Any, Any] = {}  # providers, partitions and pools, by the address of their C side
_models: dict[Any, str] = {}  # their models' names, likewise
_callbacks: list[Any] = []


def _status(message: str) -> Any:
    text = f"armnn_ep: {message}".encode(errors="backslashreplace")
    return ort.CreateStatus(ORT_FAIL, ffi.new("char[]", text))


def _status_of(function: Callable[..., None], *arguments: Any) -> Any:
    try:
        function(*arguments)
    except (ArmNNError, OSError) as error:
        return _status(str(error))
    except Exception:
        return _status(traceback.format_exc())
    return ffi.NULL


def _interrupted(_type: Any, error: BaseException, _traceback: Any) -> Any:
    """Fails the call, and has the host's exception take the place of ONNX Runtime's own."""

    def raise_it(*_: Any) -> None:
        raise error  # Python then stops tracing.

    if caller := sys._getframe().f_back:  # which called ONNX Runtime
        caller.f_trace = raise_it
        sys.settrace(lambda *_: None)
    return _status(f"interrupted by {error!r}")


def _register(name: str, call: Callable[..., Any]) -> None:
    """cffi would turn an exception into NULL, which means success."""
    kind = ffi.typeof(getattr(library.shim_hooks, name))
    _callbacks.append(ffi.callback(kind, call, onerror=_interrupted))
    setattr(library.shim_hooks, name, _callbacks[-1])


def _hook(function: Callable[..., None]) -> None:
    """Its errors become statuses on another thread. So any exception on this one is the host's."""

    def call(*arguments: Any) -> Any:
        try:
            with logger.about(_models.get(arguments[0], "")):
                return shielded(functools.partial(_status_of, function, *arguments))
        except Cancelled:
            return _status("the process is exiting")

    _register(function.__name__, call)


def _quick_hook(function: Callable[..., None]) -> None:
    """For one that waits for nothing, and is not worth a thread."""

    def call(*arguments: Any) -> Any:
        try:
            function(*arguments)
        except ArmNNError as error:
            return _status(str(error))
        return ffi.NULL

    _register(function.__name__, call)


@_hook
def supported_devices(
    factory: Any, with_tensors: bool, ep_devices: Any, capacity: int, count: Any
) -> None:
    logger.forward_messages()
    list_without_starting()
    devices: list[DeviceInfo | None] = [device.info for device in working_devices()[:capacity]]
    if not devices:
        logging.getLogger("armnn_ep").warning("armnn_ep: %s.", why_no_device())
    if not devices and not with_tensors:  # Only this provider can open a compiled model.
        devices.append(None)
    for position, device in enumerate(devices):
        metadata = ffi.gc(get(ort.CreateKeyValuePairs), ort.ReleaseKeyValuePairs)
        facts = {"name": "no OpenCL device"}
        identity = 0, library.VENDOR_ID, 0, b"armnn_ep"
        if device:
            facts = {"index": str(device.index), "name": device.name, "driver": device.driver}
            kind = ("cpu", "gpu", "accelerator").index(device.kind)
            identity = kind, device.vendor_id, device.index, device.vendor.encode()
        for key, value in facts.items():
            ort.AddKeyValuePair(metadata, key.encode(), value.encode())
        # Our own hardware device, since ONNX Runtime may not have found this one.
        hardware = get(ort.CreateHardwareDevice, *identity, metadata)
        ep_devices[position] = get(ort.CreateEpDevice, factory, hardware, metadata, ffi.NULL)
        if device and with_tensors:
            ort.EpDevice_AddAllocatorInfo(
                ep_devices[position], device_memory.memory_info(device.index)
            )
    count[0] = len(devices)


@_hook
def create_provider(
    provider: Any, with_tensors: bool, metadata: Any, device_count: int, session_options: Any
) -> None:
    config = read_pairs(
        ffi.gc(get(ort.GetSessionOptionsConfigEntries, session_options), ort.ReleaseKeyValuePairs)
    )
    indices = (read_pairs(metadata[i]).get("index") for i in range(device_count))
    offered = min(map(int, filter(None, indices)), default=None)
    _objects[provider] = Provider(config, offered, bool(with_tensors), session_options)


@_hook
def get_capability(provider: Any, graph: Any, support: Any) -> None:
    usage = _objects[provider].usage
    usage.model = _models[provider] = Path(model_path(graph)).name or usage.model
    with logger.about(usage.model):
        _objects[provider].get_capability(graph, support)


@_hook
def compile(
    provider: Any, graphs: Any, fused_nodes: Any, count: int, compute_infos: Any, context_nodes: Any
) -> None:
    compiled = [_objects[provider].compile(graphs[i], fused_nodes[i]) for i in range(count)]
    if _objects[provider].state:
        _objects[provider].warm_up.finish()
    for i, (partition, places, context_node) in enumerate(compiled):
        compute_infos[i] = library.shim_new_compute_info(
            partition.routing.native,
            len(places) - len(partition.graph.outputs),
            places,
            len(places),
        )
        _objects[compute_infos[i]], _models[compute_infos[i]] = partition, _models.get(provider, "")
        if context_node:
            context_nodes[i] = context_node


@_hook
def prepare(compute_info: Any, stream: Any, inputs: Any, size_class: int, route: Any) -> None:
    route[0] = _objects[compute_info].route(stream, inputs, size_class)
    if os.getenv(WARMING):
        wait_for_builds()


@_hook
def after_run(compute_info: Any, stream: Any, binding: Any) -> None:
    _objects[compute_info].after_run(stream, binding)


@_hook
def after_failed_attempt(compute_info: Any, *details: Any) -> None:
    _objects[compute_info].after_failed_attempt(*details)


@_hook
def after_cpu_failure(compute_info: Any, inputs: Any, tries_again: Any) -> None:
    partition = _objects[compute_info]
    shapes = [shape_of(inputs[number]) for number in range(len(partition.graph.inputs))]
    tries_again[0] = partition.cpu.forget_false_shapes(shapes)


@_hook
def after_first_run(provider: Any) -> None:
    _objects[provider].after_first_run()


@_quick_hook
def poll_signals() -> None:
    """Entering Python is enough to run its signal handlers."""


@_hook
def create_allocator(allocator: Any, provider: Any, memory_info: Any) -> None:
    state = _objects[provider].state if provider else None
    _objects[allocator] = (
        state.allocator
        if state
        else device_memory.shared_pool(device_memory.device_of(memory_info))
    )


@_quick_hook
def allocate(allocator: Any, size: int, address: Any) -> None:
    address[0] = device_memory.allocate(_objects[allocator], size)


@_quick_hook
def deallocate(address: int) -> None:
    device_tensors.withdraw(address)


@_quick_hook
def release(pointer: Any) -> None:
    _models.pop(pointer, None)
    if isinstance(released := _objects.pop(pointer, None), Provider):
        released.close()
    elif isinstance(released, Partition):
        released.state.background.close()  # first, since its tasks count on the CPU's session
        if released.tuner:
            released.tuner.stop()
    if isinstance(released, Partition | CpuPartition) and released.cpu:
        released.cpu.rule_out("its session has ended")


@atexit.register
def _outlive_the_interpreter() -> None:
    """A daemon thread may still be in a run, so nothing that C points to may be freed."""
    library.shim_hooks.exiting_thread = thread_id()
    if _objects and threading.active_count() > 1:
        time.sleep(0.05)  # A run that has just ended needs the GIL to get out of ONNX Runtime.
    for provider in [each for each in _objects.values() if isinstance(each, Provider)]:
        provider.close()
    ctypes.pythonapi.Py_IncRef(
        ctypes.py_object((_objects, _callbacks, ffi, library, dict(vars(device_tensors))))
    )


def connect() -> None:
    hooks = library.shim_hooks
    hooks.version = VERSION.encode()
    address = ctypes.cast(ctypes.pythonapi.Py_IsInitialized, ctypes.c_void_p).value
    hooks.python_is_running = ffi.cast("int (*)(void)", address)
