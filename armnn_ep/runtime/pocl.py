"""What PoCL needs from its surroundings: a folder to write to, a linker, and a setting."""

import atexit
import contextlib
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from armnn_ep.runtime.files import default_cache_dir, is_writable

PLATFORM = "Portable Computing Language"
NO_LINKER = "PoCL cannot link kernels, because it finds no `ld`. Install binutils"

_LINK = """
import sys, pyopencl as cl
for platform in cl.get_platforms():
    if platform.name == sys.argv[1]:
        context = cl.Context(platform.get_devices(cl.device_type.CPU)[:1])
        cl.Program(context, sys.argv[2]).build().binaries
"""


def keep_builds_out_of_launches() -> None:
    """Otherwise it builds a kernel again for each kind of grid, and stops all others meanwhile."""
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")


def cache_environment() -> dict[str, str]:
    spare = None if is_writable(_cache_dir()) else _spare_folder()
    return {"POCL_CACHE_DIR": str(spare)} if spare else {}


@contextlib.contextmanager
def writable_cache() -> Iterator[None]:
    """PoCL reads its folder's name as it starts, and lists no device if it cannot write there."""
    given = os.getenv("POCL_CACHE_DIR")
    os.environ.update(spare := cache_environment())
    try:
        yield
    finally:
        if spare:
            del os.environ["POCL_CACHE_DIR"]
            os.environ.update({} if given is None else {"POCL_CACHE_DIR": given})


def cache_problem() -> str | None:
    if is_writable(_cache_dir()) or _spare_folder():
        return None
    return (
        f"PoCL cannot write to {_cache_dir()}. Set POCL_CACHE_DIR to a folder that can be written"
    )


@cache
def can_link() -> bool:
    """On a CPU, PoCL aborts the process when linking fails."""
    if shutil.which("ld", path=os.getenv("PATH", "")):
        return True
    # Clang, which PoCL links with, also searches COMPILER_PATH.
    if usual := shutil.which("ld", path=os.defpath):
        os.environ.setdefault("COMPILER_PATH", os.path.dirname(usual))
    # Some builds bring their own linker, so try it, with a kernel that no cache holds.
    kernel = f"kernel void k{secrets.token_hex(8)}(global int *x) {{ *x = 1; }}"
    try:
        command = [sys.executable, "-c", _LINK, PLATFORM, kernel]
        return subprocess.run(command, capture_output=True, timeout=120).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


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
