"""Reads a model's inputs from files. Without a name, an array is keyed by position, and media by their class."""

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
from armnn_ep.tools.inputs.feeds import GivenFeeds
from armnn_ep.tools.inputs.media import Media
from armnn_ep.tools.inputs.pictures import Pictures
from armnn_ep.tools.inputs.sounds import Sounds

_MEDIA: tuple[type[Media], ...] = Pictures, Sounds


def read_inputs(arguments: Sequence[str], tell: Callable[[str], None]) -> GivenFeeds:
    """`tell` hears once of each way in which media are fitted."""
    feeds: dict[object, Array | Media] = {}
    media: dict[tuple[str, type[Media]], list[Path]] = defaultdict(list)
    for argument in arguments:
        is_named = "=" in argument and not Path(argument).exists()
        name, _, rest = argument.partition("=") if is_named else ("", "", argument)
        path = Path(rest or argument)
        files = _files_at(path)
        # A folder of pictures may also hold the odd sound.
        if kind := next((each for each in _MEDIA if any(map(each.reads, files))), None):
            media[name, kind] += filter(kind.reads, files)
            continue
        found = _read_folder(path) if path.is_dir() else _read_numpy(path, name or len(feeds))
        if repeated := sorted(map(str, found.keys() & feeds.keys())):
            raise InvalidInput(f"the input {repeated[0]!r} is given twice")
        feeds.update(found.items())
    once = functools.cache(tell)
    for (name, kind), files in media.items():
        if name in feeds:
            raise InvalidInput(f"the input {name!r} is given twice")
        feeds[name or kind] = kind(tuple(files), once)
    return feeds


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / "input_0.pb").exists():
        return []
    files, seen = [], {path.resolve()}
    for folder, folders, names in os.walk(path, followlinks=True):
        # Hidden files include the ._photo.jpg that macOS leaves beside each photo.
        files += [Path(folder, name) for name in names if not name.startswith(".")]
        inner = {Path(folder, n).resolve(): n for n in sorted(folders) if not n.startswith(".")}
        folders[:] = [name for place, name in inner.items() if place not in seen]  # Links may loop.
        seen |= inner.keys()
    return sorted(file for file in files if file.is_file())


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
            f"{path} is not a picture, a sound or a whole .npy or .npz file of arrays"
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
            f"{folder} has no pictures, no sounds and no input_0.pb; name one test_data_set folder"
        )
    return feeds
