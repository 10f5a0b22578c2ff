"""Opens a model from a path, bytes or a message, and says in one line what is wrong if that fails."""

import contextlib
import io
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import onnxruntime

from armnn_ep.engine.options import Options
from armnn_ep.engine.partition import Partition
from armnn_ep.ir.errors import ArmNNError, InvalidInput, last_cause
from armnn_ep.plugin import external_data
from armnn_ep.plugin.compiled_models import contexts
from armnn_ep.plugin.cpu.partition_sessions import WITHOUT_DEVICE
from armnn_ep.plugin.cpu.spare_session import PlainSession
from armnn_ep.plugin.observer import Observer, observer
from armnn_ep.plugin.provider import EP_NAME
from armnn_ep.plugin.registration import register
from armnn_ep.runtime.devices import select_device

CPU = "CPUExecutionProvider"
_RECORDED = {"session.record_ep_graph_assignment_info": "1"}
# Threads that spin after a run would take cores from whatever is timed next.
_NO_SPINNING = {"session.force_spinning_stop": "1"}


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


Model: TypeAlias = str | os.PathLike[str] | bytes | ModelProto
ProviderOptions: TypeAlias = Mapping[str, object] | None


@dataclass
class Observed:
    session: Any
    provider: Observer


class Feeds(dict[str, Any]):
    def __init__(self, arrays: Mapping[str, Any], advice: str) -> None:
        """The advice follows the error, if the model cannot run on them."""
        super().__init__(arrays)
        self.advice = advice


def spelled(options: ProviderOptions) -> dict[str, str]:
    return {key: str(value) for key, value in (options or {}).items()}


def open_observed(
    model: Model,
    options: ProviderOptions = None,
    config: Mapping[str, str] | None = None,
    seen: Observer | None = None,
    optimise: bool = True,
) -> Observed:
    """A session on this provider, with the CPU provider behind it. It measures the device's ideal Plans."""
    given = {"rebuilds": "wait", "use_cpu": "never"} | spelled(options)
    select_device(Options.parse(given).device)
    register()
    seen = seen or Observer()
    token = observer.set(seen)
    try:
        entries = {**_RECORDED, **(config or {})}
        return Observed(_open(model, [(EP_NAME, given)], entries, optimise), seen)
    except InvalidInput:
        if isinstance(seen.error, ArmNNError | KeyboardInterrupt):
            raise seen.error from None
        raise
    finally:
        observer.reset(token)


def open_on(model: Model, provider: str) -> Any:
    return _open(model, [provider], _RECORDED | _NO_SPINNING)


def open_on_cpu(model: Model) -> Any:
    try:
        return _open(model, [CPU], _NO_SPINNING)
    except InvalidInput as error:
        if not contexts.is_missed_in(error):
            raise
    register()
    return _open(model, [EP_NAME], _NO_SPINNING | {WITHOUT_DEVICE: "1"})


@contextlib.contextmanager
def as_onnx_file(model: Model) -> Iterator[Path]:
    """A path to the model as an ONNX file: its own, or else that of a temporary copy."""
    source = _source(model)
    with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
        is_ort_format = external_data.is_ort_format(file.read(8))
    if isinstance(source, str) and not is_ort_format:
        yield Path(source)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        if isinstance(source, bytes) and not is_ort_format:
            path.write_bytes(source)
        else:
            formats = {"session.load_model_format": "ORT", "session.save_model_format": "ONNX"}
            _open(source, [CPU], formats, optimise=False, save_to=path)
            _name_graphs(path)
        yield path


def _name_graphs(path: Path) -> None:
    """Names each graph, since ONNX requires that and the .ort format keeps no such names."""
    from armnn_ep.plugin.compiled_models import plain_copy  # here, since onnx is slow to import

    model = plain_copy.without_weights(path)
    for number, graph in enumerate((model.graph, *plain_copy.bodies(model.graph.node))):
        graph.name = f"graph{number}"
    path.write_bytes(model.SerializeToString())


def run(session: Any, feeds: Mapping[str, Any]) -> list[Any]:
    quiet = onnxruntime.RunOptions()
    quiet.log_severity_level = 4
    advice = feeds.advice if isinstance(feeds, Feeds) else ""
    with _as_invalid_input("the model cannot run on these inputs", advice):
        return list(session.run(None, dict(feeds), quiet))


def _open(
    model: Model,
    providers: list[Any],
    config: Mapping[str, str],
    optimise: bool = True,
    save_to: Path | None = None,
) -> Any:
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(save_to or "")
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # Errors are raised, and need not be logged as well.
    for key, value in config.items():
        options.add_session_config_entry(key, value)
    source = _source(model)
    with _as_invalid_input("cannot load the model"):
        return PlainSession(source, options, providers=providers, enable_fallback=0)


def _source(model: Model) -> str | bytes:
    if isinstance(model, bytes):
        return model
    if not isinstance(model, str | os.PathLike):
        return model.SerializeToString()
    try:
        with Path(model).open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise InvalidInput(f"cannot read {model}: {error.strerror}") from None
    if start.startswith(b"version https://git-lfs"):
        raise InvalidInput(
            f"{model} is a Git LFS pointer, not the model; fetch that with `git lfs pull`"
        )
    if not start:
        raise InvalidInput(f"{model} is empty")
    return os.fspath(model)


@contextlib.contextmanager
def _as_invalid_input(doing: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except ArmNNError:
        raise
    except Exception as error:  # ONNX Runtime's exceptions share no base class.
        cause = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", last_cause(error))
        if "rotobuf parsing failed" in cause:
            cause = "it is not an ONNX model, or its download was cut short"
        if advice:
            cause = f"{cause.rstrip('.')}. {advice}"
        raise InvalidInput(f"{doing}: {cause}") from error


def required_partitions(observed: Observed) -> list[Partition]:
    """The session's partitions. It raises if no node is claimed."""
    if not observed.provider.partitions:
        raise InvalidInput("no node runs on OpenCL; `armnn-ep inspect` says why")
    return observed.provider.partitions
