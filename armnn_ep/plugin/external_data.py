"""Files beside a model, where ONNX Runtime does not read them for us."""

from pathlib import Path

import numpy as np

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import Array


def locate(model: Path, location: str) -> Path:
    """A model may name only files in its folder, or in the folder of the file that it links to."""
    if "\0" in location:
        raise ArmNNError(f"the model names a file that cannot exist: {location!r}")
    file = (model.parent / location).resolve()
    if not any(map(file.is_relative_to, (model.parent.resolve(), model.resolve().parent))):
        raise ArmNNError(f"the model names a file outside its folder: {location!r}")
    if not file.is_file():
        raise ArmNNError(f"the model's side file {model.parent / location} is missing")
    return file


def mapped(file: Path, offset: int, size: int) -> Array:
    """Maps a part of the file as an array of bytes."""
    if not 0 <= offset <= offset + size <= file.stat().st_size:
        raise ArmNNError(f"{file} is too short for the weights that the model expects in it")
    return (
        np.memmap(file, np.uint8, "r", offset, size).view(np.ndarray)
        if size
        else np.zeros(0, np.uint8)
    )


def is_ort_format(start: bytes) -> bool:
    """Given a model's first eight bytes or more. That FlatBuffer holds its weights itself."""
    return start[4:8] == b"ORTM"
