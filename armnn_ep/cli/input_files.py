"""Reads a model's inputs from files. An array that has no name is keyed by its position."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.graph import Array


def read_inputs(arguments: Sequence[str]) -> dict[str | int, Array]:
    feeds: dict[str | int, Array] = {}
    for argument in arguments:
        name, _, rest = ("", "", argument) if Path(argument).exists() else argument.partition("=")
        path = Path(rest or argument)
        found = _read_folder(path) if path.is_dir() else _read_numpy(path, name or len(feeds))
        if repeated := sorted(map(str, found.keys() & feeds.keys())):
            raise InvalidInput(f"the input {repeated[0]!r} is given twice")
        feeds |= found
    return feeds


def _read_numpy(path: Path, key: str | int) -> dict[str | int, Array]:
    try:
        data = np.load(path)
        if isinstance(data, np.ndarray):
            return {key: data}
        with data:  # np.savez names its positional arrays arr_0, arr_1...
            return {
                int(name[4:]) if re.fullmatch(r"arr_\d+", name) else name: data[name]
                for name in data
            }
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InvalidInput(f"{path} is not a whole .npy or .npz file of plain arrays") from None


def _read_folder(folder: Path) -> dict[str | int, Array]:
    import onnx
    from google.protobuf.message import DecodeError

    feeds: dict[str | int, Array] = {}
    for file in folder.iterdir():
        if numbered := re.fullmatch(r"input_(\d+)\.pb", file.name):
            try:
                tensor = onnx.load_tensor(file)
                feeds[tensor.name or int(numbered[1])] = onnx.numpy_helper.to_array(tensor)
            except (DecodeError, TypeError, ValueError):
                raise InvalidInput(f"{file} is not an ONNX tensor") from None
    if not feeds:
        raise InvalidInput(f"{folder} has no input_0.pb; name one test_data_set folder")
    return feeds
