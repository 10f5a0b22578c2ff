"""A worker process, and the messages between it and its host.

It runs as a script that imports only the standard library, so that it starts at once.
"""

import _socket  # gevent patches `socket`, but not this
import os
import pickle
import sys
import threading
import time
import types
from typing import Any

SOCKET = 3  # its descriptor in the worker
IDLE_SECONDS = 20  # after which a worker gives its memory back


def send(socket: Any, message: Any) -> None:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    for part in (len(data).to_bytes(8), data):
        socket.sendall(part, _socket.MSG_NOSIGNAL)  # SIGPIPE may be fatal to the host.


def receive(socket: Any) -> Any:
    return pickle.loads(_read(socket, int.from_bytes(_read(socket, 8))))


def _read(socket: Any, size: int) -> bytearray:
    rest = memoryview(data := bytearray(size))
    while rest:
        if not (count := socket.recv_into(rest)):
            raise EOFError
        rest = rest[count:]
    return data


def ask_host(question: Any) -> Any:
    """In a worker: what the `answer` that was given to `pool.call` makes of this."""
    socket = _socket.socket(fileno=os.dup(SOCKET))
    try:
        send(socket, ("question", question))
        return receive(socket)
    finally:
        socket.close()


def _serve(host: int) -> None:
    os.closerange(SOCKET + 1, os.sysconf("SC_OPEN_MAX"))  # A server's sockets, for one.
    os.set_inheritable(SOCKET, False)  # A driver's own child would hide this process's end.
    threading.Thread(target=_end_with, args=[host], daemon=True).start()
    socket = _socket.socket(fileno=SOCKET)
    message: tuple[str, Any] = "ready", None
    while True:
        send(socket, message)
        socket.settimeout(IDLE_SECONDS)
        call = receive(socket)
        socket.settimeout(None)
        try:
            function, arguments = pickle.loads(call)
            message = "result", function(*arguments)
        except Exception as error:
            message = "error", str(error) or type(error).__name__


def _end_with(host: int) -> None:
    while os.getppid() == host:
        time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    _, _, host, *sys.path[:] = sys.argv
    # The package's own `__init__` would import ONNX Runtime, NumPy and pyopencl.
    package = sys.modules["armnn_ep"] = types.ModuleType("armnn_ep")
    package.__path__ = [os.path.normpath(f"{__file__}/../../..")]
    try:
        _serve(int(host))
    finally:
        os._exit(0)  # Freeing a compiler's garbage would take long.
