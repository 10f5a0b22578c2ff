"""The provider's options. Each field's reader raises a ValueError that says what is valid."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any

from armnn_ep.engine.shapes import Shapes, parse
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.runtime.files import default_cache_dir
from armnn_ep.runtime.workers.pool import MAX_WORKERS
from armnn_ep.targets import all_targets

SWITCH = {"0": False, "1": True, "off": False, "on": True, "false": False, "true": True}
_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30}


class UseCpu(IntEnum):
    """Each level includes those before it."""

    NEVER, IF_WRONG, WHILE_BUILDING, IF_FASTER = range(4)


def _one_of(values: Mapping[str, Any]) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        if text.lower() not in values:
            raise ValueError(", ".join(values))
        return values[text.lower()]

    return read


def _names(text: str) -> frozenset[str]:
    # ONNX Runtime turns a list into its Python spelling.
    listed = (
        re.findall(r"'([^']*)'", text) if re.fullmatch(r"[\[({].*[\])}]", text) else text.split(",")
    )
    return frozenset(filter(None, map(str.strip, listed)))


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _bytes(text: str) -> int:
    if not (match := re.fullmatch(r"([1-9][0-9]*) ?(?:([KMG])iB)?", text)):
        raise ValueError("a number of bytes, KiB, MiB or GiB, such as 1048576 or 512MiB")
    return int(match[1]) * _UNITS[match[2] or ""]


@dataclass(frozen=True)
class Options:
    device: str | None = field(default=None, metadata={"read": str})
    target: str | None = field(
        default=None, metadata={"read": _one_of({name: name for name in all_targets()})}
    )
    precision: str = field(
        default="fp32", metadata={"read": _one_of({"fp32": "fp32", "fp16": "fp16"})}
    )
    fast_math: bool = field(default=False, metadata={"read": _one_of(SWITCH)})
    rebuilds: str = field(
        default="background",
        metadata={"read": _one_of({name: name for name in ("background", "wait", "off")})},
    )
    use_cpu: UseCpu = field(
        default=UseCpu.IF_WRONG,
        metadata={"read": _one_of({level.name.lower(): level for level in UseCpu})},
    )
    shapes: Shapes = field(
        default_factory=dict, metadata={"read": lambda text: parse(sorted(_names(text)))}
    )
    workers: int = field(
        default=MAX_WORKERS,
        metadata={"read": _one_of({str(count): count for count in range(1, MAX_WORKERS + 1)})},
    )
    cache_dir: Path = field(default_factory=default_cache_dir, metadata={"read": _path})
    cached_network_file: Path | None = field(default=None, metadata={"read": _path})
    tuning_level: int = field(
        default=0, metadata={"read": _one_of({str(level): level for level in range(4)})}
    )
    background_tuning: bool = field(default=True, metadata={"read": _one_of(SWITCH)})
    tuning_file: Path | None = field(default=None, metadata={"read": _path})
    kernel_profiling: bool = field(default=False, metadata={"read": _one_of(SWITCH)})
    debug: bool = field(default=False, metadata={"read": _one_of(SWITCH)})
    allocator: str | None = field(default=None, metadata={"read": str})
    memory_limit: int | None = field(default=None, metadata={"read": _bytes})
    exclude: frozenset[str] = field(default=frozenset(), metadata={"read": _names})

    @staticmethod
    def parse(given: Mapping[str, str]) -> "Options":
        """An empty value means the default."""
        readers = {each.name: each.metadata["read"] for each in dataclasses.fields(Options)}
        values: dict[str, Any] = {}
        for name, text in given.items():
            if name not in readers:
                raise ArmNNError(f"unknown option {name!r}. The options are {', '.join(readers)}")
            try:
                values |= {name: readers[name](text.strip())} if text.strip() else {}
            except ValueError as valid:
                raise ArmNNError(
                    f"{text!r} is not a value of the option {name}. It takes {valid}"
                ) from None
        return Options(**values)
