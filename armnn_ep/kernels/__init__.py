"""OpenCL C for fused work. `generate` picks a schedule for a job and writes its kernels."""

from collections.abc import Sequence

from armnn_ep.kernels import elements, matmul, rows, steps, strips
from armnn_ep.kernels.jobs import Buffer, Contraction, Job, Steps
from armnn_ep.kernels.signature import Kernel, Signature
from armnn_ep.kernels.targets import Target


def generate(job: Job, target: Target, copies: int = 1) -> list[Kernel]:
    """`copies` is how many such jobs will share the launch."""
    if job.store.extremes:
        target = target.without_local_memory(16)
    if isinstance(job, Contraction):
        return matmul.generate(job, target, copies)
    if isinstance(job, Steps):
        return [steps.generate(job, target)]
    if rows.suits(job, target):
        return [rows.generate(job, target)]
    if strip := strips.choose_strip(job, target):
        return [strips.generate(job, strip, target)]
    return [elements.generate(job, target)]


def clearing(extremes: Sequence[Buffer]) -> Kernel:
    """Sets them to zero, for later kernels to raise."""
    signature = Signature()
    body = "\n".join(f"{signature.name(buffer, writes=True)}[item_id] = 0;" for buffer in extremes)
    return signature.finish("clearing", body, 1, 2)
