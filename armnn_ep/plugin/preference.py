"""Puts this provider first in the sessions of a program that names other providers."""

import ctypes
import functools
import logging
import os
import traceback
import weakref
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from onnxruntime import InferenceSession

from armnn_ep.ir.errors import ArmNNError, NoDevice, last_cause
from armnn_ep.plugin import logger, preferred_options, usage
from armnn_ep.plugin.compiled_models import contexts
from armnn_ep.plugin.cpu.model_stamp import Stamp
from armnn_ep.plugin.cpu.spare_session import PlainSession, Spare
from armnn_ep.plugin.provider import DEVICE_EP_NAME, EP_NAME, Provider, preferred
from armnn_ep.plugin.registration import register
from armnn_ep.plugin.usage import Usage
from armnn_ep.runtime import host
from armnn_ep.runtime.devices import is_forked, list_without_starting, select_device
from armnn_ep.runtime.files import default_cache_dir
from armnn_ep.runtime.programs.stores import CacheFolder
from armnn_ep.runtime.workers.jobs import current_job

_sessions: weakref.WeakSet[Any] = weakref.WeakSet()  # that have this provider first


def prefer(options: Mapping[str, object] | None = None) -> None:
    """Puts the provider first in each later `InferenceSession`, here and in child processes.

    A session that it cannot take works on the providers that it names.
    """
    os.environ[preferred_options.VARIABLE] = preferred_options.as_variable(options or {})
    follow_environment()


def follow_environment() -> None:
    if preferred_options.is_set():
        InferenceSession.__init__, InferenceSession.run = _create, _run


def _after_fork() -> None:
    for session in _sessions:
        # Freeing it would wait for ever for its threads, which stayed in the parent.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))
        if is_forked():  # Its runs go to the program's own providers.
            session._providers = [name for name in session._providers if name != EP_NAME]


host.in_forked_child(_after_fork)


@functools.wraps(PlainSession.__init__)
def _create(
    session: Any,
    path_or_bytes: Any,
    sess_options: Any = None,
    providers: Any = None,
    provider_options: Any = None,
    **others: Any,
) -> None:
    def create_as_asked(session: Any, model: Any = path_or_bytes) -> None:
        PlainSession.__init__(session, model, sess_options, providers, provider_options, **others)

    file_name = Path(path_or_bytes).name if isinstance(path_or_bytes, str | os.PathLike) else ""
    if (options := preferred_options.for_model(file_name)) is None:
        return create_as_asked(session)
    asked = _by_name(providers or (), provider_options)
    if asked is None or DEVICE_EP_NAME in asked:
        return create_as_asked(session)
    stamp, providers_made = Stamp(path_or_bytes), list[Provider]()

    def create_with_ours(ours: dict[str, Any]) -> None:
        register()
        # ONNX Runtime's own fallback would go to the CPU provider, past the program's choice.
        without_fallback = others | {"enable_fallback": 0}
        ours_first, token = [(EP_NAME, ours), *asked.items()], preferred.set(providers_made)
        try:
            PlainSession.__init__(
                session, path_or_bytes, sess_options, ours_first, **without_fallback
            )
        finally:
            preferred.reset(token)
        if int(others.get("enable_fallback", 1)) == 1:
            session.enable_fallback()

    try:
        if sess_options and sess_options.optimized_model_filepath:
            raise ArmNNError("it saves its optimised model, which cannot hold compiled nodes")
        if sess_options and sess_options.has_providers() and not asked:
            raise ArmNNError("its SessionOptions choose them")
        options |= asked.pop(EP_NAME, {})
        # A first start waits for the drivers, and then needs onnx, which is slow to import.
        ahead = [lambda: import_module("onnx")] if CacheFolder(default_cache_dir()).is_empty else []
        with current_job().alongside(ahead):
            list_without_starting(in_haste=True)
        device = select_device(options.get("device") or os.getenv("ARMNN_EP_DEVICE")).info
        create_with_ours(options | {"device": str(device.index)})
    except Exception as error:  # ONNX Runtime's exceptions share no base class.
        if _is_the_hosts(error):
            raise
        try:
            create_as_asked(
                session
            )  # If the model is at fault, this raises what the program expects.
        except Exception as failure:
            if not (isinstance(error, NoDevice) and contexts.is_missed_in(failure)):
                raise
            create_with_ours(options)
        usage.report_at_exit(Usage(file_name, causes={last_cause(error)}))
        return _say_once(f"a session stays on its own providers: {last_cause(error)}", file_name)
    _sessions.add(session)
    session._armnn_ep_spare = Spare(create_as_asked, stamp, providers_made[-1])
    advice = " It is no GPU; `armnn-ep doctor` looks for one." if device.kind == "cpu" else ""
    _say_once(f"sessions run on {device.name!r}.{advice}")


def _by_name(providers: Any, provider_options: Any) -> dict[str, dict[str, Any]] | None:
    """Each provider's options. None for a list that ONNX Runtime has its own answer to."""
    if not isinstance(providers, list | tuple):
        return None
    if provider_options:
        is_list = isinstance(provider_options, list | tuple)
        if not is_list or len(provider_options) != len(providers):
            return None
        providers = zip(providers, provider_options, strict=True)
    asked: dict[str, dict[str, Any]] = {}
    for each in providers:
        match each:
            case str():
                asked.setdefault(each, {})
            case tuple((str() as name, dict() as options)):
                asked.setdefault(name, options)
            case _:
                return None
    return asked


@functools.wraps(PlainSession.run)
def _run(session: Any, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
    spare: Spare | None = getattr(session, "_armnn_ep_spare", None)
    run = spare.run if spare else PlainSession.run
    return run(session, output_names, input_feed, run_options)


def _is_the_hosts(error: Exception) -> bool:
    """Whether it comes from the program's own code, as from a signal handler."""
    frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    return frame.f_globals.get("__name__", "").partition(".")[0] not in ("armnn_ep", "onnxruntime")


@functools.cache
def _say_once(message: str, model: str = "") -> None:
    with logger.about(model):
        logging.getLogger("armnn_ep").warning("armnn_ep: %s", message)
