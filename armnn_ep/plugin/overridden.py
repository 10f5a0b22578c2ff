"""Which initializers the user replaced with `SessionOptions.add_initializer`.

Graphs still show the model's own values, and no call lists the replacements. But adding a name
twice is an error, so a copy of the options can be asked about each name.
"""

from collections.abc import Callable
from typing import Any

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.plugin.api import get, ort
from armnn_ep.runtime.native import ffi

_UINT8 = 2


class OverriddenNames:
    def __init__(self, session_options: Any) -> None:
        options = (
            get(ort.CloneSessionOptions, session_options)
            if session_options
            else get(ort.CreateSessionOptions)
        )
        self._options = ffi.gc(options, ort.ReleaseSessionOptions)
        self._byte = ffi.new("uint8_t *")
        memory = ffi.gc(get(ort.CreateCpuMemoryInfo, 0, 0), ort.ReleaseMemoryInfo)
        self._tensor = ffi.gc(
            get(ort.CreateTensorWithDataAsOrtValue, memory, self._byte, 1, ffi.NULL, 0, _UINT8),
            ort.ReleaseValue,
        )
        self._answers: dict[str, bool] = {}  # Asking adds the name, so each is asked only once.

    def __contains__(self, name: object) -> bool:
        name = str(name)
        if name not in self._answers:
            self._answers[name] = self._fails(ort.AddInitializer, name.encode(), self._tensor)
        return self._answers[name]

    def first_in_memory(self, names: set[str]) -> str | None:
        """The first of these names that the options supply, by `add_external_initializers` too.

        Asking adds the names to the copy of the options, so it can be called only once.
        """
        for name in sorted(names):
            string = ffi.new("char[]", name.encode())
            one = ffi.new("char *[]", [string]), ffi.new("void *[]", [self._tensor]), 1
            if name in self or self._fails(ort.AddExternalInitializers, *one):
                return name
        return None

    def _fails(self, add: Callable[..., None], *arguments: Any) -> bool:
        try:
            add(self._options, *arguments)
        except ArmNNError:
            return True
        return False
