"""Attention as one kernel: scores, a running softmax and the weighted sum never leave the chip."""

import dataclasses

from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import FLOAT16, FLOAT32, Replacement, Scalar, Substitution, choose, walk
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.jobs import Contraction, Space
from armnn_ep.kernels.matmul.epilogue import write_epilogue
from armnn_ep.kernels.matmul.operands import Operand
from armnn_ep.kernels.matmul.tensor_cores import write_copy
from armnn_ep.kernels.signature import Kernel, render
from armnn_ep.kernels.targets import Target
from armnn_ep.kernels.writer import Lanes, Writer, local

MOST_FEATURES = 192  # of a query and a value together, which a work-item keeps in registers


def fits(depth: Size, width: Size, target: Target) -> bool:
    """Whether heads of these sizes can be fused."""
    if not (isinstance(depth, int) and isinstance(width, int) and depth and width):
        return False
    return target.local_tiles and depth % 4 == width % 4 == 0 and depth + width <= MOST_FEATURES


def scores_of(value: Scalar) -> Scalar:
    """The sum of query times key, inside the expression of a score."""
    return next(part for part in walk(value) if part.op == "fold")


class _Attention:
    def __init__(self, job: Contraction, rows: int) -> None:
        self.job, self.writer, self.dot = job, Writer(), scores_of(job.left)
        features = Space(*self.dot.args[1:3])
        query, key = self.dot.args[3].args
        self.depth, self.width = sizes.hint(features.count), sizes.hint(job.columns.count)
        self.sides = {
            "query": Operand(query, job.batch, job.rows, features),
            "key": Operand(key, job.batch, job.depth, features),
            "value": Operand(job.right, job.batch, job.depth, job.columns),
        }
        grid = (job.batch.count, sizes.sealed(sizes.ceil_div(job.rows.count, rows)))
        self.groups = sizes.product(grid)
        self.batch, block = sizes.unflatten(self.writer.variable(self.groups, "group_id"), grid)
        self.first_row = block * rows

    def fetch(self, name: str, width: int) -> Lanes:
        """The features from the template's `vector` on, of the token `token`, or zeros past the end."""
        side, variable = self.sides[name], self.writer.variable
        token, vector = (
            variable(side.across.count + 256, "token"),
            variable(side.depth.count // width, "vector"),
        )
        lanes = (
            side.at(self.batch, token, side.depth.at(vector * width + i)) for i in range(width)
        )
        return tuple(choose(token < side.across.count, lane, 0).cast(FLOAT32) for lane in lanes)

    def score(self) -> str:
        """Statements that turn `score`, the dot product of `row` and `token`, into the whole score."""
        job, writer = self.job, self.writer
        with writer.scope(conditional=True) as scope:
            row = writer.variable(job.rows.count, f"min(row, {writer.size(job.rows.count)} - 1)")
            token = writer.variable(job.depth.count, "token")
            dot = local(self.dot.dtype, writer.variable(2, "0"), 1)
            writer.assume(dot, writer.declare("const float", "score"))
            index = job.batch.at(self.batch) + job.rows.at(row) + job.depth.at(token)
            whole = Substitution((job.batch + job.rows + job.depth).loops, index)(
                Replacement({self.dot: dot[0]})(job.left)
            )
            writer.line(f"score = {writer.value((whole,))};")
        return str(scope)

    def kernel(self, template: str, items: int, out: int, **values: object) -> Kernel:
        job, size = self.job, self.writer.size
        values |= {
            "score": self.score(),
            "keys": size(job.depth.count),
            "first_row": size(self.first_row),
            "epilogue": write_epilogue(self.writer, job, self.batch, out),
            "is_void": {
                "plain": "false",
                "zero if empty": "weight == 0",
                "zero if nan": "!(weight > 0)",
            }[job.softmax or "plain"],
        }
        body = render(
            f"matmul/{template}",
            **values,
            items=items,
            depth=self.depth,
            width=self.width,
            setup=str(self.writer.top),
        )
        operations = 2 * (job.batch + job.rows + job.depth).count * (self.depth + self.width)
        return dataclasses.replace(
            self.writer.signature.finish("attention", body, self.groups, items),
            operations=operations,
        )


def generate(job: Contraction, target: Target) -> Kernel:
    dot = scores_of(job.left)
    halves = target.settings.half or job.right.dtype == FLOAT16
    whole_fragments = dot.args[2][0] % 16 == job.columns.count % 16 == 0
    if target.tensor_cores and halves and whole_fragments and sizes.hint(job.rows.count) >= 8:
        return _on_tensor_cores(job, target)

    # A work-item takes one query and a share of the keys. Few queries mean more, smaller shares.
    queries = sizes.hint(job.batch.count * job.rows.count)
    busy = queries >= 128 * target.device.compute_units
    rows = min(32 if busy else 16, 1 << (max(sizes.hint(job.rows.count), 1) - 1).bit_length())
    features = sizes.hint(dot.args[2][0] + job.columns.count)
    tile = 64 if 64 * (features + 8) * 4 <= target.device.local_memory and not busy else 32
    shares = max(1, min(min(target.group, 128) // rows, tile))
    attention = _Attention(job, rows)
    fetch = {}
    for name in attention.sides:
        with attention.writer.scope(conditional=True) as scope:
            attention.writer.line(f"fetched = {attention.writer.value(attention.fetch(name, 4))};")
        fetch[name] = str(scope)
    return attention.kernel(
        "attention",
        rows * shares,
        4,
        fetch=fetch,
        rows=rows,
        shares=shares,
        tile=min(tile, 16 * shares),
    )


def _on_tensor_cores(job: Contraction, target: Target) -> Kernel:
    busy = sizes.hint(job.batch.count * job.rows.count) >= 64 * target.device.compute_units
    warps = 4 if busy else 2
    attention = _Attention(job, 16 * warps)
    fetch = {}
    for name in attention.sides:
        with attention.writer.scope(conditional=True) as scope:
            write_copy(attention.writer, "target", attention.fetch(name, 8), FLOAT16)
        fetch[name] = str(scope)
    return attention.kernel(
        "attention_tensor_cores", 32 * warps, 2, fetch=fetch, rows=16 * warps, tile=64
    )
