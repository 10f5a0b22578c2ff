"""Imports armnn_ep right after onnxruntime, which makes ARMNN_EP_PREFER act on any program.

Python runs this as it starts, so it is a module by itself: a process that never uses onnxruntime
must not pay for importing it.
"""

import atexit
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _AfterOnnxRuntime:
    _is_searching = False

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name != "onnxruntime" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_both(module: ModuleType) -> None:
                execute(module)
                _import_provider()

            spec.loader.exec_module = execute_both
        return spec  # type: ignore[no-any-return]


def _import_provider() -> None:
    try:
        importlib.import_module("armnn_ep")
    except ImportError as error:  # `armnn-ep run` may have started another environment's Python.
        print(f"armnn_ep: {sys.executable} keeps its own providers: {error}", file=sys.stderr)


def _say_if_unused(marker: str, process: int) -> None:
    if os.getpid() == process:  # A forked child runs this too.
        try:
            os.unlink(marker)
        except FileNotFoundError:
            print("armnn_ep: no session of this program used the provider.", file=sys.stderr)


sys.meta_path.insert(0, _AfterOnnxRuntime())
# Under `armnn-ep run`, the outermost Python speaks for those below it.
if (_marker := os.getenv("ARMNN_EP_USED")) and os.getenv("ARMNN_EP_WATCHED") != _marker:
    os.environ["ARMNN_EP_WATCHED"] = _marker
    atexit.register(_say_if_unused, _marker, os.getpid())
