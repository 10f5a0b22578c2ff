"""Calls functions in another process, since a driver can crash or hang the one that it is in."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection, Pipe
from typing import Any, Self, TypeVar

from armnn_ep.tools.doctor.privacy import scrubbed

T = TypeVar("T")


class Lost(Exception):
    """A call gave no result. `how` is "error", "crashed" or "hung"."""

    def __init__(self, how: str, detail: str) -> None:
        super().__init__(scrubbed(detail)[:2000])
        self.how = how


class Worker:
    """After a call is lost, the next starts a new process: the driver may be in any state."""

    def __init__(self, environment: Mapping[str, str], timeout: float) -> None:
        self._environment, self._timeout = os.environ | dict(environment), timeout
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        process = self._process or self._start()
        try:
            self._connection.send((function, arguments))
            if not self._connection.poll(self._timeout):
                raise Lost("hung", f"no answer in {self._timeout:g} s")
            result: T
            error, result = self._connection.recv()
            if error:
                raise Lost("error", error)
            return result
        except (EOFError, OSError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(5)
            code = process.returncode or 0
            self._output.seek(0)
            last_words = " ".join(self._output.read().decode(errors="replace").splitlines()[-4:])
            self.close()
            end = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            raise Lost("crashed", f"{end}. {last_words}".strip()) from None
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._process:
            self._process.kill()
            with contextlib.suppress(
                subprocess.TimeoutExpired
            ):  # A kernel driver can hold on to it.
                self._process.wait(5)
            self._connection.close()
            self._output.close()
            self._process = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> "subprocess.Popen[bytes]":
        self._connection, theirs = Pipe()
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        with theirs:
            code = f"from {__name__} import serve; serve({theirs.fileno()}, {os.getpid()})"
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", code], env=self._environment, pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL, stdout=self._output, stderr=self._output,
            )  # fmt: skip
        return self._process


def serve(descriptor: int, parent: int) -> None:
    os.set_inheritable(descriptor, False)  # A driver's own child would hide this process's end.
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    connection = Connection(descriptor)
    while True:
        function, arguments = connection.recv()
        try:
            connection.send((None, function(*arguments)))
        except Exception as error:
            connection.send((str(error) or type(error).__name__, None))


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
