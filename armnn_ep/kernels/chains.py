"""Chains: brief kernels that share one launch, since a launch takes longer than their work.

Each kernel is a link, whose groups wait on the device for those of the link before.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.assumptions import Assumption
from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.plan import MOST_LINKS
from armnn_ep.kernels.signature import Kernel, hashed_name, render

# For each compute unit. A link's groups start wherever there is room, and so less evenly than in a
# launch of their own. That costs more than it saves unless they are brief.
MOST_GROUPS, MOST_BYTES = 4, 96 * 1024
MOST_OPERATIONS, TENSOR_CORE_GAIN = 500_000, 20


def is_brief(operations: int, on_tensor_cores: bool, device: DeviceInfo) -> bool:
    most = MOST_OPERATIONS * (TENSOR_CORE_GAIN if on_tensor_cores else 1)
    return device.chains and operations <= most * device.compute_units


def can_link(kernel: Kernel, device: DeviceInfo) -> bool:
    return (
        is_brief(sizes.hint(kernel.operations), "tensor_cores" in kernel.family, device)
        and sizes.hint(kernel.groups) <= MOST_GROUPS * device.compute_units
        and sizes.hint(kernel.bytes) <= MOST_BYTES * device.compute_units
        and not kernel.states_group_size
    )


def longest(kernels: Sequence[Kernel], device: DeviceInfo) -> int:
    """How many of them, from the first on, can be one chain."""
    arguments, is_large, is_crowded = 1, False, False
    for count, kernel in enumerate(kernels[:MOST_LINKS]):
        arguments += 1 + len(kernel.all_slots)
        # Every group takes as much local memory as the largest, which may leave room for one a unit.
        is_large |= 16 * _chunks(kernel) > 2 * device.local_memory
        is_crowded |= sizes.hint(kernel.groups) > device.compute_units
        if 8 * arguments > device.max_argument_bytes or (is_large and is_crowded):
            return max(count, 1)
    return min(len(kernels), MOST_LINKS)


def write(kernels: Sequence[Kernel], arguments: Sequence[Sequence[int]]) -> tuple[str, str]:
    """The chain's name and source. `arguments` numbers those of each link; 0 is the error word.

    The chain takes, for each link, the count of groups up to its end, and then all these arguments.
    """
    types = {0: "global void *"} | {
        number: "global void *" if "*" in slot.type else f"{slot.type} "
        for kernel, numbers in zip(kernels, arguments, strict=True)
        for slot, number in zip(kernel.all_slots, numbers, strict=True)
    }
    cases: dict[str, _Case] = {}
    for link, kernel in enumerate(kernels):
        cases.setdefault(kernel.name, _Case(kernel, {})).links[link] = arguments[link]
    source = render(
        "chains",
        cases=cases.values(),
        length=len(kernels),
        types=types,
        short_waits=int(Assumption.SHORT_WAITS),
        pool=max(1, *map(_chunks, kernels)),
        alignment=max([16, *(a.alignment for kernel in kernels for a in kernel.local_arrays)]),
    )
    families = dict.fromkeys(kernel.family for kernel in kernels)
    name = hashed_name("_".join(["chain", *families]), source)
    return name, source.replace("@", name)


def _chunks(kernel: Kernel) -> int:
    return sum(array.chunks for array in kernel.local_arrays)


class _Case(NamedTuple):
    """The links of one kernel share its code, which keeps the build short."""

    kernel: Kernel
    links: dict[int, Sequence[int]]  # and their arguments

    @property
    def definition(self) -> str:
        places, start = [], 0
        for array in sorted(self.kernel.local_arrays, key=lambda array: -array.alignment):
            pointer = f"local {array.type} *"
            places.append(f"{pointer}const {array.name} = ({pointer})(pool + {start});")
            start += array.chunks
        return self.kernel.definition("group", places, "int group", "local uint4 *pool")

    @property
    def arguments(self) -> Iterator[str]:
        for numbers in zip(*self.links.values(), strict=True):
            pairs = zip(self.links, numbers, strict=True)
            others = (
                f"place.link == {link} ? argument{n} : " for link, n in pairs if n != numbers[0]
            )
            yield f"{''.join(others)}argument{numbers[0]}"
