"""One step of a recurrent layer: sums of weights times a state, which rounds repeat.

A team of work-items keeps one unit's weights in registers for all sequences. Where one launch runs all
rounds it keeps them throughout, as in Diamos et al., Persistent RNNs (2016).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Domain, ParallelNest
from armnn_ep.ir.rewriting import Substitution
from armnn_ep.ir.scalars import Branch, Load, Reduction, Scalar, choose, find
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.kernels.elementwise.pointwise import vector_width
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.reductions.reduction import RADIX, power_of_two
from armnn_ep.kernels.reductions.reduction_loops import outer_reductions
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.writing import syntax
from armnn_ep.kernels.writing.lanes import alike, children
from armnn_ep.kernels.writing.writer import Writer

# Heads the block that differs between rounds, if what comes before it may be done once for all.
EACH_ROUND = "/* each round */"
SEQUENCE_REGISTERS = 16  # of a member, for each sequence that its team takes at once
MAX_SUMS = 4  # for a unit; they travel as one vector


class SlicedK(NamedTuple):
    units: Domain
    sequences: Domain
    size: int  # members of one
    width: int  # terms that a member loads at once
    tile: int  # sequences that a team takes at once


def choose_slicing(nest: ParallelNest, target: Target) -> SlicedK | None:
    sums = outer_reductions(nest.store.value)
    if not (target.has_registers_to_spare and _is_step(nest, sums)):
        return None
    weights = [load for load in find(Load, *sums) if load.buffer.weight]
    moving = sizes.NO_LOOPS.union(*(load.loops for load in weights))
    shares = [not sizes.loops_in(loop) & moving for loop in nest.rows.loops]
    units, sequences = (
        nest.rows.pick([n for n, shared in enumerate(shares) if shared == side])
        for side in (False, True)
    )
    if not weights or not isinstance(count := units.count, int):
        return None
    length, group = sizes.hint(sums[0].extents[0]), target.group_size
    width = vector_width(length, target)

    def kept(size: int) -> int:
        """Weights, by each member."""
        return len(sums) * -(-length // (size * width)) * width

    size = min(group, power_of_two(length // 8))
    if size < RADIX or kept(size) > target.item_registers // 2:
        return None
    # Smaller teams are worth their registers if all groups can then stay for every round.
    smaller = (size >> n for n in range((size // RADIX).bit_length()))
    resident = (n for n in smaller if -(-count * n // group) <= target.resident_groups)
    size = next((n for n in resident if kept(n) <= target.item_registers), size)
    vector_bytes = _lanes(sums) * max(4, sums[0].dtype.itemsize)
    room = target.local_memory // (vector_bytes * (group + group // size * (RADIX + 1)))
    tile = min(
        target.item_registers // SEQUENCE_REGISTERS,
        power_of_two(room),
        power_of_two(2 * sizes.hint(sequences.count) - 1),
    )
    return SlicedK(units, sequences, size, width, tile) if room else None


def _is_step(nest: ParallelNest, sums: Sequence[Reduction]) -> bool:
    """Whether a round takes a few plain sums of one fixed length, for a few results of each row."""
    if not 0 < len(sums) <= MAX_SUMS or len(find(Reduction, nest.store.value)) > len(sums):
        return False
    first, columns = sums[0], nest.columns.count
    is_plain = all(
        (each.function, each.dtype, each.extents) == ("add", first.dtype, first.extents[:1])
        and not find(Reduction, each.term)
        for each in sums
    )
    is_fixed = isinstance(first.extents[0], int) and columns in range(1, MAX_SUMS + 1)
    return is_plain and is_fixed and first.dtype.kind == "f" and bool(_rounds(nest))


def _rounds(nest: ParallelNest) -> list[Size]:
    return [sizes.as_size(loop) for loop in nest.store.value.loops if loop.is_round]


def _lanes(sums: Sequence[Reduction]) -> int:
    return power_of_two(2 * len(sums) - 1)


def generate(nest: ParallelNest, slicing: SlicedK, target: Target) -> Kernel:
    writer, group, (round_,) = Writer(), target.group_size, _rounds(nest)
    writer.signature.share(nest.store.buffer)
    count, tiles = slicing.units.count, sizes.ceil_div(slicing.sequences.count, slicing.tile)
    down = sizes.hint(sizes.ceil_div(count, group // slicing.size))
    # Further groups take other tiles of sequences, as far as they can all be running at once.
    across = max(1, min(sizes.hint(tiles), (target.resident_groups or 2**16) // down))
    step = _Step(writer, nest, slicing, group)
    writer.line(f"const int team = item_id % {down * group} / {slicing.size};")
    # Teams past the last unit repeat it, because every work-item must reach the barriers.
    unit = slicing.units.at(writer.variable(count, f"min(team, {count} - 1)"))
    states = [each for each in find(Load, nest.store.value) if each.buffer == nest.store.buffer]
    is_hoisted = any(not each.loops & sizes.loops_in(round_) for each in states)
    with writer.block("" if is_hoisted else EACH_ROUND, conditional=False):
        writer.bind(round_, writer.size(round_))
        with writer.repeat(tiles, f"group_id / {down}", across) as tile:
            step.write(unit, tile * slicing.tile)
    return writer.signature.finish("recurrent_step", str(writer.top), down * across, group)


class _Step:
    def __init__(self, writer: Writer, nest: ParallelNest, slicing: SlicedK, group: int) -> None:
        self._writer, self._nest, self._slicing, self._group = writer, nest, slicing, group
        self._sums = outer_reductions(nest.store.value)
        self._loops = (slicing.units + slicing.sequences).loops
        self._vector = syntax.type_name(self._sums[0].dtype, _lanes(self._sums))
        self._member = writer.variable(slicing.size, f"get_local_id(0) % {slicing.size}")

    def write(self, unit: Index, first: Size) -> None:
        """For a tile of sequences. Its first members each finish one."""
        writer, nest, slicing = self._writer, self._nest, self._slicing
        count = slicing.sequences.count

        def row(sequence: Size) -> Index:
            return unit + slicing.sequences.at(sizes.minimum(sequence, count - 1))

        own = row(first + self._member % slicing.tile)
        columns = map(nest.columns.at, range(sizes.hint(nest.columns.count)))
        stores = [nest.store.at(self._loops + nest.columns.loops, own + c) for c in columns]
        for load in _certain_loads(*(store.value for store in stores)):  # to arrive meanwhile
            writer.assume((load,), writer.value((choose(self._member < slicing.tile, load, 0),)))
        totals = self._pooled([self._share(row(first + n)) for n in range(slicing.tile)])
        is_own = (self._member < slicing.tile) * (first + self._member < count)
        with writer.block(f"if (team < {slicing.units.count} && {writer.size(is_own)})"):
            total = writer.declare(f"const {self._vector}", totals)
            for n, each in enumerate(self._sums):
                lane = syntax.lane(total, n, _lanes(self._sums))
                writer.assume((Substitution(self._loops, own)(each),), lane)
            for store in stores:
                writer.store([store])

    def _share(self, row: Index) -> str:
        """A member's part of a row's sums, as a vector."""
        writer, (_, _, size, width, _), parts = self._writer, self._slicing, []
        for each in self._sums:
            vectors = sizes.hint(each.extents[0]) // width
            parts.append(total := writer.declare(syntax.type_name(each.dtype), "0"))
            for vector in (start + self._member for start in range(0, vectors, size)):
                start = sizes.minimum(vector, vectors - 1) * width
                indices = ((*row, start + n) for n in range(width))
                terms = tuple(Substitution(self._loops + each.axes, i)(each.term) for i in indices)
                # The factors are loaded as vectors, but one chain of multiply-adds takes fewer registers.
                is_product = each.term.op == "multiply" and alike(terms)
                for factors in children(terms) if is_product else ():
                    writer.assume(factors, writer.value(factors))
                with writer.block(f"if ({writer.size(vector < vectors)})"):
                    for term in terms:
                        writer.accumulate(total, "add", (term,))
        return f"({self._vector})({', '.join([*parts, '0'][: _lanes(self._sums)])})"

    def _pooled(self, shares: Sequence[str]) -> str:
        """A reduce-scatter in two steps. The result gives a member the sums of its own sequence."""
        writer, size, group = self._writer, self._slicing.size, self._group
        member, pitch = writer.size(self._member), RADIX + 1  # which spreads them over the banks
        writer.signature.reserve(self._vector, "shares", len(shares) * group)
        writer.signature.reserve(self._vector, "parts", len(shares) * pitch * group // size)
        for n, share in enumerate(shares):
            writer.line(f"shares[{n * group} + get_local_id(0)] = {share};")
        writer.line("barrier(CLK_LOCAL_MEM_FENCE);")
        parts = f"parts + get_local_id(0) / {size} * {len(shares) * pitch}"
        with writer.block(f"for (int i = {member}; i < {len(shares) * RADIX}; i += {size})"):
            first = f"i / {RADIX} * {group} + get_local_id(0) - {member} + i % {RADIX}"
            total = " + ".join(f"shares[{first} + {n}]" for n in range(0, size, RADIX))
            writer.line(f"({parts})[i / {RADIX} * {pitch} + i % {RADIX}] = {total};")
        writer.line("barrier(CLK_LOCAL_MEM_FENCE);")
        return " + ".join(f"({parts})[{member} * {pitch} + {n}]" for n in range(RADIX))


def _certain_loads(*values: Scalar) -> Iterator[Scalar]:
    """Those outside all sums and branches."""
    found = list(values)
    for value in found:
        if isinstance(value, Load):
            yield value
        elif not isinstance(value, Branch | Reduction):
            found += [each for each in value.children if each not in found]
