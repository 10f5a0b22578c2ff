"""Constants that stay in a model's file until the device needs them."""

import os
import weakref
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import Array
from armnn_ep.runtime import host

CHUNK = 2**22  # bytes


class WeightFile:
    """It is held open, so it may be deleted or replaced meanwhile."""

    def __init__(self, path: Path) -> None:
        self.path, self.descriptor = path, host.open_to_keep(path)
        weakref.finalize(self, os.close, self.descriptor)

    @property
    def version(self) -> tuple[int, int]:
        status = os.fstat(self.descriptor)
        return status.st_size, host.changed_at(status)


class FilePart:
    def __init__(self, file: WeightFile, offset: int, size: int) -> None:
        self.file, self.offset, self.size, self._version = file, offset, size, file.version
        self._checksum = 0
        for chunk in self._chunks():
            self._checksum = zlib.crc32(chunk, self._checksum)

    def read(self) -> Array:
        """Its bytes, as they were at first."""
        data, done = np.empty(self.size, np.uint8), 0
        for chunk in self._chunks():
            data[done : done + len(chunk)] = np.frombuffer(chunk, np.uint8)
            done += len(chunk)
        if self.file.version != self._version and zlib.crc32(data.data) != self._checksum:
            raise ArmNNError(f"{self.file.path} has changed since the session was created")
        return data

    def _chunks(self) -> Iterator[bytes]:
        at, end = self.offset, self.offset + self.size
        while at < end:
            if not (chunk := host.read_at(self.file.descriptor, min(CHUNK, end - at), at)):
                raise ArmNNError(f"{self.file.path} is too short for the model's weights")
            at += len(chunk)
            yield chunk
