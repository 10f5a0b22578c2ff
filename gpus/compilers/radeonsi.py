"""AMD, by Mesa's radeonsi."""

from gpus.compilers import rdna
from gpus.compilers.interface import Figures, number
from gpus.compilers.rusticl import Rusticl
from gpus.loops import main_loop


class Radeonsi(Rusticl):
    part = "mesa"
    shim = "amdgpu"
    code = r"^Shader main disassembly:.*?^Max Waves: \d+\n"

    def environment(self) -> dict[str, str]:
        return {
            "RUSTICL_ENABLE": "radeonsi",
            "AMDGPU_GPU_ID": self.gpu,
            "AMD_DEBUG": "cs,initnir,asm,stats",
        }

    def figures(self, listing: str) -> Figures:
        # A wave of 32 has its mask in half of the register.
        lanes = 32 if "exec_lo" in listing or "vcc_lo" in listing else 64
        return Figures(
            registers=number(r"^VGPRS: (\d+)", listing),
            spills=number(r"^Spilled VGPRs: (\d+)", listing),
            scratch=number(r"^Scratch: (\d+) bytes per wave", listing) // lanes,
            loop=main_loop(list(rdna.instructions(listing, lanes))),
        )
