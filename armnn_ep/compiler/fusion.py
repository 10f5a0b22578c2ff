"""Decides which tensors are stored. Every other one is computed inside the kernels that read it.

Tensors are visited from the outputs back, so all readers of a tensor are placed before it is.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from armnn_ep.compiler.epilogues import Epilogue, find_epilogues
from armnn_ep.ir import sizes
from armnn_ep.ir.procedures import Pass, Procedure
from armnn_ep.ir.scalars import FLOAT32, Replacement, Scalar, count_paths
from armnn_ep.ir.sizes import Atom, Index, Size
from armnn_ep.ir.tensors import (
    Computed,
    Concatenation,
    Constant,
    Extremes,
    Input,
    Product,
    Stored,
    Tensor,
    needed,
)
from armnn_ep.kernels.targets import Target

DEEPEST = 96  # operations in a chain; the generators recurse along it
MOST_PATHS = 4096  # from a result to one value; the time that LLVM takes can grow with them
MOST_COPIES = 4  # of one tensor's expression in one kernel
MOST_FOLDS = 8

CHEAP = {
    "read", "choose", "constant", "number", "size", "cast", "where", "add", "subtract", "multiply", "negative",
    "minimum", "maximum", "less", "less_equal", "equal", "bitwise_and", "bitwise_or", "bitwise_xor",
    "shift_down", "assume_finite", "round_to_half",
}  # fmt: skip
LIGHT = CHEAP | {"divide", "rint"}
SMALL_PRODUCTS = 2**27  # multiplications


@dataclass(eq=False)
class Group:
    """One kernel's work. It stores `root` at `index`, for each value of its own axes."""

    root: Tensor
    index: Index
    value: Scalar
    product: Product | None = None
    part: Pass | None = None  # of a root that is a Procedure
    rows: frozenset[Atom] | None = None  # the axes that its reductions depend on
    extremes: Extremes | None = None  # of the root, which it finds on the way
    members: list[Tensor] = field(default_factory=list)
    sources: set[Tensor] = field(default_factory=set)
    inlined: dict[Scalar, Scalar] = field(default_factory=dict)

    @staticmethod
    def of(tensor: Computed) -> "Group":
        return Group(tensor, tensor.axes, tensor.value, members=[tensor])

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(tensor.node for tensor in reversed(self.members)))

    @property
    def total(self) -> Scalar:
        """Stands for the product's sum in `value`."""
        assert self.product
        return Scalar("local", self.product.dtype, 0, self.product.axes)

    def expressions(self) -> list[Scalar]:
        """The value, then those of the product or pass, reading only stored tensors."""
        owner = self.product or self.part
        return list(
            map(Replacement(self.inlined), (self.value, *(owner.expressions if owner else ())))
        )


class _Use(NamedTuple):
    group: Group
    read: Scalar
    in_inner_loop: bool  # where recomputing costs most


class _Route(NamedTuple):
    """From a kernel's result to a read."""

    depth: int = 0
    paths: int = 1


class Place(NamedTuple):
    """Where a tensor is stored inside a larger one."""

    whole: Concatenation
    start: Size


def fuse(outputs: Sequence[Tensor], target: Target) -> tuple[list[Group], dict[Tensor, Place]]:
    fusion = _Fusion(outputs, target)
    return fusion.run(), fusion.places


