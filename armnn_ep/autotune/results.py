"""One table of what the harness has found on a device, kept beside the programs."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from armnn_ep.kernels.target import Target
from armnn_ep.runtime.programs.stores import CacheFolder
from armnn_ep.runtime.release import code_hash


class Result(NamedTuple):
    verdict: Literal["right", "wrong", "refused"]
    ratio: float = 1  # of its time to the untuned candidate's, if it was timed


Row: TypeAlias = dict[str, Result]  # by candidate, in the order in which they were tried


def read(cache_dir: Path, target: Target) -> dict[str, Row]:
    """By sample or problem. Another release or driver starts anew."""
    table = json.loads(CacheFolder(cache_dir).get(_key(target)) or "{}")
    return {sample: {c: Result(*r) for c, r in row.items()} for sample, row in table.items()}


def keep(cache_dir: Path, target: Target, rows: Mapping[str, Row]) -> None:
    table = read(cache_dir, target) | dict(rows)
    CacheFolder(cache_dir).put(_key(target), json.dumps(table).encode())


def _key(target: Target) -> str:
    facts = "results", code_hash(), target.device.identity, target.name
    return hashlib.sha256(repr(facts).encode()).hexdigest()
