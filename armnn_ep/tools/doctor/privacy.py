"""Keeps a user's paths and names out of the report. Drivers put them into their messages."""

import contextlib
import getpass
import os
import re
import socket
import sys
import tempfile
from pathlib import Path

# Linux's, and Windows' from a drive or a share. A folder's name there often has spaces.
_PATH = re.compile(
    r"(?<![\w/])/[^\s/'\"`]+/[^\s:,'\"`()]*"
    r"|(?<!\w)(?:[A-Za-z]:[\\/]|\\\\)(?:[^\\/:*?\"<>|\n]*[\\/])*[^\s:,'\"`()]*"
)
_PUBLIC = ("/dev/", "/etc/OpenCL/", "/usr/", "/lib/", "/sys/")


def scrubbed(message: str) -> str:
    # These first, since a space in one would end it as a path.
    folders = {os.path.expanduser("~"), str(Path.cwd()), sys.prefix, tempfile.gettempdir()}
    for folder in sorted(folders - {"/", "/usr"}, key=len, reverse=True):
        message = re.sub(rf"(?<![\w/]){re.escape(folder)}(?!\w)", "/private/folder", message)
    message = _PATH.sub(lambda path: path[0] if path[0].startswith(_PUBLIC) else "<path>", message)
    names = {Path(os.path.expanduser("~")).name, socket.gethostname()}
    with contextlib.suppress(KeyError, OSError):  # A container's user may have no name.
        names.add(getpass.getuser())
    for name in filter(None, names):
        message = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "<name>", message, flags=re.I)
    return message
