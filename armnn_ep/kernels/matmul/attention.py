"""Attention as one kernel: scores, a running softmax and the weighted sum never leave the chip."""

import dataclasses

from armnn_ep.ir import sizes
from armnn_ep.ir.assumptions import Assumption
from armnn_ep.ir.scalars import FLOAT16, FLOAT32, Replacement, Scalar, Substitution, choose, walk
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.jobs import Contraction, Space
from armnn_ep.kernels.long_sums import HALF_RUN, RUN, is_long
from armnn_ep.kernels.matmul.attention_tiles import (
    TENSOR_CORE_KEYS,
    Heads,
    float_tile,
    tensor_core_tile,
)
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

    def _features(self, name: str, width: int) -> tuple[Size, Lanes]:
        """Whether the template's `token` exists, and its features from `vector` on, or the last's."""
        side, variable = self.sides[name], self.writer.variable
        token = variable(side.across.count + 256, "token")
        start = variable(side.depth.count // width, "vector") * width
        lanes = (side.clamped(self.batch, token, side.depth.at(start + i)) for i in range(width))
        return token < side.across.count, tuple(lane.cast(FLOAT32) for lane in lanes)

    def fetch_floats(self) -> dict[str, str]:
        """For each side, what puts four features in `fetched`. A branch would stall the next load."""
        statements, writer = {}, self.writer
        for name in self.sides:
            with writer.scope(conditional=True) as scope:
                exists, lanes = self._features(name, 4)
                writer.line(f"fetched = {writer.size(exists)} ? {writer.value(lanes)} : 0;")
            statements[name] = str(scope)
        return statements

    def copy_halves(self) -> dict[str, str]:
        """For each side, what copies eight features to `target`."""
        statements = {}
        for name in self.sides:
            with self.writer.scope(conditional=True) as scope:
                exists, lanes = self._features(name, 8)
                write_copy(
                    self.writer,
                    "target",
                    tuple(choose(exists, lane, 0) for lane in lanes),
                    FLOAT16,
                    name,
                )
            statements[name] = str(scope)
        return statements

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

    def kernel(self, template: str, items: int, out: int, run: int, **values: object) -> Kernel:
        """`run` is how many keys give each accumulator a run of terms, in whole tiles."""
        job, size = self.job, self.writer.size
        values |= {
            "run": run if is_long(job.depth.count, FLOAT32, run) else None,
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
            reserve=self.writer.signature.reserve,
        )
        operations = 2 * (job.batch + job.rows + job.depth).count * (self.depth + self.width)
        return dataclasses.replace(
            self.writer.signature.finish(template, body, self.groups, items),
            operations=operations,
        )


def generate(job: Contraction, target: Target) -> Kernel:
    extents = (
        job.batch.count,
        job.rows.count,
        job.depth.count,
        scores_of(job.left).args[2][0],
        job.columns.count,
    )
    heads = Heads(*map(sizes.hint, extents))
    halves = target.settings.half or job.right.dtype == FLOAT16
    halves &= Assumption.HALF_RANGE in target.settings.assumptions
    whole_fragments = heads.depth % 16 == heads.width % 16 == 0
    if heads.queries >= 8 and target.tensor_cores and halves and whole_fragments:
        rows, stages = tensor_core_tile(heads, target)
        attention = _Attention(job, rows)
        return attention.kernel(
            "attention_tensor_cores",
            2 * rows,
            4,
            HALF_RUN,
            fetch=attention.copy_halves(),
            stages=stages,
            rows=rows,
            tile=TENSOR_CORE_KEYS,
        )
    if heads.queries >= 8 and (tile := float_tile(heads, target)):
        attention = _Attention(job, tile.rows)
        return attention.kernel(
            "attention_tiles",
            tile.items,
            4,
            RUN - RUN % tile.keys,
            fetch=attention.fetch_floats(),
            tile=tile,
        )
    return _by_shares(job, heads, target)


def _by_shares(job: Contraction, heads: Heads, target: Target) -> Kernel:
    """For decoding. A work-item takes one query and a share of the keys."""
    rows = min(8, 1 << (max(heads.queries, 1) - 1).bit_length())
    tile = 64 if 64 * (heads.depth + heads.width + 8) * 4 <= target.device.local_memory else 32
    shares = max(1, min(min(target.group, 128) // rows, tile))
    attention = _Attention(job, rows)
    return attention.kernel(
        "attention",
        rows * shares,
        4,
        RUN * shares,
        fetch=attention.fetch_floats(),
        rows=rows,
        shares=shares,
        tile=min(tile, 16 * shares),
    )
