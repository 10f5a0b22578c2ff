"""Matmul and convolution in register blocks, for CPUs and GPUs without real local memory."""

from armnn_ep.ir import sizes
from armnn_ep.ir.plan import Weight
from armnn_ep.ir.scalars import Scalar
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels import syntax
from armnn_ep.kernels.jobs import Buffer, Contraction
from armnn_ep.kernels.long_sums import RUN, is_long
from armnn_ep.kernels.matmul.epilogue import write_epilogue
from armnn_ep.kernels.matmul.operands import operands
from armnn_ep.kernels.matmul.schedules import Schedule
from armnn_ep.kernels.signature import Kernel, render
from armnn_ep.kernels.targets import Target
from armnn_ep.kernels.writer import Writer

CACHED_LEFT = 48 * 1024  # elements of the left side that stay in a core's cache between panels


def generate(job: Contraction, schedule: Schedule, target: Target) -> Kernel:
    width, rows = schedule.unit_columns, min(schedule.rows, sizes.bounds(job.rows.count)[1])
    vectors = min(schedule.columns // width, -(-sizes.bounds(job.columns.count)[1] // width))
    left, right = operands(job, vectors * width)
    blocks = sizes.sealed(sizes.ceil_div(job.rows.count, rows))
    panels = sizes.sealed(sizes.ceil_div(job.columns.count, vectors * width))
    # A CPU takes a band of rows through every panel. On a GPU, neighbours take neighbouring panels.
    band = _band(sizes.hint(blocks), rows * sizes.hint(job.depth.count)) if target.serial else 1
    grid = (job.batch.count, sizes.sealed(sizes.ceil_div(blocks, band)), panels)
    items, taps, steps = sizes.product(grid), job.depth[:-1], job.depth[-1:]

    writer = Writer()
    writer.line(f"if (item_id >= (uint){writer.size(items)}) return;")
    batch, number, panel = sizes.unflatten(writer.variable(items, "item_id"), grid)
    with writer.scope() as per_block:
        block, step = writer.bind(sizes.loop(blocks), "block"), sizes.loop(steps.count)
        with writer.scope() as per_tap:
            depth = taps.at(writer.bind(sizes.loop(taps.count), "tap")) + steps.at(step)
            elements = [left.clamped(batch, block * rows + r, depth) for r in range(rows)]
            lefts = [_through_pointer(writer, element, step, steps.count) for element in elements]
            with writer.scope(conditional=sizes.bounds(job.depth.count)[0] == 0) as per_step:
                writer.bind(step, "step")
                lefts = [
                    text or writer.value((element,))
                    for text, element in zip(lefts, elements, strict=True)
                ]
                rights = [
                    writer.value(right.vector(batch, panel * vectors + v, depth, width))
                    for v in range(vectors)
                ]
        epilogue = write_epilogue(writer, job, batch, width)
    places = {
        "first_block": number * band, "last_block": sizes.minimum(number * band + band, blocks),
        "first_column": panel * vectors * width, "taps": taps.count, "steps": steps.count,
    }  # fmt: skip
    body = render(
        "matmul/blocks",
        **{name: writer.size(size) for name, size in places.items()},
        rows=rows,
        vectors=vectors,
        width=width,
        left=lefts,
        right=rights,
        vector=syntax.type_name(job.total.dtype, width),
        run=RUN if is_long(job.depth.count, job.total.dtype) else None,
        setup=str(writer.top),
        per_block=str(per_block),
        per_tap=str(per_tap),
        per_step=str(per_step),
        epilogue=epilogue,
    )
    return writer.signature.finish(
        "blocks", body, sizes.ceil_div(items, target.group), target.group
    )


def _band(blocks: int, elements_each: int) -> int:
    """How many blocks, such that the bands come out equal."""
    bands = -(-blocks // max(4, CACHED_LEFT // max(elements_each, 1)))
    return max(1, -(-blocks // max(bands, 1)))


def _through_pointer(writer: Writer, element: Scalar, step: Size, steps: Size) -> str | None:
    """Keeps index arithmetic out of the inner loop. A padded row reads from a row of zeros."""
    inside: Size = 1
    if element.op == "choose" and element.args[2].literal == 0 and isinstance(steps, int):
        inside, element = element.args[:2]
    if element.op != "load" or sizes.stride_of(inside, step) != 0:
        return None
    buffer, offset = element.args
    stride = sizes.stride_of(offset, step)
    if stride is None or (stride != 1 and inside != 1) or sizes.reads_data(offset):
        return None
    row = f"{writer.signature.name(buffer)} + {writer.size(offset - step * stride)}"
    if inside != 1:
        zeros = Buffer(buffer.dtype, steps, Weight.zeros(sizes.hint(steps) * buffer.dtype.itemsize))
        row = f"{writer.size(inside)} ? {row} : {writer.signature.name(zeros)}"
    pointer = writer.declare(f"global const {syntax.stored_type(buffer.dtype)} *", row)
    return syntax.load(pointer, f"step * {writer.size(stride)}", buffer.dtype, 1, True)
