"""Starts an unmodified program with this provider first in its sessions."""

import os
import secrets
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from armnn_ep.ir.errors import InvalidInput
from armnn_ep.plugin import preferred_options, usage
from armnn_ep.runtime import host

STARTUP = Path(__file__).parent.with_name("startup")


def launch(
    program: str, arguments: Sequence[str], options: Mapping[str, str], warms: bool
) -> NoReturn:
    """`program` is a script, a command or `-m`. It takes this process's place, signals and all."""
    command = _command(program)
    environment = os.environ | {
        preferred_options.VARIABLE: preferred_options.as_variable(options),
        usage.WARMING: "1" if warms else "",
        usage.VARIABLE: str(Path(tempfile.gettempdir(), f"armnn_ep-{secrets.token_hex(8)}")),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(STARTUP), os.getenv("PYTHONPATH")])),
    }
    host.become([*command, *arguments], environment)


def _command(program: str) -> list[str]:
    if program == "-m" or (program.endswith(".py") and Path(program).is_file()):
        return [sys.executable, program]
    # This environment's commands come first, whether or not it is activated.
    folders = [sysconfig.get_path("scripts"), *os.get_exec_path()]
    if found := shutil.which(program, path=os.pathsep.join(folders)):
        return [found]
    raise InvalidInput(f"{program} is neither a .py file nor a command")
