"""Runs the kernels for NVIDIA's GPUs on any device, with portable code in place of their PTX."""

import re
from pathlib import Path

from armnn_ep.kernels.signature import render
from armnn_ep.runtime.programs import Programs
from tests.support import PROFILES

PRELUDES = {
    "prelude_ptx": Path(__file__).with_name("emulated_ptx.cl").read_text(),
    "prelude_warpgroups": "",
    "prelude_tensor_maps": "",
    "prelude_ordering": """
void release_count(global int *count) { atomic_inc(count); }
#define MOST_POLLS (1 << 30)  // A thread that runs a group may be put aside for long.
int poll(global int *word) { return atomic_add(word, 0); }
void acquire_count(global int *count) {}
void leave_unless(bool is_needed) {}
""",
}
# Lanes exchange values through local memory. In a chain, it lies before the pool.
EXCHANGES = {
    r"const int group_id = get_group_id": r"local uint8 exchange[512];\n\g<0>",
    r"const int group_id = group": r"local uint8 *exchange = (local uint8 *)pool - 256;\n\g<0>",
    r"local uint4 pool\[(.*);": r"local uint4 whole[512 + \1;\nlocal uint4 *pool = whole + 512;",
}


def emulate_ptx(pretend, monkeypatch):
    pretend(**PROFILES["desktop"] | {"tensor_cores": True, "local_memory": 48 * 1024})
    get = Programs.get

    def emulate(self, source, stores):
        for pattern, replacement in EXCHANGES.items() if render("prelude_ptx") in source else ():
            source = re.sub(pattern, replacement, source)
        for prelude, portable in PRELUDES.items():
            source = source.replace(render(prelude), portable)
        if "kernel void chain" in source:  # Oclgrind cannot run what inlining makes of `restrict`.
            source = source.replace("*restrict", "*")
        return get(self, source, stores)

    monkeypatch.setattr(Programs, "get", emulate)
