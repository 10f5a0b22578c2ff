"""Has kernels count the work-items that reach their end, where the driver hides a killed job.

The replay loop compares that count with what it launched.
"""

from dataclasses import replace

from armnn_ep.compiler.backend.generate_kernels import KernelGraph
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target

# In these, a work-item's loops end by its own data, so the first cannot speak for its group.
UNEVEN_FAMILIES = ("serial",)


def count_finished_items(kernels: KernelGraph, target: Target) -> KernelGraph:
    if not target.hides_killed_jobs:
        return kernels
    return replace(kernels, kernels=tuple(map(_counting, kernels.kernels)))


def _counting(kernel: Kernel) -> Kernel:
    def body(error_word: str) -> str:
        count = f"if (get_local_id(0) == 0) atomic_add({error_word} + 2, {kernel.group_size});"
        if kernel.family in UNEVEN_FAMILIES:
            count = f"atomic_inc({error_word} + 2);"
        return kernel.body.replace("return;", f"{{ {count} return; }}") + f"\n{count}"

    return kernel.reporting(body)
