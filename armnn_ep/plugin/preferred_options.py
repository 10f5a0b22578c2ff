"""The options that `prefer()` keeps in the environment. `PATTERN:NAME` is for the files that match."""

import fnmatch
import os
import shlex
from collections.abc import Mapping

from armnn_ep.engine.options import SWITCH, Options
from armnn_ep.ir.errors import ArmNNError

VARIABLE = "ARMNN_EP_PREFER"  # The only state, so that child processes inherit all of it.
PREFER = "prefer"  # Off, it leaves a model to the program's own providers.


def as_variable(options: Mapping[str, object]) -> str:
    spelled = {name: str(value) for name, value in options.items()}
    _check(spelled)
    return shlex.join(f"{name}={value}" for name, value in spelled.items()) or "1"


def is_set() -> bool:
    return SWITCH.get(_text().lower() or "off", True)


def for_model(file_name: str) -> dict[str, str] | None:
    """None if it is to be left alone. A later pattern overrules an earlier one, and any overrules none."""
    if not is_set():
        return None
    given, options = _read(), {}
    for key in sorted(given, key=lambda key: ":" in key):
        pattern, _, name = key.rpartition(":")
        if not pattern or fnmatch.fnmatch(file_name, pattern):
            options[name] = given[key]
    return options if SWITCH[options.pop(PREFER, "on").lower()] else None


def _text() -> str:
    return os.getenv(VARIABLE, "").strip()


def _read() -> dict[str, str]:
    if (text := _text()).lower() in SWITCH:
        return {}
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters, words.escape = (
        True,
        "",
        "",
    )  # Windows' paths have `\`.
    try:
        options = dict(word.split("=", 1) for word in words)
        _check(options)
    except ValueError:
        raise ArmNNError(
            f"{VARIABLE} takes 1, or options such as 'precision=fp16 device=0', not {text!r}"
        ) from None
    except ArmNNError as error:
        raise ArmNNError(f"in {VARIABLE}: {error}") from None
    return options


def _check(options: Mapping[str, str]) -> None:
    for key, value in options.items():
        pattern, _, name = key.rpartition(":")
        if "/" in pattern or "\\" in pattern:
            raise ArmNNError(
                f"the pattern {pattern!r} must be for a file's name, without its folder"
            )
        if name != PREFER:
            Options.parse({name: value})
        elif value.lower() not in SWITCH:
            raise ArmNNError(f"{value!r} is not a value of {PREFER}. It takes on or off")
