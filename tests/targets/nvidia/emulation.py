"""Runs the kernels for NVIDIA's GPUs on any device, with portable code in place of their PTX."""

import re
from pathlib import Path

from armnn_ep.kernels.templates import render
from armnn_ep.runtime.devices import select_device
from armnn_ep.runtime.programs.builder import Programs
from armnn_ep.targets import nvidia
from tests.support import PROFILES

PRELUDES = {
    "mma": Path(__file__).with_name("emulated_ptx.cl").read_text(),
    "wgmma": "",
    "tma": "",
    "memory_order": """
void release_count(global int *count) { atomic_inc(count); }
#define MAX_POLLS (1 << 30)  // A thread that runs a group may be put aside for long.
int poll(global int *word) { return atomic_add(word, 0); }
void acquire_count(global int *count) {}
void leave_unless(bool is_needed) {}
""",
}
# Threads exchange values through local memory. In a megakernel, it lies before the pool.
EXCHANGES = {
    r"const int group_id = \(get_group_id": r"local uint8 exchange[512];\n\g<0>",
    r"const int group_id = group": r"local uint8 *exchange = (local uint8 *)pool - 256;\n\g<0>",
    r"local uint4 pool\[(.*);": r"local uint4 whole[512 + \1;\nlocal uint4 *pool = whole + 512;",
}


def prelude(name):
    return render(f"targets/nvidia/preludes/{name}")


def emulate_ptx(features, pretend, monkeypatch):
    threads = select_device(None).info.compute_units  # No more groups than these run at once.
    resident = nvidia.Nvidia.resident_groups.fget
    monkeypatch.setattr(
        nvidia.Nvidia, "resident_groups", property(lambda t: min(resident(t), threads))
    )
    pretend(**PROFILES["desktop"] | {"vendor_id": nvidia.NVIDIA, "local_memory": 48 * 1024})
    monkeypatch.setattr(nvidia, "features_of", lambda *_: features)
    get = Programs.get

    def emulate(self, source, stores, options, patch=None):
        for pattern, replacement in EXCHANGES.items() if prelude("mma") in source else ():
            source = re.sub(pattern, replacement, source)
        for name, portable in PRELUDES.items():
            source = source.replace(prelude(name), portable)
        if (
            "kernel void megakernel" in source
        ):  # Oclgrind cannot run what inlining makes of `restrict`.
            source = source.replace("*restrict", "*")
        return get(self, source, stores, options)

    monkeypatch.setattr(Programs, "get", emulate)
