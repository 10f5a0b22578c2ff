"""Puts this provider first in the sessions of a program that names other providers."""

import functools
import logging
import os
import shlex
import threading
from collections.abc import Mapping
from typing import Any

from onnxruntime import InferenceSession
from onnxruntime.capi.onnxruntime_inference_collection import check_and_normalize_provider_args

from armnn_ep.engine.options import Options
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.plugin.provider import DEVICE_EP_NAME, EP_NAME
from armnn_ep.plugin.registration import register
from armnn_ep.runtime.devices import select_device

VARIABLE = "ARMNN_EP_PREFER"  # The only state, so that child processes inherit all of it.
_ON, _OFF = ("1", "on", "true"), ("", "0", "off", "false")


class PlainSession(InferenceSession):  # type: ignore[misc]
    """A session that keeps to the providers that it is given, as a reference must."""

    __init__ = InferenceSession.__init__
    run = InferenceSession.run


def prefer(options: Mapping[str, object] | None = None) -> None:
    """Puts the provider first in each later `InferenceSession`, here and in child processes.

    A session that it cannot take works on the providers that it names.
    """
    os.environ[VARIABLE] = as_variable(options or {})
    follow_environment()


def as_variable(options: Mapping[str, object]) -> str:
    spelled = {name: str(value) for name, value in options.items()}
    Options.parse(spelled)
    return shlex.join(f"{name}={value}" for name, value in spelled.items()) or _ON[0]


def follow_environment() -> None:
    if _setting().lower() not in _OFF:
        InferenceSession.__init__, InferenceSession.run = _create, _run


def _setting() -> str:
    return os.getenv(VARIABLE, "").strip()


def _options() -> dict[str, str] | None:
    if (text := _setting()).lower() in _ON + _OFF:
        return {} if text.lower() in _ON else None
    try:
        options = dict(word.split("=", 1) for word in shlex.split(text))
        Options.parse(options)
    except ValueError:
        raise ArmNNError(
            f"{VARIABLE} takes 1, or options such as 'precision=fp16 device=0', not {text!r}"
        ) from None
    except ArmNNError as error:
        raise ArmNNError(f"in {VARIABLE}: {error}") from None
    return options


@functools.wraps(PlainSession.__init__)
def _create(
    session: Any,
    path_or_bytes: Any,
    sess_options: Any = None,
    providers: Any = None,
    provider_options: Any = None,
    **others: Any,
) -> None:
    def create_as_asked(session: Any) -> None:
        PlainSession.__init__(
            session, path_or_bytes, sess_options, providers, provider_options, **others
        )

    if (options := _options()) is None:
        return create_as_asked(session)
    # Nothing counts as unavailable here: ONNX Runtime warns of that when it sees the list.
    names = [each[0] if isinstance(each, tuple) else each for each in providers or ()]
    asked = dict(
        zip(*check_and_normalize_provider_args(providers, provider_options, names), strict=True)
    )
    if DEVICE_EP_NAME in asked:
        return create_as_asked(session)
    try:
        if sess_options and sess_options.optimized_model_filepath:
            raise ArmNNError("it saves its optimised model, which cannot hold compiled nodes")
        if sess_options and sess_options.has_providers() and not asked:
            raise ArmNNError("its SessionOptions choose them")
        options |= asked.pop(EP_NAME, {})
        device = select_device(options.get("device") or os.getenv("ARMNN_EP_DEVICE")).info
        register()
        ours_first = [(EP_NAME, options | {"device": str(device.index)}), *asked.items()]
        # ONNX Runtime's own fallback would go to the CPU provider, past the program's choice.
        without_fallback = others | {"enable_fallback": 0}
        PlainSession.__init__(session, path_or_bytes, sess_options, ours_first, **without_fallback)
    except Exception as error:  # ONNX Runtime's exceptions share no base class.
        create_as_asked(session)  # If the model is at fault, this raises what the program expects.
        return _say_once(f"a session stays on its own providers: {_cause(error)}")
    if int(others.get("enable_fallback", 1)) == 1:
        session.enable_fallback()
    session._armnn_ep_spare = _Spare(create_as_asked)
    advice = " It is no GPU; `armnn-ep doctor` looks for one." * (device.kind == "cpu")
    _say_once(f"sessions run on {device.name!r}.{advice} A model's first run builds its kernels.")


class _Spare:
    """The session that the program asked for. Kernels are built in runs, so those can fail too."""

    def __init__(self, create: Any) -> None:
        self._create, self._lock = create, threading.Lock()
        self._session: Any = None
        self.has_taken_over = False

    def run(self, *arguments: Any) -> Any:
        with self._lock:
            if not self._session:
                self._create(session := PlainSession.__new__(PlainSession))
                self._session = session
        return self._session.run(*arguments)


@functools.wraps(PlainSession.run)
def _run(session: Any, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
    arguments = output_names, input_feed, run_options
    spare: _Spare | None = getattr(session, "_armnn_ep_spare", None)
    if spare and spare.has_taken_over:
        return spare.run(*arguments)
    try:
        return PlainSession.run(session, *arguments)
    except Exception as error:
        if not spare or "armnn_ep: " not in str(error) or (run_options and run_options.terminate):
            raise
        cause = _cause(error)
    outputs = spare.run(*arguments)  # If the inputs are at fault this raises, and nothing changes.
    spare.has_taken_over = True
    _say_once(f"a session goes back to its own providers: {cause}")
    return outputs


def _cause(error: Exception) -> str:
    return " ".join(str(error).split()).rpartition("armnn_ep: ")[2]


@functools.cache
def _say_once(message: str) -> None:
    logging.getLogger("armnn_ep").warning("armnn_ep: %s", message)
