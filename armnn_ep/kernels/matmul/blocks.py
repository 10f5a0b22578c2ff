"""Matmul and convolution in register blocks, for CPUs and GPUs without real local memory."""

from armnn_ep.ir import sizes
from armnn_ep.ir.plan import Weight
from armnn_ep.ir.scalars import FLOAT16, Scalar
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels import syntax
from armnn_ep.kernels.jobs import Buffer, Contraction
from armnn_ep.kernels.matmul.epilogue import write_epilogue
from armnn_ep.kernels.matmul.operands import operands
from armnn_ep.kernels.matmul.schedules import Schedule
from armnn_ep.kernels.signature import Kernel, render
from armnn_ep.kernels.targets import Target
from armnn_ep.kernels.writer import Writer

CACHED_LEFT = 48 * 1024  # elements of the left side that stay in a core's cache between panels


def generate(job: Contraction, schedule: Schedule, target: Target) -> Kernel:
    rows, vectors, width = (
        schedule.rows,
        schedule.columns // schedule.unit_columns,
        schedule.unit_columns,
    )
    rows = min(rows, sizes.bounds(job.rows.count)[1])
    vectors = min(vectors, -(-sizes.bounds(job.columns.count)[1] // width))
    left, right = operands(job, vectors * width)
    row_blocks = sizes.sealed(sizes.ceil_div(job.rows.count, rows))
    panels = sizes.sealed(sizes.ceil_div(job.columns.count, vectors * width))

    # A CPU takes a band of rows through every panel. On a GPU, neighbours take neighbouring panels.
    band = (
        max(4, CACHED_LEFT // (rows * max(1, sizes.hint(job.depth.count)))) if target.serial else 1
    )
    band = -(-sizes.hint(row_blocks) // max(1, -(-sizes.hint(row_blocks) // band))) or 1
    grid = (job.batch.count, sizes.sealed(sizes.ceil_div(row_blocks, band)), panels)
    items = sizes.product(grid)

    # float16 vectors are twice as wide on mobile GPUs. Only the products are float16, not the sums.
    halves = (
        target.device.half_arithmetic
        and target.settings.half
        and job.total.dtype.kind == "f"
        and job.total.dtype.itemsize <= 4
    )
    writer = Writer()
    writer.line(f"if (item_id >= (uint){writer.size(items)}) return;")
    batch, band_number, panel = sizes.unflatten(writer.variable(items, "item_id"), grid)
    first, last = (
        writer.size(band_number * band),
        writer.size(sizes.minimum(band_number * band + band, row_blocks)),
    )
    with writer.block(f"for (int block = {first}; block < {last}; ++block)"):
        with writer.scope() as setup:
            block = writer.variable(row_blocks, "block")
            taps, steps = job.depth[:-1], job.depth[-1:]
            with writer.scope() as per_tap:
                tap = writer.bind(sizes.loop(taps.count), "tap")
                step = sizes.loop(steps.count)
                depth = taps.at(tap) + steps.at(step)
                elements = [left.clamped(batch, block * rows + r, depth) for r in range(rows)]
                pointers = [
                    _row_pointer(writer, element, step, steps.count) for element in elements
                ]
                with writer.scope(conditional=sizes.bounds(job.depth.count)[0] == 0) as per_step:
                    writer.bind(step, "step")
                    lefts = [
                        f"{p}[step]" if p else writer.value((e,))
                        for p, e in zip(pointers, elements, strict=True)
                    ]
                    rights = [
                        writer.value(right.vector(batch, panel * vectors + v, depth, width))
                        for v in range(vectors)
                    ]
            values = {
                "taps": writer.size(taps.count),
                "steps": writer.size(steps.count),
                "first_row": writer.size(block * rows),
                "first_column": writer.size(panel * vectors * width),
                "epilogue": write_epilogue(writer, job, batch, width),
            }
        text = render(
            "matmul/blocks", **values, halves=halves, rows=rows, vectors=vectors, width=width, left=lefts, right=rights,
            vector=syntax.type_name(job.total.dtype, width),
            setup=str(setup), per_tap=str(per_tap), per_step=str(per_step),
        )  # fmt: skip
        for line in text.splitlines():
            writer.line(line)
    return writer.signature.finish(
        "blocks", str(writer.top), sizes.ceil_div(items, target.group), target.group
    )


def _row_pointer(writer: Writer, element: Scalar, step: Size, steps: Size) -> str | None:
    """A padded row reads from a row of zeros, which keeps the test out of the inner loop."""
    if element.op != "choose" or not isinstance(steps, int):
        return None
    inside, load, padding = element.args
    if load.op != "load" or padding.literal != 0 or sizes.stride_of(inside, step) != 0:
        return None
    buffer, offset = load.args
    if (
        buffer.dtype == FLOAT16
        or sizes.stride_of(offset, step) != 1
        or any(atom.reads_data for atom in sizes.atoms(offset))
    ):
        return None
    zeros = Buffer(buffer.dtype, steps, Weight.zeros(steps * buffer.dtype.itemsize))
    row = f"{writer.signature.name(buffer)} + {writer.size(offset - step)}"
    pointer = f"global const {syntax.type_name(buffer.dtype)} *"
    return writer.declare(
        pointer, f"{writer.size(inside)} ? {row} : {writer.signature.name(zeros)}"
    )
