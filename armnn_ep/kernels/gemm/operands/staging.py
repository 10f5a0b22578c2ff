"""What the GEMM families that stage tiles in local memory share: the grid, and who fetches what."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Domain, GemmNest
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.ir.scalars import Scalar, choose
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.gemm.epilogue import clamped_epilogue, write_epilogue
from armnn_ep.kernels.gemm.operands.operand import HALF_PANEL, PANEL, Operand, operands
from armnn_ep.kernels.gemm.operands.prefetch import is_masked, prefetch, write_invariants
from armnn_ep.kernels.half_range import stored_half
from armnn_ep.kernels.long_sums import is_long
from armnn_ep.kernels.writing.lanes import Lanes
from armnn_ep.kernels.writing.writer import Writer


class Side(NamedTuple):
    name: str
    operand: Operand
    extent: int  # of the tile
    origin: Size
    along_k: bool  # which way neighbours in memory run


class Copy(NamedTuple):
    """A vector that one work-item copies into a tile at each step."""

    side: Side
    k: Size
    across: Size  # in vectors, if the copy runs across
    exists: Size
    lanes: Lanes
    bits: str = ""  # the variable that holds them, if they were fetched as raw bits


class Staging:
    def __init__(
        self, nest: GemmNest, schedule: Schedule, split: Domain, k_vector: int = 1
    ) -> None:
        """`k_vector` is for packing the weights, as in `operands`."""
        self.nest, self.schedule, self.writer = nest, schedule, Writer()
        down = sizes.opaque(sizes.ceil_div(nest.rows.count, schedule.rows))
        across = sizes.opaque(sizes.ceil_div(nest.columns.count, schedule.columns))
        grid = (split.count, nest.batch.count, down, across)
        self.groups = sizes.product(grid)
        self._steps = sizes.opaque(sizes.ceil_div(nest.k.count, schedule.k))
        self._item = self.writer.variable(schedule.items, "get_local_id(0)")
        self._part, self._batch, y, x = sizes.unflatten(
            self.writer.variable(self.groups, "group_id"), grid
        )
        if split:
            self.writer.bind(split.loops[0], self.writer.size(self._part))
        each = sizes.ceil_div(self._steps, schedule.split_k)
        self._first_step, self._steps_each = self._part * each, each
        self.last_step = self.writer.size(sizes.minimum(self._first_step + each, self._steps))
        self.sides = [
            Side(name, operand, extent, number * extent, not operand.runs_along(operand.across))
            for name, operand, extent, number in zip(
                ("a", "b"),
                operands(nest, PANEL if stored_half(nest.b) is None else HALF_PANEL, k_vector),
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
        deposit: Callable[[Copy], None],
        is_direct: Callable[[Copy], bool] = lambda _: False,
        fetch_bits: Callable[[Copy], str] = lambda _: "",
        width_across: int | None = None,
    ) -> dict[str, str]:
        """The statements that `fetch` the template's `step`, and those that later `deposit` it.

        `run` neighbours fetch along K. A direct copy is deposited at once, since it
        does not pass through the work-item. `fetch_bits` may fetch a copy itself, into the
        variable that it names. Copies that run across may have a width of their own.
        """
        writer, exists = self.writer, f"step < {self.last_step}"

        def write(copies: Sequence[Copy], fetched: Sequence[dict[Lanes, str]]) -> None:
            with writer.block(f"if ({exists})"):
                for copy, names in zip(copies, fetched, strict=True):
                    with writer.block(f"if ({writer.size(copy.exists)})"):
                        for lanes, name in names.items():
                            writer.assume(lanes, name)
                        deposit(copy)

        with writer.scope(conditional=True) as fetching:
            copies = list(self._copies(width, width_across or width, run))
            direct = list(filter(is_direct, copies))
            others = [c._replace(bits=fetch_bits(c)) for c in copies if c not in direct]
            raw, others = [c for c in others if c.bits], [c for c in others if not c.bits]
            fetched = prefetch(writer, exists, [copy.lanes for copy in others])
            write(direct, [{}] * len(direct))
            with writer.scope(conditional=True) as depositing:
                write(raw + others, [{}] * len(raw) + fetched)
        return {"fetch": str(fetching), "deposit": str(depositing)}

    def _copies(self, width_along_k: int, width_across: int, run: int) -> Iterator[Copy]:
        first, tile = (
            self.writer.bind(sizes.loop(self._steps), "step") * self.schedule.k,
            self.schedule,
        )
        terms, run = self.nest.k, min(run, tile.k // width_along_k)
        for side in self.sides:
            width = width_along_k if side.along_k else width_across
            count = side.extent * tile.k // width
            for number in (self._item + start for start in range(0, count, tile.items)):
                if side.along_k:
                    across, k = (
                        number // run % side.extent,
                        (number // (run * side.extent) * run + number % run) * width,
                    )
                    steps = [first + k + lane for lane in range(width)]
                    lanes = tuple(
                        side.operand.at(self._batch, side.origin + across, terms.at(step))
                        for step in steps
                    )
                else:
                    k, across = sizes.divide(number, side.extent // width)
                    steps = [first + k] * width
                    lanes = side.operand.vector(
                        self._batch, side.origin // width + across, terms.at(first + k), width
                    )
                # Zeros past the edge: repeating the last row would have many reads queue for one address.
                exists = number < count
                inside = exists * (
                    side.origin + across * (1 if side.along_k else width)
                    < side.operand.across.count
                )
                pairs = zip(steps, lanes, strict=True)
                yield Copy(
                    side,
                    k,
                    across,
                    exists,
                    tuple(_only_if(inside * (step < terms.count), lane) for step, lane in pairs),
                )

    def steps_to_carry(self, run: int) -> int | None:
        """How many steps give each accumulator a run of terms. None if there are never more."""
        terms = self.schedule.k // self.schedule.sliced_k
        return (
            run // terms if is_long(self._steps_each * terms, self.nest.total.dtype, run) else None
        )

    def template_values(self, width: int, is_clamped: bool = False) -> dict[str, object]:
        """Call this last. `width` is that of the epilogue's vectors."""
        size, ending = self.writer.size, (self.writer, self.nest, self._batch, width)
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
    if is_masked(value):
        return _only_if(condition * value.condition, value.then)
    return choose(condition, value, 0)
