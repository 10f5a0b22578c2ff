"""What PoCL needs from its surroundings: a folder to write to, a linker, and a setting."""

import atexit
import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from armnn_ep.runtime.files import default_cache_dir, is_writable

PLATFORM = "Portable Computing Language"
NO_LINKER = "PoCL cannot link kernels, because it finds no `ld`. Install binutils"

_SPECIALISES = "POCL_WORK_GROUP_SPECIALIZATION"
_MAGIC, _FOLDER_NAME = b"poclbin", re.compile(rb"[A-P]{2}/[A-P]{30,}")


def keep_builds_out_of_launches(driver: str = "") -> None:
    """Otherwise it builds a kernel again for each kind of grid, and stops all others meanwhile.

    PoCL 3 remembers the setting from its first launch, so a host needs this only for later versions.
    """
    if not driver.startswith("3."):
        os.environ.setdefault(_SPECIALISES, "0")


def _cache_environment() -> dict[str, str]:
    spare = None if is_writable(_cache_dir()) else _spare_folder()
    return {"POCL_CACHE_DIR": str(spare)} if spare else {}


def worker_environment() -> dict[str, str]:
    """Clang, which PoCL links with, also searches COMPILER_PATH."""
    usual = None if has_linker() else shutil.which("ld", path=os.defpath)
    folders = os.getenv("COMPILER_PATH") or os.path.dirname(usual or "")
    return _cache_environment() | ({"COMPILER_PATH": folders} if usual else {})


@contextlib.contextmanager
def starting() -> Iterator[None]:
    """Lends it the variables that it reads once. It lists no device without a folder to write to."""
    lent = _cache_environment() | {_SPECIALISES: os.getenv(_SPECIALISES, "0")}
    before = {name: os.environ[name] for name in lent if name in os.environ}
    os.environ.update(lent)
    try:
        yield
    finally:
        for name in lent:
            del os.environ[name]
        os.environ.update(before)


def cache_problem() -> str | None:
    if is_writable(_cache_dir()) or _spare_folder():
        return None
    return (
        f"PoCL cannot write to {_cache_dir()}. Set POCL_CACHE_DIR to a folder that can be written"
    )


def has_linker() -> bool:
    """Without one PoCL aborts the process, unless it is a build that brings its own."""
    return bool(shutil.which("ld", path=os.getenv("PATH", "")))


def is_incomplete(binary: bytes) -> bool:
    """PoCL omits a file that another process is just replacing, and later aborts for lack of it."""
    return binary.startswith(_MAGIC) and b"/program." not in binary


def remove_empty_files(binary: bytes | None = None) -> bool:
    """Of this binary's folder in PoCL's cache, or of all. A power cut leaves them, and PoCL aborts."""
    if binary is not None and not binary.startswith(_MAGIC):
        return False
    given = _cache_environment().get("POCL_CACHE_DIR") or os.getenv("POCL_CACHE_DIR")
    folder = Path(given) if given else _cache_dir() / "kcache"
    if binary is not None:
        if not (name := _FOLDER_NAME.search(binary[:128])):
            return False
        folder /= name[0].decode()
    found = False
    for file in (each for each in folder.rglob("*") if each.suffix in (".so", ".bc")):
        with contextlib.suppress(OSError):
            if not file.stat().st_size and "temp" not in file.name:  # One may be being written.
                file.unlink()
                found = True
    return found


def _cache_dir() -> Path:
    home = Path(os.environ["HOME"], ".cache") if "HOME" in os.environ else Path("/tmp")
    return Path(os.getenv("POCL_CACHE_DIR") or Path(os.getenv("XDG_CACHE_HOME") or home, "pocl"))


@cache
def _spare_folder() -> Path | None:
    if is_writable(ours := default_cache_dir() / "pocl"):
        return ours
    try:
        folder, owner = tempfile.mkdtemp(prefix="armnn_ep-"), os.getpid()
    except OSError:
        return None

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # A forked child runs this too.
            shutil.rmtree(folder, ignore_errors=True)

    return Path(folder)
