"""What the library runs when a program loads it by its path. See `embedding.c`."""

import os
import site
import sys
from importlib import import_module


def start(package: str, interpreter: str) -> None:
    """`interpreter` is empty unless the library started one for this environment."""
    if interpreter:
        # On Windows, Python takes the host for its executable, and so knows nothing of a venv.
        sys.executable, folder = os.path.normpath(interpreter), os.path.dirname(package)
        if (folder := os.path.normpath(folder)) not in sys.path:
            sys.path.insert(0, folder)
            site.addsitedir(folder)
    import_module("armnn_ep").get_library_path()
