"""Keeps a user's paths and names out of the report. Drivers put them into their messages."""

import os
import pwd
import re
import socket
import sys
import tempfile
from pathlib import Path

_PATH = re.compile(r"(?<![\w/])/[^\s/'\"`]+/[^\s:,'\"`()]*")
_PUBLIC = ("/dev/", "/etc/OpenCL/", "/usr/", "/lib/", "/sys/")


def scrubbed(message: str) -> str:
    # These first, since a space in one would end it as a path.
    folders = {os.path.expanduser("~"), str(Path.cwd()), sys.prefix, tempfile.gettempdir()}
    for folder in sorted(folders - {"/", "/usr"}, key=len, reverse=True):
        message = re.sub(rf"(?<![\w/]){re.escape(folder)}(?!\w)", "/private/folder", message)
    message = _PATH.sub(lambda path: path[0] if path[0].startswith(_PUBLIC) else "<path>", message)
    users = {user.pw_name for user in pwd.getpwall() if user.pw_uid == os.getuid()}
    for name in filter(None, {*users, os.getenv("USER"), socket.gethostname()}):
        message = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "<name>", message)
    return message
