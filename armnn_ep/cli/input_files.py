"""Reads a model's inputs from files. Without a name, an array is keyed by position and a picture by None."""

import functools
import os
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.graph import Array
from armnn_ep.tools.feeds import GivenFeeds
from armnn_ep.tools.pictures import Pictures, is_picture


def read_inputs(arguments: Sequence[str], tell: Callable[[str], None]) -> GivenFeeds:
    """`tell` hears once of each way in which pictures are fitted."""
    feeds: dict[str | int, Array] = {}
    pictures: dict[str | None, list[Path]] = defaultdict(list)
    for argument in arguments:
        is_named = "=" in argument and not Path(argument).exists()
        name, _, rest = argument.partition("=") if is_named else ("", "", argument)
        path = Path(rest or argument)
        if files := _pictures_at(path):
            pictures[name or None] += files
            continue
        found = _read_folder(path) if path.is_dir() else _read_numpy(path, name or len(feeds))
        if repeated := sorted(map(str, found.keys() & feeds.keys())):
            raise InvalidInput(f"the input {repeated[0]!r} is given twice")
        feeds |= found
    if repeated := sorted(map(str, pictures.keys() & feeds.keys())):
        raise InvalidInput(f"the input {repeated[0]!r} is given twice")
    once = functools.cache(tell)
    return feeds | {name: Pictures(tuple(files), once) for name, files in pictures.items()}


def _pictures_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if is_picture(path) else []
    if (path / "input_0.pb").exists():
        return []
    files, seen = [], {path.resolve()}
    for folder, folders, names in os.walk(path, followlinks=True):
        # Hidden files include the ._photo.jpg that macOS leaves beside each photo.
        files += [Path(folder, name) for name in names if not name.startswith(".")]
        inner = {Path(folder, n).resolve(): n for n in sorted(folders) if not n.startswith(".")}
        folders[:] = [name for place, name in inner.items() if place not in seen]  # Links may loop.
        seen |= inner.keys()
    return sorted(file for file in files if file.is_file() and is_picture(file))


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
        raise InvalidInput(
            f"{path} is neither a picture nor a whole .npy or .npz file of arrays"
        ) from None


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
        raise InvalidInput(
            f"{folder} has no pictures and no input_0.pb; name one test_data_set folder"
        )
    return feeds
