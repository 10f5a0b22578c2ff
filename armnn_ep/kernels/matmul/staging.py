"""What the schedules that stage tiles in local memory share: the grid, and who fetches what."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import Scalar, choose
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.jobs import Contraction, Space
from armnn_ep.kernels.long_sums import is_long
from armnn_ep.kernels.matmul.epilogue import clamped_epilogue, write_epilogue
from armnn_ep.kernels.matmul.operands import HALF_PANEL, PANEL, Operand, operands, stored_halves
from armnn_ep.kernels.matmul.prefetch import is_maskable, prefetch, write_invariants
from armnn_ep.kernels.matmul.schedules import Schedule
from armnn_ep.kernels.writer import Lanes, Writer


class Side(NamedTuple):
    name: str
    operand: Operand
    extent: int  # of the tile
    origin: Size
    along_depth: bool  # which way neighbours in memory run


class Piece(NamedTuple):
    """A vector that one work-item copies into a tile at each step."""

    side: Side
    depth: Size
    across: Size  # in vectors, if the piece runs across
    exists: Size
    lanes: Lanes


class Staging:
    def __init__(self, job: Contraction, schedule: Schedule, parts: Space) -> None:
        self.job, self.schedule, self.writer = job, schedule, Writer()
        down = sizes.sealed(sizes.ceil_div(job.rows.count, schedule.rows))
        across = sizes.sealed(sizes.ceil_div(job.columns.count, schedule.columns))
        grid = (parts.count, job.batch.count, down, across)
        self.groups = sizes.product(grid)
        self._steps = sizes.sealed(sizes.ceil_div(job.depth.count, schedule.depth))
        self._item = self.writer.variable(schedule.items, "get_local_id(0)")
        self._part, self._batch, y, x = sizes.unflatten(
            self.writer.variable(self.groups, "group_id"), grid
        )
        if parts:
            self.writer.bind(parts.loops[0], self.writer.size(self._part))
        each = sizes.ceil_div(self._steps, schedule.parts)
        self._first_step, self._steps_each = self._part * each, each
        self.last_step = self.writer.size(sizes.minimum(self._first_step + each, self._steps))
        self.sides = [
            Side(name, operand, extent, number * extent, not operand.runs_along(operand.across))
            for name, operand, extent, number in zip(
                ("left", "right"),
                operands(job, HALF_PANEL if stored_halves(job.right) else PANEL),
                (schedule.rows, schedule.columns),
                (y, x),
                strict=True,
            )
        ]
        write_invariants(self.writer, *(side.operand.value for side in self.sides))

    def transfers(
        self,
        width: int,
        run: int,
        deposit: Callable[[Piece], None],
        is_direct: Callable[[Piece], bool] = lambda _: False,
    ) -> dict[str, str]:
        """The statements that `fetch` the template's `step`, and those that later `deposit` it.

        `run` neighbours fetch along the depth. A direct piece is deposited at once, since its copy
        does not pass through the work-item.
        """
        writer, exists = self.writer, f"step < {self.last_step}"

        def write(pieces: Sequence[Piece], fetched: Sequence[dict[Lanes, str]]) -> None:
            with writer.block(f"if ({exists})"):
                for piece, names in zip(pieces, fetched, strict=True):
                    with writer.block(f"if ({writer.size(piece.exists)})"):
                        for lanes, name in names.items():
                            writer.assume(lanes, name)
                        deposit(piece)

        with writer.scope(conditional=True) as fetching:
            pieces = list(self._pieces(width, run))
            direct = list(filter(is_direct, pieces))
            others = [piece for piece in pieces if piece not in direct]
            fetched = prefetch(writer, exists, [piece.lanes for piece in others])
            write(direct, [{}] * len(direct))
            with writer.scope(conditional=True) as depositing:
                write(others, fetched)
        return {"fetch": str(fetching), "deposit": str(depositing)}

    def _pieces(self, width: int, run: int) -> Iterator[Piece]:
        first, tile = (
            self.writer.bind(sizes.loop(self._steps), "step") * self.schedule.depth,
            self.schedule,
        )
        depth, run = self.job.depth, min(run, tile.depth // width)
        for side in self.sides:
            count = side.extent * tile.depth // width
            for number in (self._item + start for start in range(0, count, tile.items)):
                if side.along_depth:
                    across, k = (
                        number // run % side.extent,
                        (number // (run * side.extent) * run + number % run) * width,
                    )
                    steps = [first + k + lane for lane in range(width)]
                    lanes = tuple(
                        side.operand.at(self._batch, side.origin + across, depth.at(step))
                        for step in steps
                    )
                else:
                    k, across = sizes.divide(number, side.extent // width)
                    steps = [first + k] * width
                    lanes = side.operand.vector(
                        self._batch, side.origin // width + across, depth.at(first + k), width
                    )
                # Zeros past the edge: repeating the last row would have many reads queue for one address.
                exists = number < count
                inside = exists * (
                    side.origin + across * (1 if side.along_depth else width)
                    < side.operand.across.count
                )
                pairs = zip(steps, lanes, strict=True)
                yield Piece(
                    side,
                    k,
                    across,
                    exists,
                    tuple(_only_if(inside * (step < depth.count), lane) for step, lane in pairs),
                )

    def steps_to_carry(self, run: int) -> int | None:
        """How many steps give each accumulator a run of terms. None if there are never more."""
        terms = self.schedule.depth // self.schedule.teams
        return (
            run // terms if is_long(self._steps_each * terms, self.job.total.dtype, run) else None
        )

    def template_values(self, width: int, is_clamped: bool = False) -> dict[str, object]:
        """Call this last. `width` is that of the epilogue's vectors."""
        size, ending = self.writer.size, (self.writer, self.job, self._batch, width)
        epilogue = (
            clamped_epilogue(*ending) if is_clamped else {"epilogue": write_epilogue(*ending)}
        )
        return epilogue | {
            "tile": self.schedule,
            "first_step": size(self._first_step),
            "last_step": self.last_step,
            "first_row": size(self.sides[0].origin),
            "first_column": size(self.sides[1].origin),
            "setup": str(self.writer.top),
            "reserve": self.writer.signature.reserve,
        }


def _only_if(condition: Size, value: Scalar) -> Scalar:
    """One branch, even if the value has a condition of its own, such as a convolution's padding."""
    if is_maskable(value):
        return _only_if(condition * value.args[0], value.args[1])
    return choose(condition, value, 0)
