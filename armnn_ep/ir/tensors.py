"""The primitives that operators lower to. Each describes a tensor; none holds device memory."""

import hashlib
import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import Array, DType
from armnn_ep.ir.guards import require
from armnn_ep.ir.scalars import Scalar, Substitution, choose, constant, number, walk
from armnn_ep.ir.sizes import Index, Shape, Size

next_serial = itertools.count().__next__


class Tensor:
    def __init__(self, shape: Sequence[Size], dtype: DType) -> None:
        for extent in shape:
            if sizes.bounds(extent)[0] < 0:
                require(extent >= 0, f"a size of {sizes.hint(extent)} is negative")
        self.shape: Shape = tuple(map(sizes.sealed, shape))
        self.dtype = dtype
        self.serial = next_serial()  # later than all that it reads
        self.node = ""  # the ONNX node that made it

    @property
    def rank(self) -> int:
        return len(self.shape)

    @cached_property
    def count(self) -> Size:
        return sizes.product(self.shape)

    @property
    def expressions(self) -> tuple[Scalar, ...]:
        return ()

    @cached_property
    def reads(self) -> list[Scalar]:
        return [value for value in walk(*self.expressions) if value.op == "read"]

    @cached_property
    def sources(self) -> list["Tensor"]:
        return list(dict.fromkeys(read.args[0] for read in self.reads))

    def __getitem__(self, index: Size | Sequence[Size]) -> Scalar:
        index = index if isinstance(index, Sequence) else (index,)
        if 0 in self.shape:
            return constant(0, self.dtype)
        pairs = zip(index, self.shape, strict=True)
        return self.element(tuple(0 if extent == 1 else i for i, extent in pairs))

    def element(self, index: Index) -> Scalar:
        return Scalar("read", self.dtype, self, index)


class Input(Tensor):
    """A tensor fed to the partition. `peek` reads an element on the host, as a symbol."""

    def __init__(self, shape: Sequence[Size], dtype: DType, peek: Callable[[int], Size]) -> None:
        super().__init__(shape, dtype)
        self.peek = peek


class Constant(Tensor):
    """Equal names mean equal content. That is loaded only if it is not on the device yet."""

    def __init__(
        self, name: str, shape: Sequence[int], dtype: DType, load: Callable[[], Array]
    ) -> None:
        super().__init__(shape, dtype)
        self.name, self.extents, self._load = name, tuple(shape), load

    @staticmethod
    def table(array: Array) -> "Constant":
        """One that an operator made."""
        return Constant(
            f"{array.dtype}:{hashlib.sha256(array.tobytes()).hexdigest()}",
            array.shape,
            array.dtype,
            lambda: array,
        )

    @staticmethod
    def derived(
        source: "Constant", form: str, shape: Sequence[int], make: Callable[[], Array]
    ) -> "Constant":
        return Constant(f"{form} of {source.name}", shape, source.dtype, make)

    @cached_property
    def array(self) -> Array:
        return np.asarray(self._load(), order="C")

    def element(self, index: Index) -> Scalar:
        known = tuple(i for i in index if isinstance(i, int))
        if len(known) < self.rank:
            return super().element(index)
        # The side of a `choose` that is not taken may name an element that does not exist.
        exists = all(0 <= i < extent for i, extent in zip(known, self.extents, strict=True))
        return number(self.array[known] if exists else 0, self.dtype)


class Computed(Tensor):
    """Each element is an expression of its index: arithmetic, views, gathers and reductions."""

    def __init__(self, shape: Sequence[Size], element: Callable[[Index], Scalar]) -> None:
        self.axes = sizes.loops(shape)
        self.value = element(self.axes)
        super().__init__(shape, self.value.dtype)

    @property
    def expressions(self) -> tuple[Scalar, ...]:
        return (self.value,)

    @cached_property
    def operations(self) -> frozenset[str]:
        return frozenset(value.op for value in walk(self.value))

    @property
    def reduces(self) -> bool:
        return "fold" in self.operations

    @property
    def is_view(self) -> bool:
        """Whether it only moves elements."""
        return self.operations <= {"read", "choose", "constant", "number", "size"}

    def at(self, index: Index) -> Scalar:
        return Substitution(self.axes, index)(self.value)


# What a row gives in which every score is minus infinity, or some score is NaN.
SoftmaxMode: TypeAlias = Literal["plain", "zero if empty", "zero if nan"]


class Softmax(Computed):
    """Marks `weights` as the softmax of `scores` along the last axis, so that attention is found."""

    def __init__(self, weights: Tensor, scores: Tensor, mode: SoftmaxMode = "plain") -> None:
        self.scores, self.mode = scores, mode
        super().__init__(weights.shape, weights.__getitem__)


class Extremes(Computed):
    """Marks `pair` as the largest of -x and of x, or 0 if that is more. x's kernel can find them."""

    def __init__(self, pair: Tensor, x: Tensor) -> None:
        self.x = x
        super().__init__((2,), pair.__getitem__)


class Product(Tensor):
    """A matmul or convolution: the sum over `depth` of left(index, k) * right(index, k).

    Axes that only `left` depends on are its rows, those that only `right` depends on its columns,
    and the rest its batch. `right` is the side for weights. The last of `depth` is the inner loop.
    """

    def __init__(
        self,
        shape: Sequence[Size],
        depth: Sequence[Size],
        left: Callable[[Index, Index], Scalar],
        right: Callable[[Index, Index], Scalar],
    ) -> None:
        self.axes, self.steps = sizes.loops(shape), sizes.loops(depth)
        self.depth = tuple(map(sizes.sealed, depth))
        self.left, self.right = left(self.axes, self.steps), right(self.axes, self.steps)
        self.softmax: SoftmaxMode | None = None
        super().__init__(shape, self.left.dtype)

    def become_attention(self, score: Scalar, softmax: SoftmaxMode) -> None:
        """Makes the left side the softmax of `score` over the depth."""
        self.left, self.softmax = score, softmax
        del self.reads, self.sources

    @property
    def expressions(self) -> tuple[Scalar, ...]:
        return self.left, self.right


class Stored(Computed):
    """Always stored, and in row-major order."""


class Concatenation(Computed):
    """Its parts may be stored straight into it."""

    def __init__(self, shape: Sequence[Size], parts: Sequence[Tensor], axis: int) -> None:
        self.parts, self.axis = parts, axis
        super().__init__(shape, lambda index: self._from(index, parts))

    def _from(self, index: Index, parts: Sequence[Tensor]) -> Scalar:
        if len(parts) == 1:
            return parts[0][index]
        length = parts[0].shape[self.axis]
        later = tuple(i - length if axis == self.axis else i for axis, i in enumerate(index))
        return choose(index[self.axis] < length, parts[0][index], self._from(later, parts[1:]))


class Trimmed(Computed):
    """A tensor of which only the first `length` along `axis` count, a number known on the device.

    It can only be an output: the nodes that read it are in a later partition.
    """

    def __init__(self, whole: Tensor, axis: int, length: Scalar) -> None:
        self.axis, self.length = axis, Computed((), lambda _: length.cast("int32"))
        super().__init__(whole.shape, whole.__getitem__)


def needed(outputs: Sequence[Tensor]) -> list[Tensor]:
    """All that the outputs are made from, each after its sources."""
    found, waiting = set(outputs), list(outputs)
    while waiting:
        fresh = set(waiting.pop().sources) - found
        found |= fresh
        waiting += fresh
    return sorted(found, key=lambda tensor: tensor.serial)
