"""A worker process. It imports only the standard library, so that it starts at once."""

import os
import pickle
import sys
import threading
import types
from typing import Any

IDLE_SECONDS = 20  # after which a worker gives its memory back

_channels: list[Any] = []  # the one to its host


def ask_host(question: Any) -> Any:
    """In a worker: what the `answer` that was given to `pool.call` makes of this."""
    _channels[0].send(pickle.dumps(("question", question), pickle.HIGHEST_PROTOCOL))
    return pickle.loads(_channels[0].receive())


def serve(parent: int, handle: int) -> None:
    from armnn_ep.runtime import host  # here, since a script must first say where the package is

    def end_with_parent() -> None:
        host.wait_for_end_of(parent)
        os._exit(1)

    _channels.append(channel := host.become_child(handle))
    threading.Thread(target=end_with_parent, daemon=True).start()
    message: tuple[str, Any] = "ready", None
    while True:
        channel.send(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
        call = channel.receive(IDLE_SECONDS)
        try:
            function, arguments = pickle.loads(call)
            message = "result", function(*arguments)
        except Exception as error:
            message = "error", str(error) or type(error).__name__


if __name__ == "__main__":
    _, _, parent, *sys.path[:], handle = sys.argv
    # The package's own `__init__` would import ONNX Runtime, NumPy and pyopencl.
    package = sys.modules["armnn_ep"] = types.ModuleType("armnn_ep")
    package.__path__ = [os.path.normpath(f"{__file__}/../../..")]
    from armnn_ep.runtime.workers import serving  # which is where calls find `ask_host`

    try:
        serving.serve(int(parent), int(handle))
    finally:
        os._exit(0)  # Freeing a compiler's garbage would take long.
