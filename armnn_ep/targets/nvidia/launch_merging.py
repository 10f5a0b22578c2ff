"""Cuts launch-bound kernels into megakernels, such that what repeats in a network is built once."""

import itertools
from collections.abc import Iterator, Sequence

from armnn_ep.ir import sizes
from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.plans.plan import Launch
from armnn_ep.ir.plans.size_program import SizeProgram
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target
from armnn_ep.targets.nvidia import costs, megakernel, mma, persistent

# For each compute unit. A stage's groups start wherever there is room, and so less evenly than in a
# launch of their own. These limits keep a stage to a few microseconds, about what a launch costs.
MAX_GROUPS, MAX_BYTES, MAX_OPERATIONS = 4, 96 * 1024, 500_000
MAX_BYTES_PER_ITEM = 256  # outside loops: a few vectors of each operand
SHORTEST_REPEAT = 5  # stages; the host takes about as long to launch them as the device to run them


def merged(
    kernels: Sequence[Kernel], launches: Sequence[Launch], program: SizeProgram, target: Target
) -> Iterator[Launch]:
    device = target.device
    if persistent.can_join(kernels):
        is_persistent = persistent.can_persist(kernels, target)
        if is_persistent or all(_is_short(kernel, device) for kernel in kernels):
            yield persistent.joined(kernels, launches, program, is_persistent)
            return
    pairs = zip(kernels, launches, strict=True)
    known: set[tuple[str, ...]] = set()
    for can_merge, run in itertools.groupby(pairs, lambda pair: _is_launch_bound(pair[0], device)):
        kernels, launches = zip(*run, strict=True)
        if not can_merge:
            yield from launches
            continue
        for cut in _cuts(kernels, known, device):
            stages = launches[cut]
            yield megakernel.joined(kernels[cut], stages, program) if stages[1:] else stages[0]


def is_little(operations: float, device: DeviceInfo) -> bool:
    return operations <= MAX_OPERATIONS * device.compute_units


def _is_short(kernel: Kernel, device: DeviceInfo) -> bool:
    speed = costs.TENSOR_CORE_SPEED if mma.PRELUDE in kernel.preludes else 1
    return (
        is_little(sizes.hint(kernel.operations) / speed, device)
        and sizes.hint(kernel.groups) <= MAX_GROUPS * device.compute_units
        and not kernel.states_group_size
        and kernel.family != "cooperative"  # Only the data says how long its loops are.
    )


def _moved_bytes(kernel: Kernel) -> int:
    """A kernel that adds to a cache, or attends to it, touches only a part."""
    whole = sizes.hint(kernel.bytes)
    if kernel.family not in ("pointwise", "flash_decoding"):
        return whole
    items = sizes.hint(kernel.groups) * kernel.group_size
    return min(whole, items * MAX_BYTES_PER_ITEM + 2 * sizes.hint(kernel.operations))


def _is_launch_bound(kernel: Kernel, device: DeviceInfo) -> bool:
    is_small = _moved_bytes(kernel) <= MAX_BYTES * device.compute_units
    return is_small and _is_short(kernel, device)


def _longest(kernels: Sequence[Kernel], device: DeviceInfo) -> int:
    """How many of them, from the first on, can be one megakernel."""
    arguments, is_large, is_crowded = 1, False, False
    for count, kernel in enumerate(kernels[: megakernel.MAX_STAGES]):
        arguments += 1 + len(kernel.all_declarations)
        # Every group takes as much local memory as the largest, which may leave room for one a unit.
        is_large |= 16 * megakernel.local_chunks(kernel) > 2 * device.local_memory
        is_crowded |= sizes.hint(kernel.groups) > device.compute_units
        if 8 * arguments > device.max_argument_bytes or (is_large and is_crowded):
            return max(count, 1)
    return min(len(kernels), megakernel.MAX_STAGES)


def _cuts(
    kernels: Sequence[Kernel], known: set[tuple[str, ...]], device: DeviceInfo
) -> Iterator[slice]:
    names = tuple(kernel.name for kernel in kernels)

    def fitting(start: int) -> range:
        """The ends that a megakernel from here may have."""
        return range(start + 1, start + 1 + _longest(kernels[start:], device))

    def repeat(start: int) -> int | None:
        """The end of a megakernel from here that has come before, or comes again straight after."""
        ends = fitting(start)[SHORTEST_REPEAT - 1 :]
        before = (end for end in reversed(ends) if names[start:end] in known)
        again = (end for end in ends if names[start:end] == names[end : 2 * end - start])
        return next(itertools.chain(before, again), None)

    start = 0
    while start < len(names):
        ends = fitting(start)
        end = repeat(start) or next(filter(repeat, ends), ends[-1])
        known.add(names[start:end])
        yield slice(start, end)
        start = end