class _Fusion:
    def __init__(self, outputs: Sequence[Tensor], target: Target) -> None:
        self.outputs, self.target = set(outputs), target
        # A tensor takes a pointer and an offset; the rest is left for sizes.
        self.most_sources = min(target.device.max_argument_bytes, 1024) // 32
        self.tensors = needed(outputs)
        self.readers: dict[Tensor, list[Tensor]] = {tensor: [] for tensor in self.tensors}
        for tensor in self.tensors:
            for source in tensor.sources:
                self.readers[source].append(tensor)
        found = find_epilogues(self.readers, self.outputs, self.most_sources)
        self.epilogues = {member: epilogue for epilogue in found for member in epilogue.members}
        self.uses: dict[Tensor, dict[_Use, _Route]] = defaultdict(dict)
        self.places: dict[Tensor, Place] = {}
        self.extremes: dict[Tensor, Extremes] = {}  # of tensors whose own kernels find them
        self.constant: set[Tensor] = set()  # made of weights and sizes alone
        self.reduced: set[Tensor] = set()  # made of reductions' results and no larger
        for tensor in self.tensors:
            sources = tensor.sources
            if isinstance(tensor, Computed):
                if not tensor.reduces and all(source in self.constant for source in sources):
                    self.constant.add(tensor)
                if tensor.reduces or any(
                    s in self.reduced and s.count == tensor.count for s in sources
                ):
                    self.reduced.add(tensor)
            elif isinstance(tensor, Constant):
                self.constant.add(tensor)

    def run(self) -> list[Group]:
        groups = []
        for tensor in reversed(self.tensors):
            uses, epilogue = self.uses.pop(tensor, {}), self.epilogues.get(tensor)
            if isinstance(tensor, Input | Constant) or 0 in tensor.shape:
                continue
            if not uses and not self._is_wanted(tensor):
                continue  # Its readers turned out not to need it.
            if isinstance(tensor, Procedure):
                groups += [self._start_pass(tensor, part) for part in reversed(tensor.passes)]
                continue
            if isinstance(tensor, Extremes) and self._can_find(tensor):
                self.extremes[tensor.x] = tensor
                continue
            if (tensor is epilogue.root) if epilogue else self._is_stored(tensor, uses):
                if isinstance(tensor, Concatenation) and self._place_parts(tensor):
                    continue
                groups.append(self._start(tensor, epilogue))
                groups[-1].extremes = self.extremes.get(tensor)
                if not epilogue:
                    continue
                uses = {_Use(groups[-1], groups[-1].value, False): _Route()}
            for use, route in uses.items():
                self._inline(tensor, use, route)
        return groups[::-1]

    def _is_wanted(self, tensor: Tensor) -> bool:
        """Whether it is stored for more than its readers."""
        return tensor in self.outputs or tensor in self.places or tensor in self.extremes

    def _can_find(self, extremes: Extremes) -> bool:
        x = extremes.x
        has_kernel = isinstance(x, Computed | Product) and not isinstance(x, Concatenation)
        return (
            self.target.local_tiles
            and has_kernel
            and x.dtype == FLOAT32
            and 0 not in x.shape
            and x not in self.extremes
        )

    def _is_light(self, tensor: Computed) -> bool:
        """Whether a kernel for it would do only a little arithmetic, on what is stored anyway."""
        return tensor.operations <= LIGHT and all(
            not isinstance(source, Computed)
            or source in self.epilogues
            or source.count == 1
            or len(self.readers[source]) > 1
            for source in tensor.sources
        )

    def _place_parts(self, whole: Concatenation) -> bool:
        """Stores the parts straight into the whole, unless that would take more launches."""
        parts = whole.parts
        movable = {
            p
            for p in parts
            if isinstance(p, Computed | Product) and p not in self.outputs and p not in self.places
        }
        extra = [
            p
            for p in parts
            if p not in self.epilogues and not (isinstance(p, Computed) and p.reduces)
        ]
        if whole in self.outputs or len(movable) < len(parts) or len(extra) > 1:
            return False
        for number, part in enumerate(parts):
            self.places[part] = Place(
                whole, sizes.total(before.shape[whole.axis] for before in parts[:number])
            )
        return True

    def _start(self, tensor: Tensor, epilogue: Epilogue | None) -> Group:
        if epilogue:
            group = Group(tensor, epilogue.index, tensor[epilogue.index], epilogue.product)
            members = set(epilogue.members)
            group.sources = {source for member in members for source in member.sources} - members
            for side in epilogue.product.expressions:
                self._record(group, side, True, _Route())
            return group
        assert isinstance(tensor, Computed)
        group = Group.of(tensor)
        if tensor.reduces:
            group.rows = sizes.loops_in(*tensor.axes)
        self._record(group, tensor.value, False, _Route())
        return group

    def _start_pass(self, procedure: Procedure, part: Pass) -> Group:
        group = Group(procedure, part.axes, part.steps, part=part, members=[procedure])
        for value in part.expressions:
            self._record(group, value, part.ordered or part.repeat is not None, _Route())
        return group

    def _inline(self, tensor: Tensor, use: _Use, route: _Route) -> None:
        group, index = use.group, use.read.args[1]
        value = tensor.at(index) if isinstance(tensor, Computed) else group.total
        group.inlined[use.read] = value
        group.members.append(tensor)
        group.sources.discard(tensor)
        if isinstance(tensor, Computed) and tensor.reduces:
            group.rows = sizes.loops_in(*index)
        self._record(group, value, use.in_inner_loop, route)

    def _record(self, group: Group, value: Scalar, in_inner_loop: bool, route: _Route) -> None:
        for read, paths in count_paths(value).items():
            if read.op == "read":
                uses, use = self.uses[read.args[0]], _Use(group, read, in_inner_loop)
                known = uses.get(use, _Route(0, 0))
                uses[use] = _Route(
                    max(known.depth, route.depth + value.depth), known.paths + route.paths * paths
                )
                group.sources.add(read.args[0])

    def _is_stored(self, tensor: Tensor, uses: dict[_Use, _Route]) -> bool:
        if (
            self._is_wanted(tensor)
            or isinstance(tensor, Stored)
            or not isinstance(tensor, Computed)
        ):
            return True
        groups = {use.group for use in uses}
        if max(route.depth for route in uses.values()) + tensor.value.depth > DEEPEST:
            return True
        if any(len(group.sources.union(tensor.sources)) > self.most_sources for group in groups):
            return True
        if tensor.reduces:
            return len(uses) > 1 or not _shares_rows(tensor, *uses)
        if tensor.is_view and len(tensor.reads) <= 1:
            return False
        if len(uses) > MOST_COPIES * len(groups) or any(
            r.paths > MOST_PATHS for r in uses.values()
        ):
            return True
        cheap = tensor.operations <= CHEAP
        if tensor in self.constant and (cheap or not any(use.read.loops for use in uses)):
            return False  # Quantised weights stay packed, and arithmetic on shapes needs no launch.
        if cheap and self.target.local_tiles and _widens(tensor):
            return False  # Tiles convert an element once for many uses.
        if tensor.count == 1 and all(source.count in (1, 2) for source in tensor.sources):
            return False  # a few operations on scalars
        if self.target.local_tiles and self._is_light(tensor) and _feeds_small_products(uses):
            return False
        if len(groups) > 1 or any(use.in_inner_loop for use in uses):
            return True
        if any(_iterations(use.read.loops) > sizes.hint(tensor.count) for use in uses):
            return True  # overlapping windows
        broadcast = sizes.hint(tensor.count) < sizes.hint(groups.pop().root.count)
        return broadcast and not cheap and tensor not in self.reduced and tensor.count != 1


