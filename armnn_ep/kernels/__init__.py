"""OpenCL C for fused work. `generate` picks a schedule for a job and writes its kernels."""

from armnn_ep.kernels import elements, matmul, rows, steps
from armnn_ep.kernels.jobs import Contraction, Job, Steps
from armnn_ep.kernels.signature import Kernel
from armnn_ep.kernels.targets import Target


def generate(job: Job, target: Target, copies: int = 1) -> list[Kernel]:
    """`copies` is how many such jobs will share the launch."""
    if isinstance(job, Contraction):
        return matmul.generate(job, target, copies)
    if isinstance(job, Steps):
        return [steps.generate(job, target)]
    return [(rows if rows.suits(job, target) else elements).generate(job, target)]
