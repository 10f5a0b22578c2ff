"""GEMM for few rows, as when a language model decodes. Its time is that of reading the weights.

A work-item takes vectors of columns and a slice of K. It reads each weight once, straight from
global memory, and uses it for all the rows of its tile.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Buffer, Domain, GatedNest, GemmNest, ParallelNest
from armnn_ep.ir.plans.plan import Weight
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.ir.scalars import FLOAT16, FLOAT32, Load, Reduction, arithmetic_type, find
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.gemm.epilogue import write_epilogue
from armnn_ep.kernels.gemm.family import GemmFamily, GemmLaunch, GemmShape, peak_microseconds
from armnn_ep.kernels.gemm.operands.block_weights import BlockWeights, block_weights
from armnn_ep.kernels.gemm.operands.operand import PANEL, Operand, operands
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.long_sums import RUN, is_long
from armnn_ep.kernels.reductions.reduction import find_together
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.templates import render
from armnn_ep.kernels.writing.scopes import Scope
from armnn_ep.kernels.writing.writer import Writer

MAX_ROWS = 8
MAX_PLAIN_ROWS = 2  # With 8, tiles took two thirds of the time on a server GPU.
MANY_ROWS = 512  # as of a prompt
MIN_WEIGHTS = 2**18  # Plain ones that are fewer stay in a cache, and any family will do.
BLOCK_STEP, PLAIN_STEP = 32, 8  # terms
MAX_LOCAL_BYTES = 16384  # More would leave a compute unit room for few work-groups.


class MatrixVector(GemmFamily):
    # No other family may compete for quantised weights, since it would pack a second copy.
    name, operand_type = "matrix_vector", "streamed"

    def applies(self, nest: GemmNest, target: Target) -> bool:
        if self.name in target.settings.without_families:
            return False
        if block_weights(nest):
            return True
        # On a CPU, register tiles with few rows are this very kernel.
        if target.is_serial or nest.batch or sizes.hint(nest.rows.count) > MAX_PLAIN_ROWS:
            return False
        is_float = isinstance(nest.b, Load) and arithmetic_type(nest.b.dtype) == FLOAT32
        is_large = sizes.hint((nest.columns + nest.k).count) >= MIN_WEIGHTS
        has_steps = sizes.is_multiple(nest.k.count, PLAIN_STEP)
        return (
            is_float
            and is_large
            and has_steps
            and _plain_weights(_products(nest)[0], target) is not None
        )

    def schedules(self, nest: GemmNest, shape: GemmShape, target: Target) -> Iterable[Schedule]:
        weights = block_weights(nest)
        step = math.gcd(weights.block, BLOCK_STEP, 4 * weights.per_word) if weights else PLAIN_STEP
        if target.is_serial:
            return [self._for_one_item(shape, step, target)]
        if weights and shape.rows > 1 and not target.has_registers_to_spare:
            step = weights.per_word  # Compilers unroll a step, and would spill.
        most = most_rows(target)
        if weights and (room := target.matrix_vector_registers):
            # A row holds its sums, and a term for each field of a word.
            most = min(most, room // (target.float_lanes + weights.per_word))
        tiles = [*self._for_groups(even_tile(shape.rows, most), len(_products(nest)), step, target)]
        is_wide = shape.columns >= PANEL * target.device.compute_units
        if isinstance(nest, GatedNest) and is_wide:  # It is a tenth faster with whole panels.
            return [tile for tile in tiles if tile.columns == PANEL] or tiles
        return tiles

    def _for_one_item(self, shape: GemmShape, step: int, target: Target) -> Schedule:
        """The sums take up to half the vector registers: AVX2 has 16, AVX-512 and NEON 32."""
        width = target.float_lanes
        sums = 8 if width == 8 else 16
        rows = even_tile(shape.rows, sums // 2)
        columns = min(PANEL, width * (4 if 4 * rows <= sums // 2 else 2))
        return Schedule(self.name, rows, columns, step, rows, columns)

    def _for_groups(
        self, rows: int, products: int, step: int, target: Target
    ) -> Iterator[Schedule]:
        width = target.float_lanes
        room = min(target.local_memory, MAX_LOCAL_BYTES) // (4 * rows * products * width)
        most = max(min(target.group_size // products, room), 1)
        for columns in (PANEL, PANEL // 2, PANEL // 4, width):
            for slices in (2**n for n in range(8)):
                tile = Schedule(self.name, rows, columns, step * slices, rows, width, slices)
                if tile.items <= most:
                    yield tile

    def cost(self, schedule: Schedule, shape: GemmShape, target: Target) -> float:
        """A compute unit takes as long for few work-items as for a busy number."""
        tiles = math.ceil(shape.rows / schedule.rows) * math.ceil(shape.columns / schedule.columns)
        occupied = max(schedule.items, min(target.group_size, 64))  # A group takes whole waves.
        items = math.ceil(shape.batch * tiles / target.device.compute_units) * occupied
        steps = math.ceil(shape.k / schedule.k) + 0.5  # Adding up the slices takes the rest.
        partial_lines = 1 + PANEL / schedule.columns / 16
        per_step = schedule.rows * schedule.subtile_columns * schedule.k / schedule.sliced_k
        item_steps = steps * math.hypot(items, target.unit.busy_items) * partial_lines
        return peak_microseconds(per_step, target) * item_steps

    def emit(self, nest: GemmNest, schedule: Schedule, _: GemmLaunch, target: Target) -> Kernel:
        return _Emitter(nest, schedule, target).kernel()


def most_rows(target: Target) -> int:
    """Whose sums a work-item of a GPU has registers for."""
    return MAX_ROWS if target.has_registers_to_spare else MAX_ROWS // 2


def even_tile(rows: int, most: int) -> int:
    """The least size that takes no more tiles than `most` does."""
    return math.ceil(rows / math.ceil(rows / most))


def _products(nest: GemmNest) -> list[GemmNest]:
    """One for each matrix, with a plain A and no epilogue."""
    a = Buffer(nest.a.dtype, (nest.rows + nest.k).count).load((nest.rows + nest.k).flat)
    plain = GemmNest(
        nest.batch, nest.rows, nest.columns, nest.k, a if find(Reduction, nest.a) else nest.a,
        nest.b, nest.total, replace(nest.store, value=nest.total),
    )  # fmt: skip
    return [plain, replace(plain, b=nest.gate)] if isinstance(nest, GatedNest) else [plain]


def _plain_weights(nest: GemmNest, target: Target) -> Operand | None:
    """B as the target packs it for many rows, so that one copy serves both, if vectors can read it."""
    many = replace(nest, rows=nest.rows or Domain.of([sizes.loop(MANY_ROWS)], [MANY_ROWS]))
    shape = GemmShape.of(nest, 1)._replace(rows=MANY_ROWS)
    usable = (f for f in target.gemm_families if f.name not in target.settings.without_families)
    family = next(family for family in usable if family.applies(many, target))
    schedules = family.schedules(many, shape, target)
    schedule = min(schedules, key=lambda each: family.cost(each, shape, target))
    kernel = family.emit(many, schedule._replace(split_k=1), GemmLaunch(Domain(), 1), target)
    sources = {load.buffer.weight.source for load in find(Load, nest.b) if load.buffer.weight}
    packed: list[Weight] = [b.weight for b in kernel.buffers if b.weight and b.weight.panels]
    weight = next((each for each in packed if each.source in sources), None)
    if not weight or weight.width % target.float_lanes:
        return None
    return operands(nest, weight.width, weight.k_vector)[1]


class _Emitter:
    def __init__(self, nest: GemmNest, schedule: Schedule, target: Target) -> None:
        self.nest, self.tile, self.target, self.writer = nest, schedule, target, Writer()
        self._rows = Operand(nest.a, nest.batch, nest.rows, nest.k)
        self.width = target.float_lanes
        self.vectors = schedule.subtile_columns // self.width
        self.terms = schedule.k // schedule.sliced_k
        self.steps = nest.k.count // self.terms
        across = schedule.columns // schedule.subtile_columns
        grid = [
            sizes.opaque(sizes.ceil_div(domain.count, size))
            for domain, size in ((nest.rows, schedule.rows), (nest.columns, schedule.columns))
        ]
        self.groups = sizes.product(grid)
        y, x = sizes.unflatten(self.writer.variable(self.groups, "group_id"), grid)
        self.first_row, self.first_column = y * schedule.rows, x * schedule.columns
        place = self.writer.variable(across, f"get_local_id(0) % {across}")
        self.first_vector = (x * across + place) * self.vectors

    def kernel(self) -> Kernel:
        nest, tile, writer, products = self.nest, self.tile, self.writer, _products(self.nest)
        weights = list(filter(None, map(block_weights, products)))
        fetch = self._fetch(weights) if weights and self.target.has_registers_to_spare else ""
        with self._after_norms() as norms, writer.scope() as per_step:
            first = writer.bind(sizes.loop(self.steps), "step") * self.terms
            values = self._blocks(weights, first, bool(fetch)) if weights else self._plain(first)
        each = sizes.ceil_div(self.steps, tile.sliced_k) * self.terms
        body = render(
            "kernels/gemm/matrix_vector", **values, fetch=fetch, tile=tile, per_step=str(per_step),
            width=self.width, vectors=self.vectors * len(products), steps=writer.size(self.steps),
            period=max(RUN // self.terms, 1) if is_long(each, FLOAT32) else None,
            first_row=writer.size(self.first_row), first_column=writer.size(self.first_column),
            epilogue=write_epilogue(writer, nest, 0, self.width),
            totals=("total", "gate_total")[: len(products)],
            norms=str(norms), setup=str(writer.top), reserve=writer.signature.reserve,
        )  # fmt: skip
        return writer.signature.finish("gemm_matrix_vector", body, self.groups, tile.items)

    @contextmanager
    def _after_norms(self) -> Iterator[Scope]:
        """The group finds the reductions in A, while its first weights are on their way."""
        nest, writer, has_norm = self.nest, self.writer, bool(find(Reduction, self.nest.a))
        with writer.scope(conditional=has_norm) as scope:
            if has_norm:
                writer.line("const int member = get_local_id(0);")
                for row in range(self.tile.rows):
                    term = self._rows.clamped(0, self.first_row + row, nest.k.at(0))
                    one_row = ParallelNest(Domain(), Domain(), replace(nest.store, value=term))
                    find_together(writer, one_row, self.tile.items, self.target)
            yield scope

    def _blocks(
        self, weights: Sequence[BlockWeights], first: Size, is_fetched: bool
    ) -> dict[str, object]:
        writer, count = self.writer, weights[0].per_word
        parts, zero = self.terms // count, weights[0].zero.value.literal
        is_whole = zero is not None and zero.is_integer() and abs(zero) <= 256
        zeros = [] if is_whole else [v for each in weights for v in self._vectors(each.zero, first)]
        scales = [v for each in weights for v in self._vectors(each.scale, first)]
        with writer.scope() as per_part:
            number = first // count + writer.bind(sizes.loop(parts), "part")
            fetched = [f"words[{v * parts}]" for v in range(len(weights))]
            words = fetched if is_fetched else self._words(weights, number)
            a = self._a(number * count, count)
        return {
            "bits": weights[0].bits, "words": words, "zero": int(zero) if is_whole else 0,
            "zeros": zeros, "scales": scales, "a": a, "per_part": str(per_part), "parts": parts,
            "unrolls": self.tile.rows <= 2 and is_fetched,
        }  # fmt: skip

    def _words(self, weights: Sequence[BlockWeights], number: Size) -> list[str]:
        starts = [(self.first_vector + v) * self.width for v in range(self.vectors)]
        return [
            self.writer.value(tuple(each.word(start + i, number) for i in range(self.width)))
            for each in weights
            for start in starts
        ]

    def _fetch(self, weights: Sequence[BlockWeights]) -> str:
        """Statements that load the words of the step `wanted` into the template's `coming`."""
        parts = self.terms // weights[0].per_word
        with self.writer.scope(conditional=True) as scope:
            first = self.writer.bind(sizes.loop(self.steps), "wanted") * parts
            for part in range(parts):
                for v, word in enumerate(self._words(weights, first + part)):
                    self.writer.line(f"coming[{v * parts + part}] = {word};")
        return str(scope)

    def _plain(self, first: Size) -> dict[str, object]:
        sides = [b for each in _products(self.nest) if (b := _plain_weights(each, self.target))]
        terms = (first + term for term in range(self.terms))
        weights = [[v for b in sides for v in self._vectors(b, term)] for term in terms]
        a = self._a(first, self.terms)
        return {"bits": None, "b": weights, "a": a, "per_part": "", "parts": 1, "unrolls": True}

    def _vectors(self, side: Operand, term: Size) -> list[str]:
        k = self.nest.k.at(term)
        lanes = (side.vector(0, self.first_vector + v, k, self.width) for v in range(self.vectors))
        return [self.writer.value(tuple(lane.cast(FLOAT32) for lane in each)) for each in lanes]

    def _a(self, first: Size, count: int) -> list[list[str]]:
        """For each row, `count` terms. A CPU broadcasts floats straight from memory."""
        nest, a, rows = self.nest, self._rows, []
        has_halves = any(load.buffer.dtype == FLOAT16 for load in find(Load, nest.a))
        for row in range(self.tile.rows):
            terms = (nest.k.at(first + term) for term in range(count))
            lanes = tuple(a.clamped(0, self.first_row + row, k).cast(FLOAT32) for k in terms)
            if self.target.is_serial and not has_halves:
                rows.append([self.writer.value((lane,)) for lane in lanes])
            else:
                vector = self.writer.value(lanes)
                rows.append([f"({vector}).s{term:x}" for term in range(count)])
        return rows
