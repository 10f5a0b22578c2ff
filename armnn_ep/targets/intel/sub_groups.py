"""What the GEMM families share whose sub-groups each sum a subtile in registers, with no staging."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Domain, GemmNest
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.ir.scalars import FLOAT16
from armnn_ep.kernels.gemm import cost_model
from armnn_ep.kernels.gemm.epilogue import write_epilogue
from armnn_ep.kernels.gemm.family import GemmFamily, GemmLaunch, GemmShape
from armnn_ep.kernels.gemm.split_k import with_splits
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.long_sums import RUN, is_long
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.templates import render
from armnn_ep.kernels.writing.syntax import type_name
from armnn_ep.kernels.writing.writer import Writer
from armnn_ep.targets.intel import costs


class Subtile:
    """Where a work-item's sub-group stands in the launch."""

    def __init__(self, nest: GemmNest, tile: Schedule, split: Domain) -> None:
        self.nest, self.tile, self.writer = nest, tile, (writer := Writer())
        down = sizes.opaque(sizes.ceil_div(nest.rows.count, tile.rows))
        across = sizes.opaque(sizes.ceil_div(nest.columns.count, tile.columns))
        grid = (split.count, nest.batch.count, down, across)
        self.groups = sizes.product(grid)
        part, self.batch, y, x = sizes.unflatten(writer.variable(self.groups, "group_id"), grid)
        if split:
            writer.bind(split.loops[0], writer.size(part))

        shape = tile.sliced_k, tile.rows // tile.subtile_rows, tile.columns // tile.subtile_columns
        number = writer.variable(sizes.product(shape), "sub_group")
        self.slice, row, column = sizes.unflatten(number, shape)
        self.lane = writer.bind(sizes.loop(tile.subtile_items), "lane")
        self.first_row = y * tile.rows + row * tile.subtile_rows
        self.first_column = x * tile.columns + column * tile.subtile_columns

        self.steps = sizes.opaque(sizes.ceil_div(nest.k.count, tile.k // tile.sliced_k))
        self.steps_each = sizes.ceil_div(self.steps, tile.split_k * tile.sliced_k)
        self.first_step = (part * tile.sliced_k + self.slice) * self.steps_each


class SubGroupFamily(GemmFamily):
    """In a step, a sub-group takes one 32-bit word along K for each of its work-items."""

    is_optional = True
    template: str  # which extends sub_groups.cl
    itemsize: int  # of what it multiplies
    width: int  # of a work-item's vectors of sums, along a row
    threads = costs.THREADS  # on an Xe-core
    attributes: tuple[str, ...] = ()
    run = RUN  # terms in one accumulator, where the result need not be true float32
    # The work-group's rows and columns, the sub-group's, and sliced-K.
    shapes: Sequence[tuple[int, ...]]

    @property
    def step(self) -> int:
        return self.subtile_items * 4 // self.itemsize

    @property
    def tiles(self) -> list[Schedule]:
        tiles = (
            Schedule(self.name, rows, columns, self.step * slices, m, n, slices)
            for rows, columns, m, n, slices in self.shapes
        )
        return [tile._replace(subtile_items=self.subtile_items) for tile in tiles]

    def schedules(self, nest: GemmNest, shape: GemmShape, target: Target) -> Iterable[Schedule]:
        fitting = (tile for tile in self.tiles if _local_bytes(tile) <= target.local_memory)
        return with_splits(fitting, shape, target)

    def cost(self, schedule: Schedule, shape: GemmShape, target: Target) -> float:
        terms = shape.k // schedule.split_k
        resident = self.threads * self.subtile_items // schedule.items
        if schedule.sliced_k > 1 or (self.operand_type != "int8" and terms > self.run):
            resident = min(resident, target.unit.local_bytes // _local_bytes(schedule))
        rates = costs.sub_group_rates(self.speed, self.itemsize)
        return cost_model.microseconds(schedule, shape, target, rates, resident, self.speed)

    @abstractmethod
    def fetches(self, subtile: Subtile, step: sizes.Size) -> dict[str, object]:
        """Writes what a step starts with, and gives the values for the family's template."""

    def emit(
        self, nest: GemmNest, schedule: Schedule, launch: GemmLaunch, target: Target
    ) -> Kernel:
        subtile = Subtile(nest, schedule, launch.split)
        is_coarse = nest.total.dtype == FLOAT16 or target.settings.is_relaxed
        writer, run = subtile.writer, self.run if is_coarse else RUN
        with writer.scope(conditional=True) as per_step:
            values = self.fetches(subtile, writer.bind(sizes.loop(subtile.steps), "step"))
        places = {
            "first_row": subtile.first_row, "first_column": subtile.first_column,
            "first_step": subtile.first_step, "slice": subtile.slice,
            "last_step": sizes.minimum(subtile.first_step + subtile.steps_each, subtile.steps),
        }  # fmt: skip
        sums = schedule.subtile_rows * schedule.subtile_columns // self.subtile_items
        carries = is_long(subtile.steps_each * self.step, nest.total.dtype, run)
        body = render(
            self.template,
            **values,
            **{name: writer.size(size) for name, size in places.items()},
            tile=schedule,
            sum=type_name(nest.total.dtype, self.width),
            count=sums // self.width,
            period=run // self.step if carries else None,
            per_step=str(per_step),
            epilogue=write_epilogue(writer, nest, subtile.batch, self.width),
            setup=str(writer.top),
            reserve=writer.signature.reserve,
        )
        return replace(
            writer.signature.finish(f"gemm_{self.name}", body, subtile.groups, schedule.items),
            states_group_size=True,
            attributes=(f"intel_reqd_sub_group_size({self.subtile_items})", *self.attributes),
        )


def _local_bytes(tile: Schedule) -> int:
    """For the totals of long sums and of sliced-K."""
    return 4 * tile.rows * tile.columns * tile.sliced_k
