"""Finds the main loop in any GPU's machine code."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Instruction:
    """Or a label, which is issued 0 times."""

    mnemonic: str = ""
    issues: int = 0  # 0 for padding too, and more than 1 if it repeats
    multiply_adds: float = 0  # for one work-item: of floats, or in dot and matrix instructions
    label: str | None = None
    target: str | None = None  # the label that it may jump to
    falls_through: bool = True


@dataclass(frozen=True)
class Loop:
    instructions: int
    multiply_adds: float
    mnemonics: dict[str, int]  # the commonest first

    @property
    def density(self) -> float:
        """Multiply-adds per instruction."""
        return self.multiply_adds / self.instructions


def main_loop(code: Sequence[Instruction]) -> Loop | None:
    """Of those in which no inner loop multiplies, the one with the most multiply-adds, weighted by
    their density: an epilogue's exponentials may have more of them than the loop over K.
    """

    def multiply_adds(body: set[int]) -> float:
        return sum(code[place].multiply_adds for place in body)

    bodies = [body for body in _loops(code) if multiply_adds(body)]
    innermost = [body for body in bodies if not any(other < body for other in bodies)]
    if not innermost:
        return None
    # An edge's copy of a loop does as much, with bounds checks besides.
    body = max(innermost, key=lambda body: multiply_adds(body) ** 2 / len(body))
    counts: Counter[str] = Counter()
    for place in sorted(body):
        counts[code[place].mnemonic] += code[place].issues
    return Loop(counts.total(), multiply_adds(body), dict((+counts).most_common()))


def _loops(code: Sequence[Instruction]) -> list[set[int]]:
    """By the flow of control: compilers move blocks, so a jump backwards need not close a loop."""
    labels = {each.label: place for place, each in enumerate(code) if each.label}
    successors = [
        [place + 1] * (each.falls_through and place + 1 < len(code))
        + ([labels[each.target]] if each.target else [])
        for place, each in enumerate(code)
    ]
    predecessors: list[list[int]] = [[] for _ in code]
    for place, following in enumerate(successors):
        for successor in following:
            predecessors[successor].append(place)
    bodies: dict[int, set[int]] = {}
    for last, head in _back_edges(successors):
        body, waiting = bodies.setdefault(head, {head}), [last]
        while waiting:
            if (place := waiting.pop()) not in body:
                body.add(place)
                waiting += predecessors[place]
    return list(bodies.values())


def _back_edges(successors: Sequence[Sequence[int]]) -> Iterator[tuple[int, int]]:
    """Depth first, without recursion: a path has thousands of instructions."""
    seen, path = {0}, {0: iter(successors[0])}
    while path:
        place = next(reversed(path))
        successor = next(path[place], None)
        if successor is None:
            path.popitem()
        elif successor in path:
            yield place, successor
        elif successor not in seen:
            seen.add(successor)
            path[successor] = iter(successors[successor])
