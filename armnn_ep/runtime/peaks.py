"""Measures the most that a device's memory and plain arithmetic can do."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from armnn_ep.runtime.devices import Device

_SOURCE = Path(__file__).with_suffix(".cl").read_text("utf-8")
_MULTIPLY_ADDS = 32  # of vectors, in a round of the kernel
_MAX_BYTES = 2**28  # larger than caches
_SECONDS = 0.02  # that a timed batch lasts: well short of what makes a driver kill a kernel


@dataclass(frozen=True)
class Peaks:
    bytes_per_second: float  # read and written
    float32_flops_per_second: float
    float16_flops_per_second: float | None


def measure_peaks(device: Device) -> Peaks:
    info, queue = device.info, cl.CommandQueue(device.context)
    size = 1 << (min(_MAX_BYTES, info.max_buffer, info.global_memory // 16).bit_length() - 1)
    buffers = [cl.Buffer(device.context, cl.mem_flags.READ_WRITE, size) for _ in range(2)]
    cl.enqueue_fill_buffer(queue, buffers[0], np.uint16(0x3800), 0, size)  # below 1 as any type
    width = min(16, max(4, info.vector_width))

    def built(options: str) -> Any:
        return cl.Program(device.context, _SOURCE).build(f"-w {options}", cache_dir=False)

    def flops(program: Any) -> float:
        kernel, rounds = program.multiply_add, 4
        items = min(size // (4 * width), info.compute_units * 4096)
        while (seconds := _seconds(queue, kernel, items, *buffers, np.int32(rounds))) < _SECONDS:
            rounds *= 4
        return 2 * _MULTIPLY_ADDS * width * rounds * items / seconds

    floats = built(f"-DVECTOR=float{width}")
    return Peaks(
        2 * size / _seconds(queue, floats.copy, size // (4 * width), *buffers, launches=8),
        flops(floats),
        flops(built(f"-DVECTOR=half{width} -DHALF")) if "cl_khr_fp16" in info.extensions else None,
    )


def _seconds(queue: Any, kernel: Any, items: int, *arguments: Any, launches: int = 1) -> float:
    """Of one launch, in the best of a few batches."""
    kernel.set_args(*arguments)
    times = []
    for _ in range(4):
        start = time.perf_counter()
        for _ in range(launches):
            cl.enqueue_nd_range_kernel(queue, kernel, (items,), None)
        queue.finish()
        times.append((time.perf_counter() - start) / launches)
    return min(times)
