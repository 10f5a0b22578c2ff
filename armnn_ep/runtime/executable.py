"""A Plan with its program built and its weights on the device. Concurrent runs share it."""

from collections.abc import Callable

from armnn_ep.ir.errors import KernelRefused
from armnn_ep.ir.graph import Array
from armnn_ep.ir.plan import Plan, Weight
from armnn_ep.runtime.native import ffi
from armnn_ep.runtime.programs import Program
from armnn_ep.runtime.weights import Weights


class Executable:
    def __init__(
        self,
        plan: Plan,
        program: Program | None,
        weights: Weights,
        packed: Callable[[Weight], Array],
    ) -> None:
        for name, size in {launch.name: launch.group_size for launch in plan.launches}.items():
            if program and size > program.largest_group(name):
                raise KernelRefused(f"{name} cannot run in groups of {size}", size)
        self.plan, self.program = plan, program
        self.instructions = ffi.new("Instruction[]", [tuple(step) for step in plan.program])
        used = [
            *(a for launch in plan.launches for a in launch.arguments),
            *(port.memory for port in plan.ports),
        ]
        self.weights = {w: weights.upload(w, packed) for w in used if isinstance(w, Weight)}
