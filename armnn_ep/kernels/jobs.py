"""What the compiler asks of this layer, and what it gets back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import DType
from armnn_ep.ir.plan import Weight
from armnn_ep.ir.scalars import Scalar
from armnn_ep.ir.sizes import Index, Shape, Size
from armnn_ep.ir.tensors import SoftmaxMode


@dataclass(frozen=True)
class Buffer:
    """Equal weights are one buffer; anything else is equal only to itself."""

    dtype: DType
    count: Size
    place: Weight | object = field(default_factory=object)

    @property
    def bytes(self) -> Size:
        return self.count * self.dtype.itemsize

    @property
    def weight(self) -> Weight | None:
        return self.place if isinstance(self.place, Weight) else None


def load(buffer: Buffer, offset: Size, dtype: DType | None = None) -> Scalar:
    """A float32 tensor may lie in a float16 buffer."""
    return Scalar("load", buffer.dtype if dtype is None else dtype, buffer, offset)


@dataclass(frozen=True)
class Space:
    """Nested loops, the innermost last."""

    loops: Index = ()
    extents: Shape = ()

    @staticmethod
    def of(loops: Sequence[Size], extents: Sequence[Size]) -> "Space":
        kept = [(loop, extent) for loop, extent in zip(loops, extents, strict=True) if extent != 1]
        return Space(*zip(*kept, strict=True))

    def __len__(self) -> int:
        return len(self.loops)

    def __getitem__(self, part: slice) -> "Space":
        return Space(self.loops[part], self.extents[part])

    def __add__(self, other: "Space") -> "Space":
        return Space(self.loops + other.loops, self.extents + other.extents)

    def pick(self, positions: Sequence[int]) -> "Space":
        return Space.of([self.loops[i] for i in positions], [self.extents[i] for i in positions])

    @property
    def count(self) -> Size:
        return sizes.product(self.extents)

    @property
    def flat(self) -> Size:
        return sizes.flatten(self.loops, self.extents)

    def at(self, position: Size) -> Index:
        return sizes.unflatten(position, self.extents)


@dataclass(frozen=True)
class Store:
    buffer: Buffer
    offset: Size
    value: Scalar
    extremes: Buffer | None = None  # two floats to raise to the largest of -value and of value


@dataclass(frozen=True)
class Sweep:
    """A store for each index. Its reductions depend on `rows` alone and are done once a row."""

    rows: Space
    columns: Space
    store: Store


@dataclass(frozen=True)
class Contraction:
    """`total` is the sum over `depth` of left * right. The store, its epilogue, is built on it."""

    batch: Space
    rows: Space
    columns: Space
    depth: Space
    left: Scalar
    right: Scalar
    total: Scalar
    store: Store
    softmax: SoftmaxMode | None = (
        None  # If set, the left side is the softmax of `left` over the depth.
    )


@dataclass(frozen=True)
class Steps:
    """For each index, `count` steps in order, which read and write one buffer."""

    space: Space
    step: Size
    count: Scalar
    stores: tuple[Store, ...]
    keeps_largest: bool

    @property
    def store(self) -> Store:
        return self.stores[0]


Job: TypeAlias = Sweep | Contraction | Steps
