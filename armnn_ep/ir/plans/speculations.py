"""What fast kernels take for granted about a run, which no guard on sizes can tell beforehand.

A kernel that finds a speculation false sets its bit after the error word. The run is then repeated
with a Plan that does without it, as all the partition's later Plans do.
"""

from enum import IntFlag

from armnn_ep.ir.errors import ArmNNError


class Speculation(IntFlag):
    FINITE = 1  # for arithmetic that would turn an infinity into NaN, such as Winograd's
    HALF_RANGE = 2  # for keeping as float16 what is computed as float32
    SHORT_WAITS = 4  # for the stages of a megakernel


_FINDINGS = {
    Speculation.FINITE: "a convolution met infinity or NaN",
    Speculation.HALF_RANGE: "a tensor is too large or too small for float16",
    Speculation.SHORT_WAITS: "a stage of a megakernel waited too long for the one before it",
}


class SpeculationFailed(ArmNNError):
    def __init__(self, speculations: Speculation) -> None:
        super().__init__(" and ".join(_FINDINGS[each] for each in speculations))
        self.speculations = speculations
