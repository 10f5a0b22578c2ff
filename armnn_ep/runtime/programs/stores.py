"""Where built programs are kept between processes. No fault here may do more than cause a rebuild."""

import contextlib
import logging
import os
import time
from functools import cache
from pathlib import Path

from armnn_ep.runtime import host
from armnn_ep.runtime.files import write_atomically
from armnn_ep.runtime.programs import clcontext

FOLDER_BYTES = 512 * 2**20
FILE_PROGRAMS = 512
ABANDONED = 3600  # seconds after which a half-written file has no writer any more

_UNTRUSTED = "another user could have written them. They must belong to root or to this user, with `chmod -R go-w`"
_UNREADABLE = (
    "this user may not read them. If another user warmed that cache, run `chmod -R a+rX` on it"
)

_log = logging.getLogger("armnn_ep")
_untrimmed: dict[Path, int] = {}  # bytes, by folder


class ProgramStore:
    """Binaries by name, in memory only."""

    def __init__(self, programs: dict[str, bytes] | None = None) -> None:
        self.programs = programs or {}

    def get(self, name: str) -> bytes | None:
        return self.programs.get(name)

    def discard(self, name: str) -> None:
        self.programs.pop(name, None)

    def lacks(self, name: str) -> bool:
        return False

    def put(self, name: str, binary: bytes) -> None:
        pass


class CacheFolder(ProgramStore):
    """A file for each program. The least recently used go when the folder is full."""

    def __init__(self, cache_dir: Path, kind: str = "programs") -> None:
        super().__init__()
        self._folder = cache_dir / kind

    @property
    def is_empty(self) -> bool:
        return not os.path.exists(self._folder)

    def get(self, name: str) -> bytes | None:
        path = self._path(name)
        try:
            with path.open("rb") as file:
                if not host.is_trusted(os.fstat(file.fileno())):  # A binary is code.
                    return _ignoring(self._folder.parent, _UNTRUSTED)
                binary = clcontext.decode(file.read()).get(name)
            if binary is None:
                raise clcontext.Damaged("it holds another program")
        except PermissionError:
            return None if host.IS_WINDOWS else _ignoring(self._folder.parent, _UNREADABLE)
        except OSError:
            return None
        except clcontext.Damaged as damage:
            _log.warning("armnn_ep: rebuilding %s, because %s.", path, damage)
            self.discard(name)
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return binary

    def discard(self, name: str) -> None:
        with contextlib.suppress(OSError):
            self._path(name).unlink()

    def lacks(self, name: str) -> bool:
        return not os.path.exists(self._path(name))

    def put(self, name: str, binary: bytes) -> None:
        try:
            self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._path(name), clcontext.encode({name: binary}))
        except OSError as error:
            _cannot_write(self._folder.parent, error.strerror)
            return
        # Trimming looks at every file, so it waits until this process has added enough.
        _untrimmed[self._folder] = added = _untrimmed.get(self._folder, FOLDER_BYTES) + len(binary)
        if added > FOLDER_BYTES // 32:
            _untrimmed[self._folder] = 0
            self._trim()

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.armnn"

    def _trim(self) -> None:
        with contextlib.suppress(OSError):  # Another process is trimming too.
            files, total = [(e.stat(), e) for e in os.scandir(self._folder)], 0
            for status, file in sorted(files, key=lambda each: -each[0].st_mtime):
                is_ours = file.name.endswith(".armnn")
                total += status.st_size if is_ours else 0
                is_abandoned = file.name.endswith(".partial") and (
                    status.st_mtime < time.time() - ABANDONED
                )
                if is_abandoned or (is_ours and total > FOLDER_BYTES):
                    os.unlink(file)


class NetworkFile(ProgramStore):
    """The `cached_network_file` option: one model's programs in one file."""

    def __init__(self, path: Path) -> None:
        self._path, self._was_asked = path, False
        super().__init__(self._read(complain=True))

    def get(self, name: str) -> bytes | None:
        if self.programs and name not in self.programs and not self._was_asked:
            _log.warning(
                "armnn_ep: rebuilding, because %s is for another model, size, device or driver.",
                self._path,
            )
        self._was_asked = True
        return super().get(name)

    def lacks(self, name: str) -> bool:
        return name not in self.programs

    def put(self, name: str, binary: bytes) -> None:
        self.programs[name] = binary
        if (
            present := self._read(complain=False)
        ) is not None:  # Another process may have added some.
            newest = list((present | self.programs).items())[-FILE_PROGRAMS:]
            try:
                write_atomically(self._path.resolve(), clcontext.encode(dict(newest)))
            except OSError as error:
                _cannot_write(self._path, error.strerror)

    def _read(self, complain: bool) -> dict[str, bytes] | None:
        """None for a file that must not be overwritten."""
        programs: dict[str, bytes] | None = None
        try:
            if self._path.exists() and not self._path.is_file():
                raise IsADirectoryError(0, "it is not a plain file")
            data = self._path.read_bytes()
            return clcontext.decode(data) if data else {}
        except FileNotFoundError:
            return {}
        except OSError as error:
            problem = f"leaving {self._path} alone: {error.strerror}"
        except clcontext.Damaged as damage:
            programs = {} if clcontext.is_marked(data) else None
            problem = (
                f"leaving {self._path} alone: it is not a cache file"
                if programs is None
                else f"rebuilding {self._path}, because {damage}"
            )
        if complain:
            _log.warning("armnn_ep: %s.", problem)
        return programs


@cache
def _ignoring(cache_dir: Path, reason: str) -> None:
    _log.warning("armnn_ep: ignoring files in %s, because %s.", cache_dir, reason)


@cache
def _cannot_write(path: Path, reason: str) -> None:
    _log.warning(
        "armnn_ep: cannot write to %s (%s), so the next start repeats what it lacks.",
        path,
        reason,
    )
