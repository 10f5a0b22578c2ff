"""Cuts a series of launches into chains, such that what repeats in a network is built only once."""

import functools
import itertools
from collections.abc import Hashable, Iterator, Sequence

from armnn_ep.compiler.program import Program
from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.plan import Argument, Cost, ErrorWord, Launch, Number, Op
from armnn_ep.kernels import chains
from armnn_ep.kernels.signature import Kernel

SHORTEST_REPEAT = 5  # links; the host takes about as long to launch them as the device to run them


def chained(
    kernels: Sequence[Kernel], launches: Sequence[Launch], program: Program, device: DeviceInfo
) -> Iterator[Launch]:
    pairs = zip(kernels, launches, strict=True)
    known: set[tuple[str, ...]] = set()
    for can_link, run in itertools.groupby(pairs, lambda pair: chains.can_link(pair[0], device)):
        kernels, launches = zip(*run, strict=True)
        if not can_link:
            yield from launches
            continue
        for cut in _cuts(kernels, known, device):
            links = launches[cut]
            yield _join(kernels[cut], links, program) if len(links) > 1 else links[0]


def _cuts(
    kernels: Sequence[Kernel], known: set[tuple[str, ...]], device: DeviceInfo
) -> Iterator[slice]:
    names = tuple(kernel.name for kernel in kernels)

    def fitting(start: int) -> range:
        """The ends that a chain from here may have."""
        return range(start + 1, start + 1 + chains.longest(kernels[start:], device))

    def repeat(start: int) -> int | None:
        """The end of a chain from here that has come before, or comes again straight after."""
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


def _join(kernels: Sequence[Kernel], links: Sequence[Launch], program: Program) -> Launch:
    # Memory is passed once, which makes the launch cheaper. Numbers may be equal only by chance.
    shared: dict[Hashable, tuple[int, Argument]] = {ErrorWord(): (0, ErrorWord())}

    def number(argument: Argument) -> int:
        key = object() if isinstance(argument, Number) else argument
        return shared.setdefault(key, (len(shared), argument))[0]

    name, source = chains.write(kernels, [list(map(number, link.arguments)) for link in links])
    add, larger = (functools.partial(program.emit, op) for op in (Op.ADD, Op.MAX))
    ends = list(itertools.accumulate((link.groups for link in links), add))
    costs = zip(*(link.cost for link in links), strict=True)
    return Launch(
        name=name,
        source=source,
        arguments=(*(Number(end, 4) for end in ends), *(a for _, a in shared.values())),
        groups=ends[-1],
        group_size=max(link.group_size for link in links),
        nodes=tuple(node for link in links for node in link.nodes),
        cost=Cost(*map(functools.reduce, (add, add, larger), costs)),
        links=tuple(links),
    )
