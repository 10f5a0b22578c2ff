"""AMD, by clang and the device libraries, as ROCm's OpenCL driver calls them."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpus import parts
from gpus.compilers import rdna
from gpus.compilers.interface import BuildFailed, Figures, Program, number
from gpus.loops import main_loop

_LANES = 32


@dataclass(frozen=True)
class Rocm:
    processor: str
    part = "rocm"

    def listings(self, program: Program, work: Path) -> dict[str, str]:
        command = ["clang-21", "-x", "cl", "-cl-std=CL1.2", "-O3", "--target=amdgcn-amd-amdhsa"]
        command += [f"-mcpu={self.processor}", *shlex.split(program.options), "-S", "program.cl"]
        result = parts.run(self.part, command, work)
        if result.returncode:
            raise BuildFailed(result.stdout)
        return dict(self.split((work / "program.s").read_text()))

    def split(self, assembly: str) -> Iterator[tuple[str, str]]:
        """A kernel's spills are told apart from its code, in the metadata at the end."""
        for name, spills in re.findall(
            r"\.symbol: +(\w+)\.kd\n.*?(\.vgpr_spill_count: +\d+)", assembly, re.DOTALL
        ):
            start = assembly.index(f"\n{name}:") + 1
            yield (
                name,
                f"{assembly[start : assembly.index('; WaveLimiterHint', start)]}; {spills}\n",
            )

    def figures(self, listing: str) -> Figures:
        return Figures(
            registers=number(r"^; NumVgprs: (\d+)", listing),
            spills=number(r"\.vgpr_spill_count: +(\d+)", listing),
            scratch=number(r"^; ScratchSize: (\d+)", listing),
            loop=main_loop(list(rdna.instructions(listing, _LANES))),
        )
