"""A warning means that slower kernels or another process did the work, so results must have none."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

HARMLESS = re.compile("found no OpenCL GPU|building kernels for|sessions run on")


class _Watcher(logging.Handler):
    def __init__(self, is_fatal: bool) -> None:
        super().__init__(logging.WARNING)
        self._is_fatal, self.messages = is_fatal, list[str]()

    def emit(self, record: logging.LogRecord) -> None:
        if not HARMLESS.search(message := record.getMessage()):
            self.messages.append(message)
            if self._is_fatal:  # An exception would end only the provider's own thread.
                print(f"An unexpected warning: {message}", file=sys.stderr, flush=True)
                os._exit(1)


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    logger, watcher = logging.getLogger("armnn_ep"), _Watcher(is_fatal=False)
    logger.addHandler(watcher)
    try:
        yield watcher.messages
    finally:
        logger.removeHandler(watcher)


def exit_on_warnings() -> None:
    logging.getLogger("armnn_ep").addHandler(_Watcher(is_fatal=True))
