"""What tells one version of this package, and one device, from every other."""

import dataclasses
import functools
import hashlib
import os
from pathlib import Path

from armnn_ep.ir.device import DeviceInfo


@functools.cache
def code_hash() -> str:
    """Any change to the package may change what a Plan or a kernel means."""
    digest = hashlib.sha256()
    for folder, _, names in sorted(os.walk(Path(__file__).parents[1])):
        for name in sorted(name for name in names if name.endswith((".py", ".cl", ".h"))):
            with open(os.path.join(folder, name), "rb", buffering=0) as file:
                digest.update(file.read())
    return digest.hexdigest()


def lasting_facts(device: DeviceInfo) -> DeviceInfo:
    """Without those that may differ at the next start, and that no Plan depends on."""
    return dataclasses.replace(device, index=0, global_memory=0)
