"""Runs a graph on the CPU provider, through the C API of the ONNX Runtime that loaded us."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from armnn_ep.ir.errors import ArmNNError, InvalidInput
from armnn_ep.ir.graph import TYPE_CODES, Array, Graph
from armnn_ep.plugin.api import get, ort
from armnn_ep.plugin.graphs import array_of
from armnn_ep.runtime import host
from armnn_ep.runtime.native import ffi, library
from armnn_ep.runtime.workers.jobs import current_job

# With this entry, a session on this provider uses no device. It takes only compiled partitions.
WITHOUT_DEVICE = "armnn_ep.without_device"
_NO_SPINNING = "session.force_spinning_stop"  # after a run, when other threads need the cores
_FATAL, _WARNING = 4, 2


class CpuProvider:
    def __init__(self, session_options: Any, config: Mapping[str, str]) -> None:
        """The user's options hold the number of threads, which nothing else tells."""
        is_usable = session_options and config.get("ep.context_enable") != "1"
        self._users, self._config = _options(session_options if is_usable else None), config

    def open(self, graph: Graph, is_literal: bool = False) -> "CpuSession":
        # Some options suit only the user's own model, and some fusions break a graph.
        for like, config in () if is_literal else ((self._users, self._config), (None, {})):
            with contextlib.suppress(ArmNNError):
                return CpuSession(graph, _options(like), config)
        ort.SetSessionGraphOptimizationLevel(options := _options(None), 0)
        return CpuSession(graph, options, {})


class CpuSession:
    def __init__(self, graph: Graph, options: Any, config: Mapping[str, str]) -> None:
        from armnn_ep.plugin.cpu.onnx_model import as_onnx  # here, since onnx is slow to import

        model = as_onnx(graph)
        for key in {WITHOUT_DEVICE, _NO_SPINNING} - config.keys():
            ort.AddSessionConfigEntry(options, key.encode(), b"1")
        ort.SetOptimizedModelFilePath(options, host.to_c_path(""))
        ort.DisableProfiling(options)
        ort.SetSessionLogSeverityLevel(options, _FATAL)
        weights = [
            _tensor(v.load(), v.fixed_shape, v.type_name) for v in model.large.values() if v.load
        ]
        if weights:
            ort.AddExternalInitializers(
                options, _strings(model.large), _list(weights), len(weights)
            )
        environment = ffi.gc(get(ort.CreateEnv, _WARNING, b"armnn_ep"), ort.ReleaseEnv)
        session = ffi.new("void **")
        cancel = functools.partial(ort.SessionOptionsSetLoadCancellationFlag, options, True)
        with current_job().interrupted_by(cancel):
            ort.CreateSessionFromArray(environment, model.data, len(model.data), options, session)
            handle = ffi.gc(session[0], functools.partial(_release, os.getpid(), environment))
        names = _strings([*model.inputs, *model.outputs])
        self._owned = handle, names
        self.native = ffi.new(
            "CpuSession *", (handle, names, len(model.inputs), len(model.outputs))
        )

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        native, inputs = self.native, _list([_tensor(array) for array in arrays])
        results = ffi.new("void *[]", native.output_count)
        with _run_options() as options:
            ort.Run(
                native.handle, options, native.names, inputs, native.input_count,
                native.names + native.input_count, native.output_count, results,
            )  # fmt: skip
            values = [ffi.gc(value, ort.ReleaseValue) for value in results]
        return [np.array(array_of(value)) for value in values]

    def timer(self, arrays: Sequence[Array]) -> Callable[[], float]:
        inputs = _list([_tensor(array) for array in arrays])

        def time() -> float:
            with _run_options() as options:
                seconds: float = library.routing_time_cpu(self.native, options, inputs)
            if seconds < 0:
                raise InvalidInput("the CPU provider cannot run these inputs")
            return seconds

        return time


def _release(owner: int, _environment: Any, session: Any) -> None:
    if os.getpid() == owner:  # A forked child would wait for threads that it does not have.
        ort.ReleaseSession(session)


def _options(like: Any) -> Any:
    made = get(ort.CloneSessionOptions, like) if like else get(ort.CreateSessionOptions)
    return ffi.gc(made, ort.ReleaseSessionOptions)


@contextlib.contextmanager
def _run_options() -> Iterator[Any]:
    """Quiet ones, which end the run if its job is cancelled."""
    options = ffi.gc(get(ort.CreateRunOptions), ort.ReleaseRunOptions)
    ort.RunOptionsSetRunLogSeverityLevel(options, _FATAL)
    with current_job().interrupted_by(functools.partial(ort.RunOptionsSetTerminate, options)):
        yield options


def _tensor(array: Array, shape: Sequence[int] | None = None, type_name: str = "") -> Any:
    """An OrtValue in the array's memory. Elements of 4 bits need their own shape and type."""
    array, sizes = np.asarray(array, order="C"), ffi.new("int64_t[]", shape or array.shape)
    memory = ffi.gc(get(ort.CreateCpuMemoryInfo, 0, 0), ort.ReleaseMemoryInfo)
    value = get(
        ort.CreateTensorWithDataAsOrtValue, memory, ffi.cast("void *", array.ctypes.data),
        array.nbytes, sizes, len(sizes), TYPE_CODES[type_name or array.dtype.name],
    )  # fmt: skip
    return ffi.gc(value, lambda each: (ort.ReleaseValue(each), array))


def _list(items: Sequence[Any], kind: str = "void *") -> Any:
    """The result keeps the items alive."""
    owner = ffi.new(f"{kind}[]", items)
    return ffi.gc(ffi.cast(f"{kind}*", owner), lambda _: (owner, items))


def _strings(names: Any) -> Any:
    return _list([ffi.new("char[]", name.encode()) for name in names], "char *")
