"""What tells one version of this package, and one device, from every other."""

import dataclasses
import functools
import hashlib
from pathlib import Path

from armnn_ep.ir.device import DeviceInfo


@functools.cache
def code_hash() -> str:
    """Any change to the package may change what a Plan or a kernel means."""
    files = Path(__file__).parents[1].rglob("*")
    code = sorted(path for path in files if path.suffix in (".py", ".cl", ".h"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in code)).hexdigest()


def lasting_facts(device: DeviceInfo) -> DeviceInfo:
    """Without those that may differ at the next start, and that no Plan depends on."""
    return dataclasses.replace(device, index=0, global_memory=0)
