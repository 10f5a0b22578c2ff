"""Intel, by Mesa's Iris."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from gpus.compilers.interface import Figures, number
from gpus.compilers.rusticl import Rusticl
from gpus.loops import Instruction, main_loop

_SHIM = Path(__file__).with_name("i915_shim.c")
_SPILLS = r"(\d+):\d+ spills:fills"
_BLOCK = r"(.*?)^ +END (B\d+)([^\n]*)"
_LINE = r"^(?:\(\S+\) +)?([a-z][\w.]*)(?: \w+)?\((\d+)\) +(\S*)"


class Iris(Rusticl):
    part = "mesa"
    shim = "radeon"  # Any will do, behind ours.
    code = r"(?:^Native code for .*?^ +END B\d+\n\n)+"  # at each width

    def environment(self) -> dict[str, str]:
        return {
            "RUSTICL_ENABLE": "iris",
            "MESA_LOADER_DRIVER_OVERRIDE": "iris",
            "INTEL_DEBUG": "cs",
            "I915_DEVICE": self.gpu,
        }

    def preloads(self, work: Path) -> list[str]:
        subprocess.run(["cc", "-shared", "-fPIC", "-o", work / "i915.so", _SHIM], check=True)
        return ["./i915.so", *super().preloads(work)]

    def figures(self, listing: str) -> Figures:
        # The driver launches SIMD16 unless that spills. See Mesa's brw_simd_selection.cpp.
        simd8, simd16, *_ = listing.split("Native code for")[1:]
        lanes, code = (8, simd8) if number(_SPILLS, simd16) else (16, simd16)
        return Figures(
            registers=number(r"GRF registers: (\d+)", code),
            spills=number(_SPILLS, code),
            scratch=number(r"^scratch: (\d+)", listing, 0),
            loop=main_loop(list(_instructions(code, lanes))),
            lanes=lanes,
        )


def _instructions(listing: str, lanes: int) -> Iterator[Instruction]:
    """Each block ends with its name and its successors', so jumps need no decoding."""
    for code, block, successors in re.findall(_BLOCK, listing, re.M | re.S):
        empty = re.findall(r"START (B\d+)", code)  # A block without instructions has no end.
        yield from (Instruction(label=name) for name in (*empty, block))
        for mnemonic, width, result in re.findall(_LINE, code, re.M):
            each = 4 if mnemonic == "dp4a" else mnemonic == "mad" and result.endswith("F")
            yield Instruction(mnemonic, int(mnemonic != "sync"), each * int(width) / lanes)
        yield from (Instruction(target=name) for name in re.findall(r"B\d+", successors))
        yield Instruction(falls_through=False)
