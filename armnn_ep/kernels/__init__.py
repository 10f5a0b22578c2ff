"""OpenCL C that every target shares. `generate` picks a family for a loop nest and runs it."""

from dataclasses import replace

from armnn_ep.ir.graphs.nests import AttentionNest, GemmNest, Nest, ParallelNest, SerialNest
from armnn_ep.kernels import attention, gemm, min_max
from armnn_ep.kernels.elementwise import pointwise, serial, sliding_window
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.reductions import recurrent_step, reduction
from armnn_ep.kernels.reductions.reduction_loops import operations_in_loops
from armnn_ep.kernels.target import Target


def generate(nest: Nest, target: Target, copies: int = 1) -> list[Kernel]:
    """`copies` is how many such nests will share the launch."""
    kernels = _generate(nest, target, copies)
    if target.needs_group_sizes:
        return [replace(kernel, states_group_size=True) for kernel in kernels]
    return kernels


def _generate(nest: Nest, target: Target, copies: int) -> list[Kernel]:
    if nest.store.min_max:
        target = replace(target, reserved_local_bytes=min_max.LOCAL_BYTES)
    if isinstance(nest, AttentionNest):
        return attention.generate(nest, target)
    if isinstance(nest, GemmNest):
        return gemm.generate(nest, target, copies)
    return [replace(_generate_loops(nest, target), operations=operations_in_loops(nest))]


def _generate_loops(nest: ParallelNest | SerialNest, target: Target) -> Kernel:
    if isinstance(nest, SerialNest):
        return serial.generate(nest, target)
    if slicing := recurrent_step.choose_slicing(nest, target):
        return recurrent_step.generate(nest, slicing, target)
    if reduction.suits(nest, target):
        return reduction.generate(nest, target)
    if not (chosen := sliding_window.choose_tile(nest, target)):
        return pointwise.generate(nest, target)
    if chosen.form:
        return chosen.marked(sliding_window.generate(nest, chosen.form, target))
    return chosen.marked(pointwise.generate(nest, target))
