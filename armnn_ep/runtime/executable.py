"""A Plan with its programs built and its weights on the device. Concurrent runs share it."""

from collections.abc import Mapping
from typing import Any

from armnn_ep.ir.errors import KernelRefused
from armnn_ep.ir.plan import Plan, Weight
from armnn_ep.ir.tensors import Constant
from armnn_ep.runtime.native import ffi, library
from armnn_ep.runtime.programs import BuiltKernel
from armnn_ep.runtime.weights import Weights


class Executable:
    def __init__(
        self,
        plan: Plan,
        kernels: Mapping[str, BuiltKernel],
        weights: Weights,
        constants: Mapping[str, Constant],
    ) -> None:
        for launch in plan.launches:
            if launch.group_size > max(kernels[launch.name].largest_group, 1):
                raise KernelRefused(
                    f"{launch.name} cannot run in groups of {launch.group_size}", launch.group_size
                )
        self.plan, self.kernels = plan, kernels
        self.program = ffi.new("Instruction[]", [tuple(step) for step in plan.program])
        used = [
            *(a for launch in plan.launches for a in launch.arguments),
            *(t.memory for t in plan.outputs),
        ]
        self.weights = {w: weights.upload(w, constants) for w in used if isinstance(w, Weight)}

    def block_sizes(self, inputs: Any) -> list[int] | None:
        """The memory that these HostTensors need, or None if they fail a guard."""
        registers = ffi.new("int64_t[]", len(self.program))
        if not library.replay_evaluate(self.program, len(self.program), inputs, registers):
            return None
        return [registers[block] for block in self.plan.blocks]
