"""Orders each stored tensor's axes in memory, and turns reads of tensors into loads from buffers.

Inputs and outputs are row-major. A product puts its columns innermost, which makes convolutions
channels-last, and everything else follows the largest tensor that it reads.
"""

import math
from collections.abc import Mapping, Sequence

from armnn_ep.compiler.fusion import Group, Place
from armnn_ep.compiler.lowering import Lowered
from armnn_ep.compiler.precision import Precision
from armnn_ep.ir import sizes
from armnn_ep.ir.plan import Weight
from armnn_ep.ir.procedures import Pass
from armnn_ep.ir.scalars import FLOAT16, Rewriter, Scalar, walk
from armnn_ep.ir.sizes import Atom, Index, Size
from armnn_ep.ir.tensors import Constant, Product, Stored, Tensor
from armnn_ep.kernels.jobs import Buffer, Contraction, Job, Space, Steps, Store, Sweep, load
from armnn_ep.kernels.matmul.attention import scores_of


class Layouts:
    def __init__(
        self, lowered: Lowered, places: Mapping[Tensor, Place], precision: Precision
    ) -> None:
        self.constants: dict[str, Constant] = {}
        self._places, self._precision = places, precision
        self._buffers: dict[Tensor, Buffer] = {}
        self._orders = {t: list(range(t.rank)) for t in (*lowered.inputs, *lowered.outputs)}

    @property
    def stored(self) -> dict[Tensor, list[int]]:
        """The tensors that have a buffer of their own, with the order of their axes."""
        return {tensor: self._orders[tensor] for tensor in self._buffers}

    def favour_columns(self, groups: Sequence[Group]) -> None:
        """Register blocks cannot transpose, so a right side such as attention's keys is stored for them."""
        for group in groups:
            if product := group.product:
                _, left, right = group.expressions()
                columns = [
                    i for i in product.axes if sizes.loops_in(i) & (right.loops - left.loops)
                ]
                if (
                    right.op == "read"
                    and right.args[0] not in self._places
                    and columns
                    and columns[-1] in right.args[1]
                ):
                    tensor, index = right.args
                    last = index.index(columns[-1])
                    self._orders.setdefault(
                        tensor, [*range(last), *range(last + 1, tensor.rank), last]
                    )

    def buffer(self, tensor: Tensor) -> Buffer:
        if isinstance(tensor, Constant):
            return self._weight(tensor, range(tensor.rank))
        whole = self._within(tensor, (0,) * tensor.rank)[0]
        dtype = self._precision.stored_type(whole)
        return self._buffers.setdefault(whole, Buffer(dtype, whole.count))

    def _within(self, tensor: Tensor, index: Index) -> tuple[Tensor, Index]:
        """The tensor that owns an element's memory, and the element's index there."""
        while place := self._places.get(tensor):
            tensor, index = (
                place.whole,
                tuple(i + place.start if a == place.whole.axis else i for a, i in enumerate(index)),
            )
        return tensor, index

    def _settle(self, group: Group, preferred: list[int]) -> list[int]:
        return self._orders.setdefault(self._within(group.root, group.index)[0], preferred)

    def job(self, group: Group, expressions: Sequence[Scalar]) -> Job:
        """Call this in the order in which the groups run."""
        if group.product:
            return self._contraction(group, group.product, expressions)
        if group.part:
            return self._pass(group, group.part, expressions)
        (value,) = expressions
        order = self._settle(group, self._inherited_order(group, value))
        space = Space.of(
            [group.index[axis] for axis in order], [group.root.shape[axis] for axis in order]
        )
        is_row = [group.rows is None or sizes.loops_in(loop) <= group.rows for loop in space.loops]
        rows, columns = (
            space.pick([i for i, row in enumerate(is_row) if row == side]) for side in (True, False)
        )
        return Sweep(rows, columns, self._store(group, _Loads(self, space[-1:].loops)(value)))

    def _pass(self, group: Group, part: Pass, expressions: Sequence[Scalar]) -> Job:
        self._orders[group.root] = list(range(group.root.rank))
        _, count, *writes = map(_Loads(self, ()), expressions)
        stores = [
            Store(target.args[0], target.args[1], self._precision.stored_value(group.root, value))
            for target, value in zip(writes[::2], writes[1::2], strict=True)
        ]
        space = Space.of(part.axes, part.shape)
        if part.ordered or part.keeps_largest:
            return Steps(space, part.step, count, tuple(stores), part.keeps_largest)
        return Sweep(space, Space(), stores[0])

    def _contraction(
        self, group: Group, product: Product, expressions: Sequence[Scalar]
    ) -> Contraction:
        value, left, right = expressions
        space = Space.of(product.axes, product.shape)
        # Attention's keys, like its values, are shared by the rows of one batch.
        shared = right.loops | (
            scores_of(left).args[3].args[1].loops if product.softmax else frozenset()
        )
        own = product.left.loops if product.softmax else left.loops
        roles = [
            (bool(own & sizes.loops_in(i)), bool(shared & sizes.loops_in(i))) for i in space.loops
        ]
        batch = space.pick([i for i, role in enumerate(roles) if all(role)])
        rows = space.pick([i for i, role in enumerate(roles) if not role[1]])
        columns = space.pick([i for i, role in enumerate(roles) if role == (False, True)])
        flat = (batch + rows + columns).flat
        self._settle(
            group,
            sorted(range(group.root.rank), key=lambda axis: -_period(group.index[axis], flat)),
        )
        left, right = map(_Loads(self, (), not product.softmax), (left, right))
        store, depth = (
            self._store(group, _Loads(self, ())(value)),
            Space.of(product.steps, product.depth),
        )
        return Contraction(
            batch, rows, columns, depth, left, right, group.total, store, product.softmax
        )

    def _inherited_order(self, group: Group, value: Scalar) -> list[int]:
        order, axes = list(range(group.root.rank)), sizes.loops_in(*group.index)
        reads = [
            v
            for v in walk(value)
            if v.op == "read" and not isinstance(v.args[0], Constant) and axes <= v.loops
        ]
        if reads and not isinstance(group.root, Stored):
            offset = self._offset(*max(reads, key=lambda read: sizes.hint(read.args[0].count)).args)
            order.sort(key=lambda axis: -sizes.pace(offset, group.index[axis]))
        return order

    def _store(self, group: Group, value: Scalar) -> Store:
        buffer = self.buffer(group.root)
        value = self._precision.stored_value(self._within(group.root, group.index)[0], value)
        extremes = None
        if group.extremes:
            self._orders[group.extremes], extremes = [0], self.buffer(group.extremes)
        return Store(buffer, self._offset(group.root, group.index), value, extremes)

    def _offset(self, tensor: Tensor, index: Index, order: Sequence[int] | None = None) -> Size:
        tensor, index = self._within(tensor, index)
        order = self._orders[tensor] if order is None else order
        return sizes.flatten(
            [index[axis] for axis in order], [tensor.shape[axis] for axis in order]
        )

    def load(self, tensor: Tensor, index: Index, innermost: Index, half: bool) -> Scalar:
        if not isinstance(tensor, Constant):
            return load(self.buffer(tensor), self._offset(tensor, index), tensor.dtype)
        # A weight is packed with the axis that the kernel's vectors run along last.
        order = sorted(range(tensor.rank), key=lambda axis: index[axis] in innermost)
        half = half and self._precision.halves_weight(tensor)
        return load(
            self._weight(tensor, order, half), self._offset(tensor, index, order), tensor.dtype
        )

    def _weight(self, tensor: Constant, order: Sequence[int], half: bool = False) -> Buffer:
        self.constants[tensor.name], shape = tensor, tensor.extents
        kept = [axis for axis in order if shape[axis] != 1]
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in kept)
        weight = Weight(tensor.name, 0, tuple(shape[axis] for axis in kept), strides, half=half)
        return Buffer(FLOAT16 if half else tensor.dtype, tensor.count, weight)


class _Loads(Rewriter):
    def __init__(self, layouts: Layouts, innermost: Index, half: bool = False) -> None:
        super().__init__()
        self._layouts, self._innermost, self._half = layouts, innermost, half

    def rewrite(self, value: Scalar) -> Scalar:
        # Only a side that is nothing but weights is halved. Scales of quantised ones can be tiny.
        if value.op not in ("read", "choose") and self._half:
            return _Loads(self._layouts, self._innermost)(value)
        value = super().rewrite(value)
        return (
            self._layouts.load(value.args[0], value.args[1], self._innermost, self._half)
            if value.op == "read"
            else value
        )


def _period(position: Size, flat: Size) -> float:
    """How many steps of `flat` it takes for `position` to change."""

    def of(atom: Atom) -> float:
        if atom.op == "loop":
            return sizes.pace(flat, sizes.as_size(atom))
        if atom.on_host:
            return math.inf
        return _period(atom.args[0], flat) * (sizes.hint(atom.args[1]) if atom.op == "div" else 1)

    return min(map(of, sizes.atoms(position)), default=math.inf)
