"""Adreno, by Mesa's Freedreno."""

import re
from collections.abc import Iterator

from gpus.compilers.interface import Figures, number
from gpus.compilers.rusticl import Rusticl
from gpus.loops import Instruction, main_loop

_MULTIPLY_ADDS = {"mad.f32": 1, "mad.f16": 1, "dp2acc": 2, "dp4acc": 4}


class Freedreno(Rusticl):
    part = "mesa"
    shim = "freedreno"
    code = r"^MESA: info: Native code for .*? max_waves[^\n]*\n"

    def environment(self) -> dict[str, str]:
        return {
            "RUSTICL_ENABLE": "freedreno",
            "FD_GPU_ID": self.gpu,
            "IR3_SHADER_DEBUG": "disasm",
            "FD_MESA_DEBUG": "serialc",  # or threads interleave their dumps
        }

    def figures(self, listing: str) -> Figures:
        code = list(_instructions(listing))
        # Both are counted in fours, and two half registers lie in a full one.
        full, half = number(r"(\d+) full,", listing), number(r"(\d+) half,", listing)
        return Figures(
            registers=max(4 * full, 2 * half),
            # No statistic tells a spill from a store to a private array.
            spills=sum(each.mnemonic.startswith("stp.") for each in code),
            scratch=number(r"^scratch: (\d+)", listing, 0),
            loop=main_loop(code),
        )


def _instructions(listing: str) -> Iterator[Instruction]:
    lines = re.findall(r"^(l\d+):|^((?:\(\w+\) ?)*)([a-z][\w.]*)(?: (.*))?$", listing, re.M)
    for label, flags, mnemonic, operands in lines:
        times = 1 + number(r"\(rpt(\d)\)", flags, 0)
        target = re.search(r"#(l\d+)", operands)
        each = next((n for start, n in _MULTIPLY_ADDS.items() if mnemonic.startswith(start)), 0)
        yield Instruction(
            mnemonic,
            times * (mnemonic not in ("", "nop")),
            times * each,
            label=label or None,
            target=target[1] if target else None,
            falls_through=mnemonic not in ("jump", "end"),
        )
