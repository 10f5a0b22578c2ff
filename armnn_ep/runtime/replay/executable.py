"""A Plan with its kernels built and its weights on the device. Concurrent runs share it."""

from collections.abc import Mapping
from typing import Any

import pyopencl as cl

from armnn_ep.ir.errors import KernelRefused
from armnn_ep.ir.plans.plan import Plan, Weight
from armnn_ep.runtime.memory.allocator import Allocation
from armnn_ep.runtime.native import ffi, handle
from armnn_ep.runtime.programs.builder import Program


def instructions_of(plan: Plan) -> Any:
    return ffi.new("Instruction[]", plan.program)


class Executable:
    def __init__(
        self,
        plan: Plan,
        programs: Mapping[str, Program],  # by kernel
        weights: Mapping[Weight, Allocation],
    ) -> None:
        for name, size in {launch.name: launch.group_size for launch in plan.launches}.items():
            if size > programs[name].largest_group(name):
                raise KernelRefused(f"{name} cannot run in groups of {size}", size)
        self.plan, self.programs, self.weights = plan, programs, weights
        self._images = {w: _image(a, w.texels) for w, a in weights.items() if w.texels}
        # What a kernel is given for each weight.
        self.slots = {w: a.slot for w, a in weights.items()} | {
            w: ffi.new("void **", handle(image)) for w, image in self._images.items()
        }
        self.instructions = instructions_of(plan)
        self.origin = "a Plan from the compiled model"
        self.is_checked = False  # against the CPU provider, or on samples


def _image(allocation: Allocation, texels: int) -> cl.Image:
    buffer, words = allocation.buffer, (cl.channel_order.RGBA, cl.channel_type.UNSIGNED_INT32)
    try:
        return cl.create_image(
            buffer.context, cl.mem_flags.READ_ONLY, cl.ImageFormat(*words), (texels,), buffer=buffer
        )
    except cl.Error as error:
        raise KernelRefused(f"a weight cannot be read as an image: {error}") from None
