"""Passes the messages of Python's `armnn_ep` logger on to ONNX Runtime's, with their model's name."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from armnn_ep.plugin.api import ort
from armnn_ep.runtime import host
from armnn_ep.runtime.native import library

MAX_SEVERITY = 3  # ONNX Runtime's "error"; its levels are Python's, divided by ten, less one


class _Forwarder(logging.Handler):
    def handle(self, record: logging.LogRecord) -> bool:
        if not library.shim_logger:
            return bool(logging.lastResort and logging.lastResort.handle(record))
        severity = min(max(record.levelno // 10 - 1, 0), MAX_SEVERITY)
        message = self.format(record).encode(errors="backslashreplace")
        place = host.to_c_path(record.filename), record.lineno, record.funcName.encode()
        ort.Logger_LogMessage(library.shim_logger, severity, message, *place)
        return True


_forwarder = _Forwarder()
_model: ContextVar[str] = ContextVar("model", default="")


@contextmanager
def about(model: str) -> Iterator[None]:
    """Messages from here, and from the jobs that start here, end with this name."""
    token = _model.set(model)
    try:
        yield
    finally:
        _model.reset(token)


def _name_model(record: logging.LogRecord) -> bool:
    if model := _model.get():
        record.msg, record.args = f"{record.getMessage()} [{model!r}]", ()
    return True


logging.getLogger("armnn_ep").addFilter(_name_model)


def forward_messages() -> None:
    """Unless the program has given that logger a handler of its own."""
    if not (logger := logging.getLogger("armnn_ep")).handlers:
        logger.addHandler(_forwarder)
