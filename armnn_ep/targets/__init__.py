"""A folder for each kind of device. Each defines `TARGET`, and is found by itself."""

import functools
import importlib
import json
import pkgutil
from collections.abc import Mapping
from pathlib import Path

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.kernels.target import Query, Target


@functools.cache
def all_targets() -> Mapping[str, type[Target]]:
    folders = [each.name for each in pkgutil.iter_modules(__path__) if each.ispkg]
    kinds = [importlib.import_module(f"{__name__}.{folder}").TARGET for folder in folders]
    return {kind.name: kind for kind in kinds}


def target_for(
    device: DeviceInfo, settings: Settings, query: Query, name: str | None = None
) -> Target:
    """The one that is named, or else that recognises the device, or else the portable one."""
    kinds = all_targets()
    recognising = (kind for kind in kinds.values() if kind.recognises(device))
    return (kinds[name] if name else next(recognising, kinds["portable"])).open(
        device, settings, query
    )


def described_devices() -> dict[str, Path]:
    return {file.stem: file for file in sorted(Path(__file__).parent.glob("*/devices/*.json"))}


def described_device(name: str) -> tuple[DeviceInfo, Query]:
    """One that need not be present, as its driver would describe it."""
    if not (file := (files := described_devices()).get(name.strip().lower())):
        raise InvalidInput(f"no device is described as {name!r}. There are {', '.join(files)}")
    description = json.loads(file.read_bytes())
    info = description["info"] | {"extensions": tuple(description["info"]["extensions"])}
    return DeviceInfo(index=0, **info), description["queries"].get
