"""Where files are kept, and how to write one that other processes may be reading."""

import os
import secrets
from pathlib import Path

from armnn_ep.runtime import host


def default_cache_dir() -> Path:
    import platformdirs  # here, since a worker seldom needs it

    return Path(
        os.path.expanduser(
            os.getenv("ARMNN_EP_CACHE_DIR") or platformdirs.user_cache_dir("armnn_ep")
        )
    ).absolute()


def is_writable(folder: Path) -> bool:
    """Or whether it can be made."""
    nearest = next(filter(os.path.lexists, (folder, *folder.absolute().parents)))
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)


def write_atomically(path: Path, data: bytes, private: bool = True) -> None:
    """Readers see the old content or the new, never a part."""
    path.parent.mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
    temporary = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with open(
            os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666),
            "wb",
        ) as file:
            file.write(data)
        host.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
