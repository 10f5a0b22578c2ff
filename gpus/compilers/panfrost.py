"""Mali, by Mesa's Panfrost: Bifrost (G52) and Valhall (G610)."""

import re
from collections.abc import Iterator

from gpus.compilers.interface import Figures, number
from gpus.compilers.rusticl import Rusticl
from gpus.loops import Instruction, main_loop

_MULTIPLY_ADDS = {"FMA.f32": 1, "FMA.v2f16": 2, "IDP.v4": 4, "IDPADD.v4": 4}


class Panfrost(Rusticl):
    part = "mali"
    shim = "panfrost"
    emulator = ("qemu-aarch64",)
    code = r"^(?:clause_0:|   [A-Z\n]).*?^MESA_SHADER_KERNEL shader: [^\n]*\n"

    def environment(self) -> dict[str, str]:
        return {
            "RUSTICL_ENABLE": "panfrost",
            "PAN_GPU_ID": self.gpu,
            "BIFROST_MESA_DEBUG": "shaders,shaderdb",
        }

    def figures(self, listing: str) -> Figures:
        code = _bifrost(listing) if "clause_0:" in listing else _valhall(listing)
        return Figures(
            registers=number(r"(\d+) registers used", listing),
            spills=number(r"(\d+):\d+ spills:fills", listing),
            scratch=number(r"^scratch: (\d+)", listing, 0),
            loop=main_loop(list(code)),
        )


def _multiply_adds(operation: str) -> int:
    return next((n for start, n in _MULTIPLY_ADDS.items() if operation.startswith(start)), 0)


def _mnemonic(operation: str) -> str:
    """With its type, and without other modifiers."""
    name, *modifiers = operation.split(".")
    return ".".join([name, *(m for m in modifiers[:1] if re.fullmatch(r"(v\d)?[fisu]\d+", m))])


def _valhall(listing: str) -> Iterator[Instruction]:
    """A branch counts instructions from the next one."""
    for place, (operation, operands) in enumerate(re.findall(r"^   (\S*)(.*)", listing, re.M)):
        offset = operation.startswith("BRANCHZ") and re.search(r"offset:(-?\d+)", operands)
        always = operation.startswith("BRANCHZ.eq") and operands.startswith(" 0x0,")
        yield Instruction(
            _mnemonic(operation) or "undecoded",  # the disassembler leaves a few lines blank
            1,
            _multiply_adds(operation),
            label=str(place),
            target=str(place + 1 + int(offset[1])) if offset else None,
            falls_through=not always and ".end" not in operation,
        )


def _bifrost(listing: str) -> Iterator[Instruction]:
    """Instructions come in pairs, one for each unit. NOP marks an idle unit."""
    lines = re.findall(r"^(clause_\d+):|^    [*+](\S+)(.*)", listing, re.M)
    for label, operation, operands in lines:
        target = re.search(r"clause_\d+", operands)
        yield Instruction(
            _mnemonic(operation),
            int(operation not in ("", "NOP")),
            _multiply_adds(operation),
            label=label or None,
            target=target[0] if target else None,
            falls_through=operation != "JUMP",
        )
