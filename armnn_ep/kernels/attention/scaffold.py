"""What attention's templates share: the grid, and the statements that fetch, score and store."""

import dataclasses

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import AttentionNest
from armnn_ep.ir.rewriting import Replacement, Substitution
from armnn_ep.ir.scalars import FLOAT32, Scalar
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.attention.family import Heads
from armnn_ep.kernels.attention.visibility import is_masked, unmasked_keys, visible_keys
from armnn_ep.kernels.gemm.epilogue import write_epilogue
from armnn_ep.kernels.gemm.operands.operand import Operand
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.long_sums import is_long
from armnn_ep.kernels.templates import render
from armnn_ep.kernels.writing.lanes import Lanes
from armnn_ep.kernels.writing.writer import Writer

IS_VOID = {"plain": "false", "zero if empty": "weight == 0", "zero if nan": "!(weight > 0)"}
AT_ONCE = 4  # work-groups on a compute unit


class Scaffold:
    """For work-groups that each take `rows` queries, and one of `splits` parts of the keys."""

    def __init__(self, nest: AttentionNest, rows: int, splits: Size = 1, units: int = 0) -> None:
        """The tiles of a head are neighbours, and share its keys in the cache.

        If all run at once on these compute `units`, equal tiles are, so that each gets long and short ones.
        """
        self.nest, self.writer = nest, Writer()
        self.sides = {
            "query": Operand(nest.query, nest.batch, nest.rows, nest.features),
            "key": Operand(nest.key, nest.batch, nest.k, nest.features),
            "value": Operand(nest.b, nest.batch, nest.k, nest.columns),
        }
        tiles = sizes.opaque(sizes.ceil_div(nest.rows.count, rows))
        grid = (nest.batch.count, splits, tiles)
        self.groups = sizes.product(grid)
        group = self.writer.variable(self.groups, "group_id")
        self.batch, self.split, number = sizes.unflatten(group, grid)
        if sizes.hint(self.groups) <= AT_ONCE * units and is_masked(nest.a):
            number, self.batch, self.split = sizes.unflatten(group, (tiles, *grid[:2]))
        # Under a causal mask the last queries take longest, so they start first.
        self.first_row = self.writer.variable(tiles, self.writer.size(tiles - 1 - number)) * rows
        last_row = sizes.minimum(self.first_row + rows, nest.rows.count) - 1
        self._rows = self.batch, self.first_row, last_row

    def features(self, name: str, width: int, multiple: int = 1) -> tuple[Size, Lanes]:
        """Whether the template's `token` and `vector` exist, and those features or else the last.

        The template rounds its count of vectors up to `multiple`.
        """
        side, variable = self.sides[name], self.writer.variable
        token, vectors = variable(side.across.count + 256, "token"), side.k.count // width
        vector = variable(sizes.round_up(vectors, multiple), "vector")
        start = sizes.minimum(vector, vectors - 1) * width
        lanes = (side.clamped(self.batch, token, side.k.at(start + i)) for i in range(width))
        exists = (token < side.across.count) * (vector < vectors)
        return exists, tuple(lane.cast(FLOAT32) for lane in lanes)

    def fetch_floats(self, key_width: int = 4, value_width: int = 4) -> dict[str, str]:
        """For each side, what puts a vector of features in `fetched`. A branch would stall the next load."""
        statements, writer = {}, self.writer
        for name in self.sides:
            with writer.scope(conditional=True) as scope:
                exists, lanes = self.features(name, value_width if name == "value" else key_width)
                writer.line(f"fetched = {writer.size(exists)} ? {writer.value(lanes)} : 0;")
            statements[name] = str(scope)
        return statements

    def _score(self, whole: Scalar) -> str:
        """Statements that turn `score`, the dot product of `row` and `token`, into the whole score."""
        nest, writer = self.nest, self.writer
        with writer.scope(conditional=True) as scope:
            row = writer.variable(nest.rows.count, f"min(row, {writer.size(nest.rows.count)} - 1)")
            token = writer.variable(nest.k.count, "token")
            (dot,) = writer.placeholders(nest.dot.dtype, 1)
            writer.assume((dot,), writer.declare("const float", "score"))
            index = nest.batch.at(self.batch) + nest.rows.at(row) + nest.k.at(token)
            at_index = Substitution((nest.batch + nest.rows + nest.k).loops, index)
            score = at_index(Replacement({nest.dot: dot})(whole))
            writer.line(f"score = {writer.value((score,))};")
        return str(scope)

    def unmasked(self) -> dict[str, str] | None:
        """The `start` and `end` of the keys that no mask hides from any row, and the `score` there."""
        start, end, score = unmasked_keys(self.nest, *self._rows)
        if score is self.nest.a:
            return None
        size = self.writer.size
        return {"start": size(start), "end": size(end), "score": self._score(score)}

    def ending(self, run: int) -> dict[str, object]:
        """Values for a template that takes all the keys, and so stores the result.

        `run` is how many keys give each accumulator a run of terms, in whole tiles.
        """
        return {
            "run": run if is_long(self.nest.k.count, FLOAT32, run) else None,
            "epilogue": write_epilogue(self.writer, self.nest, self.batch, 4),
            "is_void": IS_VOID[self.nest.mode],
        }

    def kernel(self, family: str, template: str, items: int, **values: object) -> Kernel:
        nest, writer, heads = self.nest, self.writer, Heads.of(self.nest)
        first_key, last_key = map(writer.size, visible_keys(nest, *self._rows))
        body = render(
            template,
            **values,
            score=self._score(nest.a),
            keys=writer.size(nest.k.count),
            first_key=first_key,
            last_key=last_key,
            first_row=writer.size(self.first_row),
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
