"""Qualcomm's Adreno, under its own driver or Mesa's Rusticl. No Adreno has run it."""

from dataclasses import dataclass

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.plans.settings import Switch
from armnn_ep.kernels.gemm.instructions import MIXED_DOT, Instruction
from armnn_ep.kernels.target import ComputeUnit
from armnn_ep.targets.mobile import Mobile

QUALCOMM = 0x5143  # the number that both drivers give
QUALCOMM_DOT = MIXED_DOT._replace(  # Its signed operand comes first.
    call="qcom_dot8_acc(as_uint({b}), as_uint({a}), {c})",
    preludes=("targets/adreno/preludes/dot_product8",),
    needs_opencl_3=False,
)


@dataclass(frozen=True)
class Adreno(Mobile):
    name = "adreno"
    # Round numbers for one of an a660's three shader processors, from its 1.5 TFLOP/s or so.
    unit = ComputeUnit(multiply_adds=256, busy_items=2048, registers=65536, local_bytes=32768)
    # A work-item may take 192 registers, but then too few waves run to hide their waits.
    float_tiles = ((4, 8, 4), (4, 4, 8), (8, 4, 4), (1, 8, 8))
    half_tiles = ((4, 8, 8), (8, 8, 4), (4, 16, 4), (1, 16, 8))
    byte_tiles = ((4, 8, 16), (4, 4, 16), (2, 8, 16), (1, 8, 16))

    @classmethod
    def recognises(cls, device: DeviceInfo) -> bool:
        return device.kind == "gpu" and (device.vendor_id == QUALCOMM or "Adreno" in device.name)

    @property
    def priors(self) -> Switch:
        return Switch.IMAGES | Switch.SUB_GROUPS

    @property
    def preludes(self) -> tuple[str, ...]:
        needs_fma = self.is_mesa and not self.device.float64
        return (*super().preludes, *["targets/adreno/preludes/split_fma"] * needs_fma)

    @property
    def dot(self) -> Instruction | None:
        """Mesa emulates the signed one."""
        if self.has("cl_khr_integer_dot_product"):
            return MIXED_DOT
        return QUALCOMM_DOT if self.has("cl_qcom_dot_product8") else None


TARGET = Adreno
