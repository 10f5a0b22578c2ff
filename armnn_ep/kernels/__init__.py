"""OpenCL C for fused work. `generate` picks a schedule for a job and writes its kernels."""

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.kernels import blocks, elements, rows, steps, tiles
from armnn_ep.kernels.jobs import Contraction, Job, Kernel, Steps
from armnn_ep.kernels.targets import target_for


def generate(job: Job, device: DeviceInfo) -> list[Kernel]:
    target = target_for(device)
    if isinstance(job, Contraction):
        return (tiles if target.local_tiles else blocks).generate(job, target)
    if isinstance(job, Steps):
        return [steps.generate(job, target)]
    return [(rows if rows.suits(job, target) else elements).generate(job, target)]
