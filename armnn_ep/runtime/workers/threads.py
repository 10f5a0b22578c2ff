"""Real threads and locks, even in a program that gevent has patched.

Patched ones switch greenlets when they wait, and inside ONNX Runtime's callbacks that aborts.
"""

import _thread
import sys
import threading
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any


def _unpatched(name: str, module: ModuleType = _thread) -> Any:
    monkey = sys.modules.get("gevent.monkey")
    return monkey.get_original(module.__name__, name) if monkey else getattr(module, name)


Lock: Callable[[], _thread.LockType] = _unpatched("allocate_lock")
RLock: Callable[[], threading.RLock] = _unpatched("RLock")
thread_id: Callable[[], int] = _unpatched("get_ident")
sleep: Callable[[float], None] = _unpatched("sleep", time)


def start_thread(run: Callable[[], object]) -> None:
    if (start := _unpatched("start_new_thread")) is _thread.start_new_thread:
        threading.Thread(target=run, name="armnn_ep", daemon=True).start()
    else:
        start(run, ())
