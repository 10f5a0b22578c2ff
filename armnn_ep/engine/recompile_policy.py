"""Decides what a partition's next Plan is made for, so that their number stays small."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from armnn_ep.ir.graph import Value
from armnn_ep.ir.plans.example import Example, Generality, Sample

# A decoder needs three: for a prompt, for one token, and for several after a past.
MAX_SPECIALISED = 3
MAX_IMPROVEMENTS = 16  # in the background; sizes that roam must not keep a core busy for ever


class RecompilePolicy:
    def __init__(self) -> None:
        self.improvements = 0
        self._specialised = 1  # the first
        self._sizes: dict[tuple[int, int], set[int]] = {}  # by input and axis; 2 stands for more

    def note(self, shapes: Sequence[Sequence[int]]) -> None:
        for number, shape in enumerate(shapes):
            for axis, size in enumerate(shape):
                self._sizes.setdefault((number, axis), set()).add(min(size, 2))

    def for_new_case(self, cached: Iterable[Example]) -> Generality:
        """For inputs that no Plan fits, or only a fully dynamic Plan. Earlier sessions' cases count too."""
        cases = {
            tuple(min(size, 2) for shape in example.shapes for size in shape)
            for example in cached
            if example.generality == Generality.SPECIALISED
        }
        self._specialised = max(self._specialised, len(cases)) + 1
        return (
            Generality.SPECIALISED if self._specialised <= MAX_SPECIALISED else Generality.DYNAMIC
        )

    def with_steady_axes(self, samples: Sequence[Sample]) -> list[Sample]:
        def steady(number: int, sample: Sample) -> tuple[int, ...]:
            axes = range(len(sample.shape))
            return tuple(a for a in axes if self._sizes.get((number, a)) in ({0}, {1}))

        return [replace(sample, steady=steady(n, sample)) for n, sample in enumerate(samples)]


def with_one_token(
    prompt: Sequence[Sample], inputs: Sequence[Value], token_axis: tuple[int, int]
) -> list[Sample]:
    """What follows a decoder's prompt: a size of 1 on this axis, and on those of the same name."""
    sizes = {(n, a): size for n, v in enumerate(inputs) for a, size in enumerate(v.shape or ())}
    name = sizes.get(token_axis)
    ones = {token_axis} | {at for at in sizes if isinstance(name, str) and sizes[at] == name}
    return [
        replace(each, shape=tuple(1 if (n, a) in ones else s for a, s in enumerate(each.shape)))
        for n, each in enumerate(prompt)
    ]
