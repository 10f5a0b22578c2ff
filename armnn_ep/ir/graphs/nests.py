"""Loop nests over buffers: the work of one kernel, before it has a schedule."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import DType
from armnn_ep.ir.plans.plan import Weight
from armnn_ep.ir.rewriting import Substitution
from armnn_ep.ir.scalars import Load, Scalar
from armnn_ep.ir.sizes import Index, Shape, Size
from armnn_ep.ir.tensors import SoftmaxMode


@dataclass(frozen=True)
class Buffer:
    """Equal weights are one buffer; anything else is equal only to itself."""

    dtype: DType
    count: Size
    identity: Weight | object = field(default_factory=object)

    @property
    def bytes(self) -> Size:
        return self.count * self.dtype.itemsize

    @property
    def weight(self) -> Weight | None:
        return self.identity if isinstance(self.identity, Weight) else None

    def load(self, offset: Size) -> Scalar:
        return Load(self.dtype, self, offset)


@dataclass(frozen=True)
class Domain:
    """An iteration domain: nested loops, the innermost last."""

    loops: Index = ()
    extents: Shape = ()

    @staticmethod
    def of(loops: Sequence[Size], extents: Sequence[Size]) -> "Domain":
        kept = [(loop, extent) for loop, extent in zip(loops, extents, strict=True) if extent != 1]
        return Domain(*zip(*kept, strict=True))

    def __len__(self) -> int:
        return len(self.loops)

    def __getitem__(self, part: slice) -> "Domain":
        return Domain(self.loops[part], self.extents[part])

    def __add__(self, other: "Domain") -> "Domain":
        return Domain(self.loops + other.loops, self.extents + other.extents)

    def pick(self, positions: Sequence[int]) -> "Domain":
        return Domain.of([self.loops[i] for i in positions], [self.extents[i] for i in positions])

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
    min_max: Buffer | None = None  # two floats, which gather the maxima of -value and of value

    def at(self, loops: Index, values: Index) -> "Store":
        substitute = Substitution(loops, values)
        return replace(self, offset=substitute.size(self.offset), value=substitute(self.value))


@dataclass(frozen=True)
class ParallelNest:
    """A store for each index. Its reductions depend on `rows` alone and are done once a row."""

    rows: Domain
    columns: Domain
    store: Store

    @property
    def expressions(self) -> tuple[Scalar, ...]:
        return (self.store.value,)


@dataclass(frozen=True)
class GemmNest:
    """`total` stands for the sum over `k` of a * b. The store, its epilogue, is built on it."""

    batch: Domain
    rows: Domain
    columns: Domain
    k: Domain
    a: Scalar
    b: Scalar
    total: Scalar
    store: Store

    @property
    def inputs(self) -> tuple[Scalar, ...]:
        """The expressions that make up A."""
        return (self.a,)

    @property
    def expressions(self) -> tuple[Scalar, ...]:
        return *self.inputs, self.b, self.store.value


@dataclass(frozen=True)
class AttentionNest(GemmNest):
    """As `tensors.Attention`: the rows are queries, `k` runs over keys, and `a` is a score."""

    features: Domain
    query: Scalar
    key: Scalar
    dot: Scalar
    mode: SoftmaxMode

    @property
    def inputs(self) -> tuple[Scalar, ...]:
        return self.a, self.query, self.key


@dataclass(frozen=True)
class GatedNest(GemmNest):
    """Two GEMMs of one A with one epilogue, as in a gated linear unit. The second's B is `gate`."""

    gate: Scalar
    gate_total: Scalar

    @property
    def expressions(self) -> tuple[Scalar, ...]:
        return self.a, self.b, self.gate, self.store.value


@dataclass(frozen=True)
class SerialNest:
    """For each index, `count` steps in order, which read and write one buffer. See `Phase`."""

    domain: Domain
    step: Size
    count: Scalar
    stores: tuple[Store, ...]
    keeps_largest: bool
    inner: tuple["SerialNest", ...] = ()
    live: Scalar | None = None

    @property
    def innermost(self) -> list["SerialNest"]:
        """The nests that store."""
        return [each for nest in self.inner for each in nest.innermost] or [self]

    @property
    def store(self) -> Store:
        return self.innermost[0].stores[0]

    @property
    def expressions(self) -> tuple[Scalar, ...]:
        return (
            self.count,
            *(store.value for store in self.stores),
            *(part for nest in self.inner for part in nest.expressions),
            *(() if self.live is None else (self.live,)),
        )


Nest: TypeAlias = ParallelNest | GemmNest | SerialNest
