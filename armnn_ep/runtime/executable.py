"""A Plan with its program built and its weights on the device. Concurrent runs share it."""

from collections.abc import Mapping

from armnn_ep.ir.errors import KernelRefused
from armnn_ep.ir.plan import Plan, Weight
from armnn_ep.runtime.allocator import Allocation
from armnn_ep.runtime.native import ffi
from armnn_ep.runtime.programs import Program


class Executable:
    def __init__(
        self,
        plan: Plan,
        program: Program | None,
        weights: Mapping[Weight, Allocation],
    ) -> None:
        for name, size in {launch.name: launch.group_size for launch in plan.launches}.items():
            if program and size > program.largest_group(name):
                raise KernelRefused(f"{name} cannot run in groups of {size}", size)
        self.plan, self.program, self.weights = plan, program, weights
        self.instructions = ffi.new("Instruction[]", [tuple(step) for step in plan.program])
