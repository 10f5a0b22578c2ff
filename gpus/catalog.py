"""Each GPU's compiler, by the name that `--for` knows the GPU by."""

from gpus.compilers.freedreno import Freedreno
from gpus.compilers.interface import Compiler
from gpus.compilers.iris import Iris
from gpus.compilers.ocloc import Ocloc
from gpus.compilers.panfrost import Panfrost
from gpus.compilers.radeonsi import Radeonsi
from gpus.compilers.rocm import Rocm

GPUS: dict[str, Compiler] = {
    "mali-g52": Panfrost("7212"),
    "mali-g610": Panfrost("a867"),
    "adreno-660": Freedreno("660"),
    "intel-xe": Ocloc("tgllp"),
    "intel-arc": Ocloc("dg2"),
    "intel-battlemage": Ocloc("bmg"),
    "intel-xe-rusticl": Iris("9a49"),
    "amd-rdna2": Rocm("gfx1030"),
    "amd-rdna3": Rocm("gfx1100"),
    "amd-rdna4": Rocm("gfx1201"),
    "amd-rdna2-rusticl": Radeonsi("navi21"),
    "amd-rdna3-rusticl": Radeonsi("navi31"),
}
