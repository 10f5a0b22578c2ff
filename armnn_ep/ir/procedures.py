"""The primitive for work with an order to it: scatters, scans, sorts and recurrences."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeAlias

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import DType
from armnn_ep.ir.guards import holds
from armnn_ep.ir.scalars import INT32, Scalar, scalar
from armnn_ep.ir.sizes import Index, Shape, Size
from armnn_ep.ir.tensors import Rewiring, Tensor, next_serial

Write: TypeAlias = tuple[Sequence[Size], Scalar]  # where, and what

ONE_GROUP = 4096  # Up to this length of a row, a launch for each round costs more than it gains.


def suits_one_group(length: Size) -> bool:
    """Whether a row should stay together. That is right for any length, but slow on a long one."""
    return sizes.hint(length) <= ONE_GROUP and holds(length <= 16 * ONE_GROUP)


@dataclass(eq=False)
class Repeat:
    times: Size


@dataclass(frozen=True, eq=False)
class Phase:
    """One launch. Its indices run in any order; each takes its own `steps` in order.

    A step makes the `writes`. Or it runs the `inner` phases, whose indices a work-group shares out.
    """

    axes: Index
    shape: Shape
    step: Size
    steps: Scalar
    writes: Sequence[tuple[Scalar, Scalar]] = ()  # the element, and its new value
    ordered: bool = True
    keeps_largest: bool = False
    repeat: Repeat | None = None
    inner: Sequence["Phase"] = ()
    live: Scalar | None = None  # how many of an inner phase's indices run, if not all

    @property
    def expressions(self) -> tuple[Scalar, ...]:
        return (
            self.steps,
            *(part for write in self.writes for part in write),
            *(part for phase in self.inner for part in phase.expressions),
            *(() if self.live is None else (self.live,)),
        )

    @property
    def innermost(self) -> list["Phase"]:
        """The inner phases that write."""
        return [each for phase in self.inner for each in phase.innermost or [phase]]

    def with_expressions(self, new: Iterator[Scalar]) -> "Phase":
        return replace(
            self,
            steps=next(new),
            writes=[(next(new), next(new)) for _ in self.writes],
            inner=[phase.with_expressions(new) for phase in self.inner],
            live=None if self.live is None else next(new),
        )


class Procedure(Tensor):
    """A tensor that is written in phases, which may read what earlier ones wrote.

    Its elements are undefined until written. Other tensors may read it only after its last phase.
    """

    def __init__(self, shape: Sequence[Size], dtype: DType) -> None:
        super().__init__(shape, dtype)
        self.phases: list[Phase] = []
        self._repeat: Repeat | None = None
        self._rows: tuple[Index, Shape] = (), ()  # that every phase also runs over
        self._inner: list[list[Phase]] = []  # of the phases that are open

    @property
    def expressions(self) -> tuple[Scalar, ...]:
        return tuple(part for each in self.phases for part in each.expressions)

    def _rewire(self, rewiring: Rewiring) -> None:
        self.phases = [p.with_expressions(map(rewiring, p.expressions)) for p in self.phases]

    def fill(self, element: Callable[[Index], Scalar]) -> None:
        self.each(self.shape, lambda i: (i, element(i)))

    def each(
        self, shape: Sequence[Size], write: Callable[[Index], Write], live: Size | None = None
    ) -> None:
        """No index may write an element that another one reads or writes.

        Where a row stays together, `live` may say that only its first so many indices run.
        """
        self._add(shape, lambda _: 1, lambda i, _: [write(i)], live)

    def in_order(
        self,
        shape: Sequence[Size],
        steps: Callable[[Index], Size],
        writes: Callable[[Index, Size], Sequence[Write]],
        live: Size | None = None,
    ) -> None:
        """Like `each`, with steps that see what the steps before them wrote."""
        self._add(shape, steps, writes, live, ordered=True)

    def keep_largest(self, shape: Sequence[Size], write: Callable[[Index], Write]) -> None:
        """Indices may write the same element, which ends up as the largest value. For int32."""
        self._add(shape, lambda _: 1, lambda i, _: [write(i)], None, keeps_largest=True)

    @contextmanager
    def for_rows(self, shape: Sequence[Size], together: bool) -> Iterator[Index]:
        """The phases added inside run for each row, and touch nothing that other rows write.

        A row that stays `together` has one work-group for all its phases, which makes them one launch.
        """
        row = sizes.loops(shape)
        if together:
            with self._enclosing(row, shape, 0, 1):
                yield row
        else:
            self._rows = row, tuple(shape)
            yield row
            self._rows = (), ()

    @contextmanager
    def repeat(self, times: Size, most: Size | None = None) -> Iterator[Size]:
        """The phases added inside run this often. Gives the number of the round.

        Where a row stays together, `times` may read data, and is read again after each round.
        `most` is then a bound that the host knows, by which it foresees the launch's time.
        """
        if self._inner:
            number = sizes.loop(times if most is None else most)
            with self._enclosing((), (), number, times):
                yield number
        else:
            self._repeat = Repeat(times)
            yield sizes.loop(times, is_round=True)
            self._repeat = None

    @contextmanager
    def in_stretches(
        self, rows: Sequence[Size], steps: Size, stretch: int, end: Callable[[Index], Size]
    ) -> Iterator[tuple[Index, Size]]:
        """Rows that stay together take up to `steps` rounds, each until its own `end`.

        A launch has one stretch of them, since a driver may kill one that takes long.
        """
        with (
            self.repeat(sizes.ceil_div(steps, stretch)) as launch,
            self.for_rows(rows, True) as row,
        ):
            times = sizes.minimum(end(row) - launch * stretch, stretch)
            with self.repeat(times, sizes.minimum(steps, stretch)) as number:
                yield row, launch * stretch + number

    @contextmanager
    def _enclosing(
        self, axes: Index, shape: Sequence[Size], step: Size, steps: Size
    ) -> Iterator[None]:
        self._inner.append([])
        yield
        if (inner := self._inner.pop()) and 0 not in (*shape, steps):
            self._append(Phase(axes, tuple(shape), step, scalar(steps, INT32), inner=inner))

    def _add(
        self,
        shape: Sequence[Size],
        steps: Callable[[Index], Size],
        writes: Callable[[Index, Size], Sequence[Write]],
        live: Size | None,
        ordered: bool = False,
        keeps_largest: bool = False,
    ) -> None:
        assert live is None or self._inner, "the host cannot know how many indices to launch"
        axes, (row, rows) = sizes.loops(shape), self._rows
        count = steps(axes)
        step = sizes.loop(count)
        if 0 not in (*rows, *shape, *self.shape, count):
            pairs = [(self[index], value.cast(self.dtype)) for index, value in writes(axes, step)]
            loops = row + axes, (*rows, *shape), step, scalar(count, INT32)
            first = None if live is None else scalar(live, INT32)
            self._append(Phase(*loops, pairs, ordered, keeps_largest, live=first))

    def _append(self, phase: Phase) -> None:
        phase = replace(phase, shape=tuple(map(sizes.opaque, phase.shape)))
        if self._inner:
            self._inner[-1].append(phase)
        elif not self._repeat or self._repeat.times != 0:
            self.phases.append(replace(phase, repeat=self._repeat))
            self.serial = next_serial()