def _shares_rows(reduction: Computed, use: _Use) -> bool:
    """Whether each result is needed by exactly one row of the kernel, and by nothing else."""
    group, index = use.group, use.read.args[1]
    loops = sizes.loops_in(*index)
    folds = sum(isinstance(member, Computed) and member.reduces for member in group.members)
    if group.product or group.part or group.rows not in (None, loops) or folds >= MOST_FOLDS:
        return False
    rows = {
        i: extent
        for i, extent in zip(group.index, group.root.shape, strict=True)
        if sizes.loops_in(i) & loops
    }
    if sizes.loops_in(*rows) != loops or sizes.product(rows.values()) != reduction.count:
        return False
    permuted = all(
        rows.get(i, 1) == extent for i, extent in zip(index, reduction.shape, strict=True)
    )
    return permuted or sizes.flatten(index, reduction.shape) == sizes.flatten(
        list(rows), list(rows.values())
    )


def _feeds_small_products(uses: Collection[_Use]) -> bool:
    """Whether working a tensor out anew for each tile costs less than a launch."""
    products = [use.group.product for use in uses if use.in_inner_loop]
    work = [sizes.hint(p.count * sizes.product(p.depth)) for p in products if p and not p.softmax]
    return len(work) == len(uses) and sum(work) <= SMALL_PRODUCTS


def _widens(tensor: Computed) -> bool:
    large = [source for source in tensor.sources if source.count == tensor.count]
    return len(large) == 1 and large[0].dtype.itemsize < tensor.dtype.itemsize


def _iterations(loops: frozenset[Atom]) -> int:
    return sizes.hint(sizes.product(loop.args[0] for loop in loops))
