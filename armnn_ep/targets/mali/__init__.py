"""Arm's Mali, under libmali or Mesa's Rusticl. No Mali has run it.

Its local memory is ordinary memory, so staging and barriers would only cost.
"""

import re
from dataclasses import dataclass

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.kernels.gemm.instructions import SIGNED_DOT, Instruction
from armnn_ep.kernels.target import ComputeUnit
from armnn_ep.targets.mobile import Mobile

ARM = 0x13B5  # its PCI vendor number, which Mesa gives. libmali gives the GPU's own number.
BIFROST = r"Mali-G(31|5[12]|7[126])\b"
ARM_DOT = SIGNED_DOT._replace(  # libmali's older spelling
    call="{c} + arm_dot(as_char4({a}), as_char4({b}))",
    preludes=("targets/mali/preludes/arm_dot",),
    needs_opencl_3=False,
)


@dataclass(frozen=True)
class Mali(Mobile):
    name = "mali"
    # A G610's core: clpeak finds 470 GFLOP/s on four at 1 GHz. It runs 1,024 threads of 64 registers.
    unit = ComputeUnit(multiply_adds=64, busy_items=512, registers=65536, local_bytes=0)
    item_registers = 64
    matrix_vector_registers = 40  # With 48, `make gpus` finds spills.

    @classmethod
    def recognises(cls, device: DeviceInfo) -> bool:
        return device.kind == "gpu" and (device.vendor_id == ARM or device.name.startswith("Mali"))

    @property
    def hides_strides(self) -> bool:
        return self.is_mesa

    @property
    def shares_only_its_own_memory(self) -> bool:
        return True  # under libmali too

    @property
    def dot(self) -> Instruction | None:
        if self.has("cl_arm_integer_dot_product_int8"):
            return ARM_DOT
        is_emulated = self.is_mesa and re.match(BIFROST, self.device.name)
        return None if is_emulated else super().dot


TARGET = Mali
