"""The primitive for work with an order to it: scatters, scans, sorts and recurrences."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeAlias

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import DType
from armnn_ep.ir.scalars import INT32, Scalar, scalar
from armnn_ep.ir.sizes import Index, Shape, Size
from armnn_ep.ir.tensors import Rewiring, Tensor, next_serial

Write: TypeAlias = tuple[Sequence[Size], Scalar]  # where, and what


@dataclass(eq=False)
class Repeat:
    times: Size


@dataclass(frozen=True, eq=False)
class Phase:
    """One launch. Its indices run in any order; each takes its own `steps` in order."""

    axes: Index
    shape: Shape
    step: Size
    steps: Scalar
    writes: list[tuple[Scalar, Scalar]]  # the element, and its new value
    ordered: bool
    keeps_largest: bool
    repeat: Repeat | None

    @property
    def expressions(self) -> tuple[Scalar, ...]:
        return self.steps, *(part for write in self.writes for part in write)


class Procedure(Tensor):
    """A tensor that is written in phases, which may read what earlier ones wrote.

    Its elements are undefined until written. Other tensors may read it only after its last phase.
    """

    def __init__(self, shape: Sequence[Size], dtype: DType) -> None:
        super().__init__(shape, dtype)
        self.phases: list[Phase] = []
        self._repeat: Repeat | None = None

    @property
    def expressions(self) -> tuple[Scalar, ...]:
        return tuple(part for each in self.phases for part in each.expressions)

    def _rewire(self, rewiring: Rewiring) -> None:
        self.phases = [
            replace(
                phase,
                steps=rewiring(phase.steps),
                writes=[(rewiring(element), rewiring(value)) for element, value in phase.writes],
            )
            for phase in self.phases
        ]

    def fill(self, element: Callable[[Index], Scalar]) -> None:
        self.each(self.shape, lambda i: (i, element(i)))

    def each(self, shape: Sequence[Size], write: Callable[[Index], Write]) -> None:
        """No index may write an element that another one reads or writes."""
        self._add(shape, lambda _: 1, lambda i, _: [write(i)])

    def in_order(
        self,
        shape: Sequence[Size],
        steps: Callable[[Index], Size],
        writes: Callable[[Index, Size], Sequence[Write]],
    ) -> None:
        """Like `each`, with steps that see what the steps before them wrote."""
        self._add(shape, steps, writes, ordered=True)

    def keep_largest(self, shape: Sequence[Size], write: Callable[[Index], Write]) -> None:
        """Indices may write the same element, which ends up as the largest value. For int32."""
        self._add(shape, lambda _: 1, lambda i, _: [write(i)], keeps_largest=True)

    @contextmanager
    def repeat(self, times: Size) -> Iterator[Size]:
        """The phases added inside run this often. Gives the number of the round."""
        self._repeat = Repeat(times)
        yield sizes.loop(times, is_round=True)
        self._repeat = None

    def _add(
        self,
        shape: Sequence[Size],
        steps: Callable[[Index], Size],
        writes: Callable[[Index, Size], Sequence[Write]],
        ordered: bool = False,
        keeps_largest: bool = False,
    ) -> None:
        axes = sizes.loops(shape)
        count = steps(axes)
        step = sizes.loop(count)
        if 0 not in (*shape, *self.shape, count):
            pairs = [(self[index], value.cast(self.dtype)) for index, value in writes(axes, step)]
            extents = tuple(map(sizes.opaque, shape))
            self.phases.append(
                Phase(
                    axes,
                    extents,
                    step,
                    scalar(count, INT32),
                    pairs,
                    ordered,
                    keeps_largest,
                    self._repeat,
                )
            )
            self.serial = next_serial()
