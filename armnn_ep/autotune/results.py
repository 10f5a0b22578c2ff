"""One table of what the harness has found on a device, kept beside the programs."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from armnn_ep.kernels.target import Target
from armnn_ep.runtime.programs.stores import CacheFolder
from armnn_ep.runtime.release import code_hash


class Result(NamedTuple):
    verdict: Literal["right", "wrong", "refused"]
    microseconds: float = 0  # if it was timed
    estimate: float = 0  # of that time, by its family


def read(cache_dir: Path, target: Target) -> dict[str, dict[str, Result]]:
    """By sample and candidate. Another release or driver starts anew."""
    table = json.loads(CacheFolder(cache_dir).get(_key(target)) or "{}")
    return {sample: {c: Result(*r) for c, r in row.items()} for sample, row in table.items()}


def keep(cache_dir: Path, target: Target, sample: str, row: Mapping[str, Result]) -> None:
    table = read(cache_dir, target) | {sample: row}
    CacheFolder(cache_dir).put(_key(target), json.dumps(table, sort_keys=True).encode())


def _key(target: Target) -> str:
    facts = "results", code_hash(), target.device.identity, target.name
    return hashlib.sha256(repr(facts).encode()).hexdigest()
