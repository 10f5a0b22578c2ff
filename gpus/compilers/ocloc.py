"""Intel, by ocloc: the compiler of Intel's own driver."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpus import parts
from gpus.compilers.interface import BuildFailed, Figures, Program, number
from gpus.loops import Instruction, main_loop

_REGISTER_BYTES = 32
_PER_WORD = {"hf": 2, "bf": 2, "b": 4, "ub": 4, "s4": 8, "u4": 8}  # of dpas's operands
_LINE = r"^(L\d+):|^(\(\S+\))? +([a-z][\w.]*) *(?:\((\d+)\|M\d+\))?(.*)"


@dataclass(frozen=True)
class Ocloc:
    device: str
    part = "intel"

    def listings(self, program: Program, work: Path) -> dict[str, str]:
        output = "-output", "program", "-output_no_suffix"
        self.run(work, "compile", "-file", "program.cl", "-options", program.options, *output)
        self.run(work, "disasm", "-file", "program.bin", "-dump", "sections")
        notes = (work / "sections/.ze_info").read_text()
        return {
            name: statistics + (work / f"sections/.text.{name}.asm").read_text()
            for name, statistics in self.split(notes)
        }

    def run(self, work: Path, *arguments: str) -> str:
        tool = next((parts.folder(self.part) / "usr/bin").glob("ocloc*")).name  # has its version
        result = parts.run(self.part, [tool, *arguments, "-device", self.device], work)
        if result.returncode:
            raise BuildFailed(result.stdout)
        return result.stdout

    def split(self, notes: str) -> Iterator[tuple[str, str]]:
        """Each kernel's statistics, from the binary's notes."""
        for name, entry in re.findall(r"^  - name: +(\w+)\n((?:    .*\n)*)", notes, re.M):
            if "execution_env:" in entry and not name.startswith("Intel_Symbol_Table"):
                lines = re.findall(r"(?:grf_count|(?:simd|spill|private)_size): +\d+", entry)
                yield name, "".join(f"// {line}\n" for line in lines)

    def figures(self, listing: str) -> Figures:
        lanes = number(r"simd_size: +(\d+)", listing)
        return Figures(
            registers=number(r"grf_count: +(\d+)", listing),
            spills=number(r"spill_size: +(\d+)", listing, 0) // _REGISTER_BYTES,
            scratch=number(r"private_size: +(\d+)", listing, 0),
            # SIMD32 issues everything in two halves, which should not halve its figure.
            loop=main_loop(list(_instructions(listing, min(lanes, 16)))),
            lanes=lanes,
        )


def _instructions(listing: str, lanes: int) -> Iterator[Instruction]:
    for label, predicate, mnemonic, width, rest in re.findall(_LINE, listing, re.M):
        operands = rest.partition("//")[0]
        types = re.findall(r":([a-z]\w*)", operands)
        # The other labels only say where idle lanes wait.
        jumps = mnemonic.startswith(("goto", "jmpi", "while", "if", "else", "break", "br"))
        multiply_adds = 0 if _is_filler(mnemonic, operands) else _multiply_adds(mnemonic, types)
        yield Instruction(
            f"{mnemonic}:{types[-1]}" if multiply_adds else mnemonic,
            int(bool(mnemonic) and not mnemonic.startswith(("nop", "sync"))),
            multiply_adds * int(width or 0) / lanes,
            label=label or None,
            target=re.findall(r"L\d+", operands)[-1] if jumps else None,
            falls_through="EOT" not in operands
            and not (mnemonic == "jmpi" and "f" not in predicate),
        )


def _is_filler(mnemonic: str, operands: str) -> bool:
    """For dg2, a run of dpas starts with one that multiplies its own result, and is overwritten."""
    return mnemonic.startswith("dpas") and len(set(re.findall(r"\br\d+", operands))) == 1


def _multiply_adds(mnemonic: str, types: list[str]) -> int:
    if shape := re.fullmatch(r"dpasw?\.(\d)x(\d)", mnemonic):
        return int(shape[1]) * int(shape[2]) * min(_PER_WORD[each] for each in types[-2:])
    if mnemonic == "dp4a":
        return 4
    return mnemonic in ("mad", "mac") and types[0] in ("f", "hf")
