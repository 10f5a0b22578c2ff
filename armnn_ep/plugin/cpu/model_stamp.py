"""Tells whether opening a model again would give the same one as at first."""

import os
import time
from pathlib import Path
from typing import Any

from armnn_ep.plugin.external_data import is_ort_format
from armnn_ep.runtime import host


class Stamp:
    def __init__(self, model: Any) -> None:
        """Just before it is first opened, from a path or from bytes."""
        self.model = Path(model).absolute() if isinstance(model, str | os.PathLike) else model
        self._time, self._identity = time.time_ns(), self._identify()

    def holds(self) -> bool:
        if not isinstance(self.model, Path):
            return True
        try:
            return self._identify() == self._identity and all(
                max(map(host.changed_at, (file.stat(), file.lstat()))) <= self._time
                for file in _weight_files(self.model)
            )
        except OSError:
            return False

    def _identify(self) -> tuple[int, ...] | None:
        if not isinstance(self.model, Path) or not self.model.exists():
            return None
        status = self.model.stat()
        return status.st_dev, status.st_ino, status.st_size, host.changed_at(status)


def _weight_files(model: Path) -> set[Path]:
    from armnn_ep.plugin.compiled_models import plain_copy  # here, since onnx is slow to import

    with model.open("rb") as file:
        if is_ort_format(file.read(8)):
            return set()
    tensors = plain_copy.tensors(plain_copy.without_weights(model))
    places = (entry for tensor in tensors for entry in tensor.external_data)
    return {model.parent / entry.value for entry in places if entry.key == "location"}
