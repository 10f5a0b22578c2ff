"""Orders each stored tensor's axes in memory, and turns reads of tensors into loads from buffers.

Inputs and outputs are row-major. A product puts its columns innermost, which makes convolutions
channels-last, and everything else follows the largest tensor that it reads.
"""

import math
from collections.abc import Sequence

from armnn_ep.compiler.fusion import Group
from armnn_ep.compiler.lowering import Lowered
from armnn_ep.ir import sizes
from armnn_ep.ir.graph import Array
from armnn_ep.ir.plan import Weight
from armnn_ep.ir.procedures import Pass
from armnn_ep.ir.scalars import Rewriter, Scalar, walk
from armnn_ep.ir.sizes import Atom, Index, Size
from armnn_ep.ir.tensors import Constant, Product, Tensor
from armnn_ep.kernels.contraction import pace
from armnn_ep.kernels.jobs import Buffer, Contraction, Job, Space, Steps, Store, Sweep, load


class Layouts:
    def __init__(self, lowered: Lowered) -> None:
        self.constants: dict[str, Array] = {}
        self._buffers: dict[Tensor, Buffer] = {}
        self._orders = {t: list(range(t.rank)) for t in (*lowered.inputs, *lowered.outputs)}

    def buffer(self, tensor: Tensor) -> Buffer:
        if isinstance(tensor, Constant):
            return self._weight(tensor, range(tensor.rank))
        return self._buffers.setdefault(tensor, Buffer(tensor.dtype, tensor.count))

    def job(self, group: Group) -> Job:
        """Call this in the order in which the groups run."""
        if group.product:
            return self._contraction(group, group.product)
        if group.part:
            return self._pass(group, group.part)
        (value,) = group.expressions()
        order = self._orders.setdefault(group.root, self._inherited_order(group, value))
        space = Space.of(
            [group.index[axis] for axis in order], [group.root.shape[axis] for axis in order]
        )
        is_row = [group.rows is None or sizes.loops_in(loop) <= group.rows for loop in space.loops]
        rows, columns = (
            space.pick([i for i, row in enumerate(is_row) if row == side]) for side in (True, False)
        )
        return Sweep(rows, columns, self._store(group, _Loads(self, space[-1:].loops)(value)))

    def _pass(self, group: Group, part: Pass) -> Job:
        self._orders[group.root] = list(range(group.root.rank))
        _, count, *writes = map(_Loads(self, ()), group.expressions())
        stores = [
            Store(target.args[0], target.args[1], value)
            for target, value in zip(writes[::2], writes[1::2], strict=True)
        ]
        space = Space.of(part.axes, part.shape)
        if part.ordered or part.keeps_largest:
            return Steps(space, part.step, count, tuple(stores), part.keeps_largest)
        return Sweep(space, Space(), stores[0])

    def _contraction(self, group: Group, product: Product) -> Contraction:
        value, left, right = group.expressions()
        space = Space.of(product.axes, product.shape)
        roles = [
            (bool(left.loops & sizes.loops_in(i)), bool(right.loops & sizes.loops_in(i)))
            for i in space.loops
        ]
        batch = space.pick([i for i, role in enumerate(roles) if all(role)])
        rows = space.pick([i for i, role in enumerate(roles) if not role[1]])
        columns = space.pick([i for i, role in enumerate(roles) if role == (False, True)])
        flat = (batch + rows + columns).flat
        order = sorted(range(group.root.rank), key=lambda axis: -_period(group.index[axis], flat))
        self._orders.setdefault(group.root, order)
        loads = _Loads(self, ())
        depth = Space.of(product.steps, product.depth)
        return Contraction(
            batch,
            rows,
            columns,
            depth,
            loads(left),
            loads(right),
            group.total,
            self._store(group, loads(value)),
        )

    def _inherited_order(self, group: Group, value: Scalar) -> list[int]:
        order = list(range(group.root.rank))
        axes = sizes.loops_in(*group.index)
        reads = [
            v
            for v in walk(value)
            if v.op == "read" and v.args[0] in self._orders and axes <= v.loops
        ]
        if reads:
            offset = self.offset(*max(reads, key=lambda read: sizes.hint(read.args[0].count)).args)
            order.sort(key=lambda axis: -pace(offset, group.index[axis]))
        return order

    def _store(self, group: Group, value: Scalar) -> Store:
        return Store(self.buffer(group.root), self.offset(group.root, group.index), value)

    def offset(self, tensor: Tensor, index: Index, order: Sequence[int] | None = None) -> Size:
        order = self._orders[tensor] if order is None else order
        return sizes.flatten(
            [index[axis] for axis in order], [tensor.shape[axis] for axis in order]
        )

    def load(self, tensor: Tensor, index: Index, innermost: Index) -> Scalar:
        if not isinstance(tensor, Constant):
            return load(self.buffer(tensor), self.offset(tensor, index))
        # A weight is packed with the axis that the kernel's vectors run along last.
        order = sorted(range(tensor.rank), key=lambda axis: index[axis] in innermost)
        return load(self._weight(tensor, order), self.offset(tensor, index, order))

    def _weight(self, tensor: Constant, order: Sequence[int]) -> Buffer:
        self.constants[tensor.name] = tensor.array
        shape = tensor.array.shape
        kept = [axis for axis in order if shape[axis] != 1]
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in kept)
        return Buffer(
            tensor.dtype,
            tensor.count,
            Weight(tensor.name, 0, tuple(shape[axis] for axis in kept), strides),
        )


class _Loads(Rewriter):
    def __init__(self, layouts: Layouts, innermost: Index) -> None:
        super().__init__()
        self._layouts, self._innermost = layouts, innermost

    def rewrite(self, value: Scalar) -> Scalar:
        value = super().rewrite(value)
        return self._layouts.load(*value.args[:2], self._innermost) if value.op == "read" else value


def _period(position: Size, flat: Size) -> float:
    """How many steps of `flat` it takes for `position` to change."""

    def of(atom: Atom) -> float:
        if atom.op == "loop":
            return pace(flat, sizes.as_size(atom))
        if atom.on_host:
            return math.inf
        return _period(atom.args[0], flat) * (sizes.hint(atom.args[1]) if atom.op == "div" else 1)

    return min(map(of, sizes.atoms(position)), default=math.inf)
