"""FlashAttention for GPUs with few registers, whose local memory is no faster than their caches.

Both products are vector tiles of 4x4, which read Q, K and V where they lie. Local memory only
passes a tile of scores from the first product to the second, and holds what would spill.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import AttentionNest
from armnn_ep.ir.scalars import FLOAT32, Cast, Load, walk
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.attention.family import FEW_QUERIES, AttentionFamily, Heads
from armnn_ep.kernels.attention.scaffold import Scaffold
from armnn_ep.kernels.gemm.operands.cursors import OPAQUE_ZERO, Cursor, cursor_for
from armnn_ep.kernels.kernel import Integer, Kernel
from armnn_ep.kernels.long_sums import RUN
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.writing import syntax
from armnn_ep.kernels.writing.lanes import Lanes

ITEMS = 64  # of a work-group
LOCAL_BYTES = 16 * 16 * ITEMS  # for scores and totals


class _Loop(NamedTuple):
    before: str
    body: str


class VectorAttention(AttentionFamily):
    name = "vector_attention"

    def applies(self, heads: Heads, target: Target) -> bool:
        query_bytes = 4 * ITEMS // _across(heads) * heads.head_size * 4
        has_room = target.group_size >= ITEMS and target.local_memory >= LOCAL_BYTES + query_bytes
        return has_room and heads.queries >= FEW_QUERIES

    def emit(self, nest: AttentionNest, target: Target) -> list[Kernel]:
        across = _across(Heads.of(nest))
        tiles = _Tiles(nest, 4 * ITEMS // across)
        kernel = tiles.kernel(
            self.name, "kernels/attention/vector_attention", ITEMS,
            across=across, down=ITEMS // across, opaque_zero=OPAQUE_ZERO,
            has_room=target.item_registers > 64,  # for the totals, which otherwise lie in local memory
            queries=tiles.writer.size(nest.rows.count), dots=tiles.dots(), sums=tiles.sums(),
            fetch_query=tiles.computes_queries and tiles.fetch_floats()["query"], **tiles.ending(RUN),
        )  # fmt: skip
        return [kernel]


class _Tiles(Scaffold):
    @property
    def computes_queries(self) -> bool:
        return not all(isinstance(value, Load | Cast) for value in walk(self.nest.query))

    def dots(self) -> _Loop:
        """A step takes four features of four queries and four keys."""
        writer, step = self.writer, sizes.loop(self.nest.features.count // 4)
        with writer.scope(conditional=True) as before:
            if self.computes_queries:
                first = f"y * {self.nest.features.count} + step * 4"
                loads = (f"query_tile[{first} + {n}]" for n in range(4))
                queries: Iterator[str] = (writer.declare("const float4", load) for load in loads)
            else:
                queries = self._reader("query", self._four_tokens("query"), step, step)
            keys = self._reader("key", self._four_tokens("key"), step, step)
            with writer.scope(conditional=True) as body:
                writer.bind(step, "step")
                rows = list(queries)
                for number, key in enumerate(keys):
                    for n in range(4):
                        features = ", ".join(f"{query}.s{n}" for query in rows)
                        writer.line(f"dots{number} += (float4)({features}) * {key}.s{n};")
        return _Loop(str(before), str(body))

    def sums(self) -> _Loop:
        """A step takes four features of one value."""
        writer, keys = self.writer, self.nest.k.count
        step, vectors = sizes.loop(keys), self.nest.columns.count // 4
        with writer.scope(conditional=True) as before:
            vector = writer.variable(vectors, f"min(x, {vectors - 1})")
            values = self._reader("value", [writer.variable(keys, "first") + step], vector, step)
            with writer.scope(conditional=True) as body:
                writer.bind(step, "step")
                (value,), weights = values, writer.declare("const float4", "weights[step]")
                writer.line(" ".join(f"sum{n} += {weights}.s{n} * {value};" for n in range(4)))
        return _Loop(str(before), str(body))

    def _four_tokens(self, name: str) -> list[Size]:
        """From the template's first. If there are fewer, the last repeats."""
        count = self.sides[name].across.count
        first = self.writer.variable(count, f"own_{name}")
        return [first + sizes.minimum(n, count - 1) for n in range(4)]

    def _reader(self, name: str, tokens: Sequence[Size], vector: Size, step: Size) -> Iterator[str]:
        """Declares one cursor for all tokens now, if it can. Each is read when it is asked for."""
        writer, side = self.writer, self.sides[name]
        indices = [side.k.at(vector * 4 + n) for n in range(4)]
        vectors = [tuple(side.at(self.batch, t, i).cast(FLOAT32) for i in indices) for t in tokens]
        if not (cursors := _in_step(vectors, step)):
            return (writer.declare("const float4", writer.value(lanes)) for lanes in vectors)
        first, dtype = cursors[0], cursors[0].buffer.dtype
        pointer, name_of = first.declare(writer, 0), writer.signature.name

        def read() -> Iterator[str]:
            for cursor in cursors:
                address = pointer
                if (distance := (cursor.start - first.start) * dtype.itemsize) != 0:
                    # As an argument, it takes no registers.
                    moved = f"(global const char *){pointer} + {name_of(Integer(distance, 8))}"
                    address = f"(global const {syntax.stored_type(dtype)} *)({moved})"
                load = syntax.load(address, "0", dtype, 4, cursor.is_aligned(4))
                yield writer.declare("const float4", load)
            writer.line(first.advance(writer, pointer))

        return read()


def _in_step(vectors: Sequence[Lanes], step: Size) -> list[Cursor]:
    """A cursor for each, if they all keep distances that the host knows. Otherwise none."""
    cursors = [c for lanes in vectors if (c := cursor_for([lanes], step)) and c.padding is None]
    are_alike = len(cursors) == len(vectors) and len({c._replace(start=0) for c in cursors}) == 1
    is_even = are_alike and not sizes.loops_in(*(c.start - cursors[0].start for c in cursors))
    return cursors if is_even else []


def _across(heads: Heads) -> int:
    """How many work-items share a query: one for each vector of its result."""
    return max(8, 1 << (heads.value_size // 4 - 1).bit_length())
