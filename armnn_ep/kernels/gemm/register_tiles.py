"""GEMM in register tiles, for CPUs and GPUs without real local memory.

The tile is the micro-kernel of BLIS (Van Zee and van de Geijn, 2015). Only B is packed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Buffer, GemmNest
from armnn_ep.ir.plans.plan import Weight
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.ir.scalars import Branch, Load, Scalar
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.kernels.gemm.epilogue import write_epilogue
from armnn_ep.kernels.gemm.family import GemmFamily, GemmLaunch, GemmShape, ranked_microseconds
from armnn_ep.kernels.gemm.operands.operand import Operand, operands
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.long_sums import RUN, is_long
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.templates import render
from armnn_ep.kernels.writing import syntax
from armnn_ep.kernels.writing.writer import Writer

CACHED_A = 48 * 1024  # elements of A that stay in a core's cache between panels


@dataclass(frozen=True)
class RegisterTiles(GemmFamily):
    tiles: Sequence[tuple[int, int, int]]  # rows, vectors and the vectors' width, best first

    name = "register_tiles"
    terms = 1  # neighbours along K that a step takes

    def schedules(self, *_: object) -> Iterable[Schedule]:
        return (Schedule(self.name, m, n * width, 1, m, width) for m, n, width in self.tiles)

    def cost(self, schedule: Schedule, shape: GemmShape, target: Target) -> float:
        return ranked_microseconds(list(self.schedules()).index(schedule), shape, target)

    def emit(self, nest: GemmNest, schedule: Schedule, _: GemmLaunch, target: Target) -> Kernel:
        return _emit(self, nest, schedule, target)

    def operands(self, nest: GemmNest, panel: int) -> tuple[Operand, Operand]:
        return operands(nest, panel)

    def row_of_a(self, writer: Writer, terms: Sequence[Scalar], step: Size, steps: Size) -> str:
        """Declares a pointer before the steps, if it can, and gives what reads a step's terms."""
        return _through_pointer(writer, terms[0], step, steps)

    def terms_of_a(self, writer: Writer, terms: Sequence[Scalar]) -> str:
        """Without a pointer."""
        return writer.value(tuple(terms))

    def vector_of_b(
        self, writer: Writer, b: Operand, at: tuple[Size, Size, Index], width: int
    ) -> str:
        return writer.value(b.vector(*at, width))

    def multiply_add(self, nest: GemmNest, total: str, a: str, b: str, width: int) -> str:
        return f"{total} += {a} * {b};"


def _emit(family: RegisterTiles, nest: GemmNest, schedule: Schedule, target: Target) -> Kernel:
    width, rows = schedule.subtile_columns, min(schedule.rows, sizes.bounds(nest.rows.count)[1])
    vectors = min(schedule.columns // width, -(-sizes.bounds(nest.columns.count)[1] // width))
    a, b = family.operands(nest, vectors * width)
    tiles = sizes.opaque(sizes.ceil_div(nest.rows.count, rows))
    panels = sizes.opaque(sizes.ceil_div(nest.columns.count, vectors * width))
    # A CPU takes a band of rows through every panel. On a GPU, neighbours take neighbouring panels.
    band = _band(sizes.hint(tiles), rows * sizes.hint(nest.k.count)) if target.is_serial else 1
    grid = (nest.batch.count, sizes.opaque(sizes.ceil_div(tiles, band)), panels)
    items, taps, steps = sizes.product(grid), nest.k[:-1], nest.k[-1:]
    count = steps.count // family.terms

    writer = Writer()
    writer.line(f"if (item_id >= (uint){writer.size(items)}) return;")
    batch, number, panel = sizes.unflatten(writer.variable(items, "item_id"), grid)
    with writer.scope() as per_tile:
        tile, step = writer.bind(sizes.loop(tiles), "tile"), sizes.loop(count)
        with writer.scope() as per_tap:
            tap = taps.at(writer.bind(sizes.loop(taps.count), "tap"))
            ks = [tap + steps.at(step * family.terms + n) for n in range(family.terms)]
            terms = [[a.clamped(batch, tile * rows + r, k) for k in ks] for r in range(rows)]
            a_values = [family.row_of_a(writer, each, step, count) for each in terms]
            with writer.scope(conditional=sizes.bounds(nest.k.count)[0] == 0) as per_step:
                writer.bind(step, "step")
                pairs = zip(a_values, terms, strict=True)
                a_values = [text or family.terms_of_a(writer, each) for text, each in pairs]
                b_values = [
                    family.vector_of_b(writer, b, (batch, panel * vectors + v, ks[0]), width)
                    for v in range(vectors)
                ]
        epilogue = write_epilogue(writer, nest, batch, width)
    places = {
        "first_tile": number * band, "last_tile": sizes.minimum(number * band + band, tiles),
        "first_column": panel * vectors * width, "taps": taps.count, "steps": count,
    }  # fmt: skip
    body = render(
        "kernels/gemm/register_tiles",
        **{name: writer.size(size) for name, size in places.items()},
        rows=rows,
        vectors=vectors,
        width=width,
        a=a_values,
        b=b_values,
        multiply_add=partial(family.multiply_add, nest, width=width),
        vector=syntax.type_name(nest.total.dtype, width),
        run=RUN if is_long(nest.k.count, nest.total.dtype) else None,
        setup=str(writer.top),
        per_tile=str(per_tile),
        per_tap=str(per_tap),
        per_step=str(per_step),
        epilogue=epilogue,
    )
    return writer.signature.finish(
        "gemm_register_tiles", body, sizes.ceil_div(items, target.group_size), target.group_size
    )


def _band(tiles: int, elements_each: int) -> int:
    """How many tiles, such that the bands come out equal."""
    bands = -(-tiles // max(4, CACHED_A // max(elements_each, 1)))
    return max(1, -(-tiles // max(bands, 1)))


def _through_pointer(writer: Writer, element: Scalar, step: Size, steps: Size) -> str:
    """Keeps index arithmetic out of the inner loop. A padded row reads from a row of zeros."""
    inside: Size = 1
    if isinstance(element, Branch) and element.otherwise.literal == 0 and isinstance(steps, int):
        inside, element = element.condition, element.then
    if not isinstance(element, Load) or sizes.stride_of(inside, step) != 0:
        return ""
    buffer, offset = element.buffer, element.offset
    stride = sizes.stride_of(offset, step)
    if stride is None or (stride != 1 and inside != 1) or sizes.reads_data(offset):
        return ""
    row = f"{writer.signature.name(buffer)} + {writer.size(offset - step * stride)}"
    if inside != 1:
        zeros = Buffer(buffer.dtype, steps, Weight.zeros(sizes.hint(steps) * buffer.dtype.itemsize))
        row = f"{writer.size(inside)} ? {row} : {writer.signature.name(zeros)}"
    pointer = writer.declare(f"global const {syntax.stored_type(buffer.dtype)} *", row)
    return syntax.load(pointer, f"step * {writer.size(stride)}", buffer.dtype, 1, True)
