"""The GPUs that the system knows of, and what keeps OpenCL from each.

A target's `driver.json` says how its GPUs appear in sysfs, and what to install for them.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from armnn_ep import targets
from armnn_ep.ir.device import DeviceInfo
from armnn_ep.runtime import host

_DISPLAY_CLASS = "0x03"  # of PCI
_PCI_ID = re.compile(r"VEN_(\w{4})&DEV_(\w{4})")
_ON_WINDOWS = (
    "It has no working OpenCL driver. Install the newest graphics driver from {}'s own site."
)


@dataclass(frozen=True)
class Gpu:
    name: str
    kernel_driver: str | None
    problem: str | None  # and what to do, if no OpenCL device of its kind works


def find_gpus(working: Sequence[DeviceInfo], root: Path = Path("/")) -> list[Gpu]:
    gpus = []
    for file in sorted(Path(targets.__file__).parent.glob("*/driver.json")):
        kind, target = json.loads(file.read_bytes()), targets.all_targets()[file.parent.name]
        works = any(device.kind != "cpu" and target.recognises(device) for device in working)
        for folder, model in _in_sysfs(kind, root):
            link = folder / "driver"
            driver = link.readlink().name if link.is_symlink() else None
            problem = None if works else _problem(kind, folder, driver, root)
            gpus.append(Gpu(f"{kind['name']} GPU ({model})", driver, problem))
        for vendor, model in dict.fromkeys(_PCI_ID.findall(" ".join(host.display_adapters()))):
            if f"0x{vendor.lower()}" == kind.get("pci_vendor"):
                name = f"{kind['name']} GPU (PCI {vendor}:{model})"
                gpus.append(Gpu(name, None, None if works else _ON_WINDOWS.format(kind["name"])))
    return gpus


def _in_sysfs(kind: Any, root: Path) -> Iterator[tuple[Path, str]]:
    for folder in sorted(root.glob("sys/bus/pci/devices/*")):
        group, vendor, model = (
            (folder / name).read_text().strip() for name in ("class", "vendor", "device")
        )
        if group.startswith(_DISPLAY_CLASS) and vendor == kind.get("pci_vendor"):
            yield folder, f"PCI {vendor[2:]}:{model[2:]}"
    for file in sorted(root.glob("sys/bus/platform/devices/*/of_node/compatible")):
        names = file.read_text().split("\0")
        if "compatible" in kind and any(re.match(kind["compatible"], name) for name in names):
            yield file.parents[1], names[0]


def _problem(kind: Any, folder: Path, driver: str | None, root: Path) -> str:
    if not driver:
        return f"Linux has bound no kernel driver to it, so load that first. {kind['install']}"
    patterns = [f"dri/{node.name}" for node in folder.glob("drm/renderD*")] + kind["device_files"]
    files = [file for pattern in patterns for file in sorted(root.glob(f"dev/{pattern}"))]
    if patterns and not files:
        return (
            f"There is no /dev/{patterns[0]}. In a container, pass the GPU's device files in. "
            f"{kind['install']}"
        )
    for file in files:
        if not os.access(file, os.R_OK | os.W_OK):
            return f"You may not open /{file.relative_to(root)}. {_permission(file)}"
    return f"It has no working OpenCL driver. {kind['install']}"


def _permission(file: Path) -> str:
    status = file.stat()
    if not status.st_gid or status.st_mode & 0o060 != 0o060:
        return 'Add a udev rule that gives it GROUP="video", MODE="0660", and join that group.'
    try:
        return f"Run `sudo usermod -aG {file.group()} $USER`, and log in again."
    except KeyError:  # The group is the host's.
        return f"Start the container with `--group-add {status.st_gid}`."
