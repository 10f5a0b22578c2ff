"""Matmul, convolution and attention: one description, and a schedule for each kind of device."""

import dataclasses

from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import Replacement, arithmetic_type, fold
from armnn_ep.kernels import elements
from armnn_ep.kernels.jobs import Buffer, Contraction, Space, Store, Sweep, load
from armnn_ep.kernels.matmul import attention, blocks, tensor_cores, tensor_maps, tiles, warpgroups
from armnn_ep.kernels.matmul.ranking import choose_schedule
from armnn_ep.kernels.signature import Kernel
from armnn_ep.kernels.targets import Target


def generate(job: Contraction, target: Target, copies: int) -> list[Kernel]:
    if job.softmax:
        return [attention.generate(job, target)]
    problem, schedule = choose_schedule(job, target, copies)
    result = job.batch + job.rows + job.columns
    parts, finish = Space.of([sizes.loop(schedule.parts)], [schedule.parts]), []
    if parts:  # Too few tiles to fill the device: sum parts of the depth apart, then add them up.
        partial = Buffer(arithmetic_type(job.total.dtype), schedule.parts * result.count)
        total = fold(
            "add", parts.extents, lambda part: load(partial, part[0] * result.count + result.flat)
        )
        value = Replacement({job.total: total.cast(job.total.dtype)})(job.store.value)
        adder = elements.generate(
            Sweep(result, Space(), dataclasses.replace(job.store, value=value)), target
        )
        finish.append(
            dataclasses.replace(adder, ends_split_sum=True, choice=(problem, schedule.name))
        )
        job = dataclasses.replace(job, store=Store(partial, (parts + result).flat, job.total))
    if schedule.family == "blocks":
        kernel = blocks.generate(job, schedule, target)
    elif schedule.family == "maps":
        kernel = tensor_maps.generate(job, schedule, max(target.device.compute_units // copies, 1))
    elif schedule.family == "tiles":
        kernel = tiles.generate(job, schedule, parts)
    elif schedule.family == "warpgroups":
        kernel = warpgroups.generate(job, schedule, parts)
    else:
        kernel = tensor_cores.generate(job, schedule, parts, target)
    operations = 2 * result.count * job.depth.count
    return [
        dataclasses.replace(kernel, operations=operations, choice=(problem, schedule.name)),
        *finish,
    ]
