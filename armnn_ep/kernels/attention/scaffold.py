"""What attention's templates share: the grid, and the statements that fetch, score and store."""

import dataclasses
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.nests import AttentionNest
from armnn_ep.ir.rewriting import Replacement, Substitution
from armnn_ep.ir.scalars import FLOAT32
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.gemm.epilogue import write_epilogue
from armnn_ep.kernels.gemm.operands import Operand
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.lanes import Lanes
from armnn_ep.kernels.long_sums import is_long
from armnn_ep.kernels.templates import render
from armnn_ep.kernels.writer import Writer

FEW_QUERIES = 8  # Below this, a tile of queries would be mostly padding.
_IS_VOID = {"plain": "false", "zero if empty": "weight == 0", "zero if nan": "!(weight > 0)"}


class Heads(NamedTuple):
    """For the present inputs."""

    batch: int  # heads of all sequences
    queries: int
    keys: int
    head_size: int
    value_size: int

    @staticmethod
    def of(nest: AttentionNest) -> "Heads":
        domains = (nest.batch, nest.rows, nest.k, nest.features, nest.columns)
        return Heads(*(sizes.hint(domain.count) for domain in domains))


class Scaffold:
    """For work-groups that each take `rows` queries."""

    def __init__(self, nest: AttentionNest, rows: int) -> None:
        self.nest, self.writer = nest, Writer()
        self.sides = {
            "query": Operand(nest.query, nest.batch, nest.rows, nest.features),
            "key": Operand(nest.key, nest.batch, nest.k, nest.features),
            "value": Operand(nest.b, nest.batch, nest.k, nest.columns),
        }
        grid = (nest.batch.count, sizes.opaque(sizes.ceil_div(nest.rows.count, rows)))
        self.groups = sizes.product(grid)
        self.batch, tile = sizes.unflatten(self.writer.variable(self.groups, "group_id"), grid)
        self.first_row = tile * rows

    def features(self, name: str, width: int) -> tuple[Size, Lanes]:
        """Whether the template's `token` exists, and its features from `vector` on, or the last's."""
        side, variable = self.sides[name], self.writer.variable
        token = variable(side.across.count + 256, "token")
        start = variable(side.k.count // width, "vector") * width
        lanes = (side.clamped(self.batch, token, side.k.at(start + i)) for i in range(width))
        return token < side.across.count, tuple(lane.cast(FLOAT32) for lane in lanes)

    def fetch_floats(self) -> dict[str, str]:
        """For each side, what puts four features in `fetched`. A branch would stall the next load."""
        statements, writer = {}, self.writer
        for name in self.sides:
            with writer.scope(conditional=True) as scope:
                exists, lanes = self.features(name, 4)
                writer.line(f"fetched = {writer.size(exists)} ? {writer.value(lanes)} : 0;")
            statements[name] = str(scope)
        return statements

    def _score(self) -> str:
        """Statements that turn `score`, the dot product of `row` and `token`, into the whole score."""
        nest, writer = self.nest, self.writer
        with writer.scope(conditional=True) as scope:
            row = writer.variable(nest.rows.count, f"min(row, {writer.size(nest.rows.count)} - 1)")
            token = writer.variable(nest.k.count, "token")
            (dot,) = writer.placeholders(nest.dot.dtype, 1)
            writer.assume((dot,), writer.declare("const float", "score"))
            index = nest.batch.at(self.batch) + nest.rows.at(row) + nest.k.at(token)
            at_index = Substitution((nest.batch + nest.rows + nest.k).loops, index)
            score = at_index(Replacement({nest.dot: dot})(nest.a))
            writer.line(f"score = {writer.value((score,))};")
        return str(scope)

    def kernel(self, family: str, template: str, items: int, run: int, **values: object) -> Kernel:
        """`run` is how many keys give each accumulator a run of terms, in whole tiles."""
        nest, writer, heads = self.nest, self.writer, Heads.of(self.nest)
        body = render(
            template,
            **values,
            run=run if is_long(nest.k.count, FLOAT32, run) else None,
            score=self._score(),
            keys=writer.size(nest.k.count),
            first_row=writer.size(self.first_row),
            epilogue=write_epilogue(writer, nest, self.batch, 4),
            is_void=_IS_VOID[nest.mode],
            items=items,
            head_size=heads.head_size,
            value_size=heads.value_size,
            setup=str(writer.top),
            reserve=writer.signature.reserve,
        )
        scores = (nest.batch + nest.rows + nest.k).count
        return dataclasses.replace(
            writer.signature.finish(family, body, self.groups, items),
            operations=2 * scores * (heads.head_size + heads.value_size),
        )
