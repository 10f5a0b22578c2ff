"""Each GPU's compiler, by the name that `--for` knows the GPU by."""

from gpus.compilers.interface import Compiler
from gpus.compilers.panfrost import Panfrost

GPUS: dict[str, Compiler] = {
    "mali-g52": Panfrost("7212"),
    "mali-g610": Panfrost("a867"),
}
