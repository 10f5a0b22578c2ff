"""Passes the messages of Python's `armnn_ep` logger on to ONNX Runtime's default logger."""

import logging
import os

from armnn_ep.plugin.api import ort
from armnn_ep.runtime.native import library

MAX_SEVERITY = 3  # ONNX Runtime's "error"; its levels are Python's, divided by ten, less one


class _Forwarder(logging.Handler):
    def handle(self, record: logging.LogRecord) -> bool:
        if not library.shim_logger:
            return bool(logging.lastResort and logging.lastResort.handle(record))
        severity = min(max(record.levelno // 10 - 1, 0), MAX_SEVERITY)
        message = self.format(record).encode(errors="backslashreplace")
        place = os.fsencode(record.filename), record.lineno, record.funcName.encode()
        ort.Logger_LogMessage(library.shim_logger, severity, message, *place)
        return True


_forwarder = _Forwarder()


def forward_messages() -> None:
    """Unless the program has given that logger a handler of its own."""
    if not (logger := logging.getLogger("armnn_ep")).handlers:
        logger.addHandler(_forwarder)
