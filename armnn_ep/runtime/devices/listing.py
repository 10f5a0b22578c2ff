"""Learns of the devices without starting OpenCL: from a worker, or from what one found before."""

import functools
import hashlib
import json
import os
import re
from collections.abc import Callable
from typing import Any

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.runtime import host, pocl
from armnn_ep.runtime.devices import description
from armnn_ep.runtime.devices.description import Description
from armnn_ep.runtime.files import default_cache_dir, is_writable
from armnn_ep.runtime.programs.stores import CacheFolder
from armnn_ep.runtime.release import code_hash
from armnn_ep.runtime.workers import pool

# The variables by which loaders and drivers hide devices, or change their limits.
_VARIABLES = re.compile(r"^(CL|P?OCL|OPENCL|RUSTICL|OCLGRIND|LD|GPU|HSA|ZE|MESA)_|VISIBLE|^PATH$")


def descriptions(find: Callable[[bool], list[Any]], in_haste: bool) -> list[Description]:
    """Best first, or none if no worker can tell. `in_haste`, no test kernel is built, unless one has failed."""

    def has_no_problem(found: list[Any]) -> bool:  # One may pass, so it is not kept.
        return bool(found) and not any(info["problem"] for info, *_ in found)

    found = None
    if in_haste and _folder().lacks(_key("tested")):
        found = _remembered("untested", has_no_problem, find, False)
    return [
        Description(DeviceInfo(**info | {"extensions": tuple(info["extensions"])}), *rest)
        for info, *rest in found or _remembered("tested", has_no_problem, find, True) or ()
    ]


def answer(place: int, name: str) -> Any:
    return _remembered(f"{place} {name}", lambda _: True, _ask, place, name)


def forget() -> None:
    """The next process lists the devices anew, and tests them."""
    _folder().discard(_key("tested"))
    _folder().put(_key("untested"), b"[]")


def _ask(place: int, name: str) -> Any:
    return description.ask(description.listed()[place], name)


def _remembered(what: str, lasts: Callable[[Any], bool], *call: Any) -> Any:
    if stored := _folder().get(key := _key(what)):
        return json.loads(stored)
    try:
        found = pool.call(*call, environment=pocl.worker_environment())
    except (pool.Unavailable, pool.Lost):
        return None
    if lasts(found) and is_writable(default_cache_dir()):
        _folder().put(key, json.dumps(found).encode())
    return found


def _folder() -> CacheFolder:
    return CacheFolder(default_cache_dir(), "devices")


def _key(what: str) -> str:
    return hashlib.sha256(ascii((what, _surroundings())).encode()).hexdigest()


@functools.cache
def _surroundings() -> object:
    """At first, since programs and drivers change the environment."""
    variables = sorted(pair for pair in os.environ.items() if _VARIABLES.search(pair[0]))
    return code_hash(), host.driver_stamp(), variables
