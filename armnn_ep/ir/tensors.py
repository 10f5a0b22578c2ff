"""The primitives that operators lower to. Each describes a tensor; none holds device memory."""

import copy
import hashlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import Array, DType
from armnn_ep.ir.guards import require
from armnn_ep.ir.rewriting import Rewriter, Substitution
from armnn_ep.ir.scalars import (
    Branch,
    Const,
    Op,
    Param,
    Placeholder,
    Read,
    Reduction,
    Scalar,
    SizeValue,
    choose,
    constant,
    find,
    number,
    walk,
)
from armnn_ep.ir.sizes import Index, Shape, Size
from armnn_ep.ir.weight_forms import Form, Recipe

next_serial = itertools.count().__next__


class Tensor:
    def __init__(self, shape: Sequence[Size], dtype: DType) -> None:
        for extent in shape:
            if sizes.bounds(extent)[0] < 0:
                require(extent >= 0, f"a size of {sizes.hint(extent)} is negative")
        self.shape: Shape = tuple(map(sizes.opaque, shape))
        self.dtype = dtype
        self.serial = next_serial()  # later than all that it reads
        self.node = ""  # the ONNX node that made it
        self.onnx_name = ""  # if it is a node's output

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
    def reads(self) -> list[Read]:
        return [read for read in find(Read, *self.expressions) if read.tensor is not self]

    @cached_property
    def sources(self) -> list["Tensor"]:
        return list(dict.fromkeys(read.tensor for read in self.reads))

    def __getitem__(self, index: Size | Sequence[Size]) -> Scalar:
        index = index if isinstance(index, Sequence) else (index,)
        if 0 in self.shape:
            return constant(0, self.dtype)
        pairs = zip(index, self.shape, strict=True)
        return self.element(tuple(0 if extent == 1 else i for i, extent in pairs))

    def element(self, index: Index) -> Scalar:
        return Read(self.dtype, self, index)

    def take_name(self, node: str) -> None:
        """Credits it to an ONNX node, with all that it is made from and no node has claimed."""
        unnamed = [self]
        while unnamed:
            if not (tensor := unnamed.pop()).node and tensor.expressions:
                tensor.node = node
                unnamed += tensor.sources

    def rewired(self, rewiring: "Rewiring") -> Self:
        """A copy that reads the rewiring's tensors, and becomes one of them."""
        new = rewiring.tensors[self] = copy.copy(self)
        for cached in ("reads", "sources"):
            vars(new).pop(cached, None)
        new.serial = next_serial()
        new._rewire(rewiring)
        return new

    def _rewire(self, rewiring: "Rewiring") -> None:
        pass


class Input(Tensor):
    """A tensor fed to the partition. `peek` reads an element on the host, as a symbol."""

    def __init__(self, shape: Sequence[Size], dtype: DType, peek: Callable[[int], Size]) -> None:
        super().__init__(shape, dtype)
        self.peek = peek


class Constant(Tensor):
    """Equal names mean equal content. That is loaded only if it is not on the device yet."""

    recipe: Recipe | None = None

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

    def derived(
        self, form: Form, shape: Sequence[int], *arguments: Any, dtype: DType | None = None
    ) -> "Constant":
        """`form`, which must be a `weight_form`, of its content and the arguments."""
        recipe = Recipe(form.__name__, self.name, arguments)
        name = f"{recipe.form}{arguments or ''} of {self.name}"
        result = Constant(name, shape, dtype or self.dtype, lambda: recipe.applied_to(self.array))
        result.recipe = recipe
        return result

    @cached_property
    def array(self) -> Array:
        return np.asarray(self._load(), order="C")

    def take(self) -> Array:
        """Its content, which it then forgets, so that not all of a model's are held at once."""
        array = self.array
        del self.array
        return array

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
    def operations(self) -> frozenset[Op]:
        return frozenset(value.op for value in walk(self.value))

    @property
    def reduces(self) -> bool:
        return Reduction in self.operations

    @property
    def is_view(self) -> bool:
        """Whether it only moves elements."""
        return self.operations <= {Read, Branch, Const, Param, SizeValue}

    def at(self, index: Index) -> Scalar:
        return Substitution(self.axes, index)(self.value)

    def _rewire(self, rewiring: "Rewiring") -> None:
        self.value = rewiring(self.value)


# What a row gives in which every score is minus infinity, or some score is NaN.
SoftmaxMode: TypeAlias = Literal["plain", "zero if empty", "zero if nan"]


class Softmax(Computed):
    """Marks `weights` as the softmax of `scores` along the last axis, so that attention is found."""

    def __init__(self, weights: Tensor, scores: Tensor, mode: SoftmaxMode = "plain") -> None:
        self.scores, self.mode = scores, mode
        super().__init__(weights.shape, weights.__getitem__)

    def _rewire(self, rewiring: "Rewiring") -> None:
        super()._rewire(rewiring)
        self.scores = rewiring.tensor(self.scores)


class MinMax(Computed):
    """Marks `pair` as max(-x, 0) and max(x, 0) over all of x, which x's own kernel may then find."""

    def __init__(self, pair: Tensor, x: Tensor) -> None:
        self.x = x
        super().__init__((2,), pair.__getitem__)

    def _rewire(self, rewiring: "Rewiring") -> None:
        super()._rewire(rewiring)
        self.x = rewiring.tensor(self.x)


class Gemm(Tensor):
    """A matmul, or a convolution as an implicit GEMM: the sum over k of a(index, k) * b(index, k).

    Axes that only A depends on are its rows, those that only B depends on its columns, and the rest
    its batch. B is the side for weights. The last axis of K is the inner loop.
    """

    def __init__(
        self,
        shape: Sequence[Size],
        k_shape: Sequence[Size],
        a: Callable[[Index, Index], Scalar],
        b: Callable[[Index, Index], Scalar],
    ) -> None:
        self.axes, self.k = sizes.loops(shape), sizes.loops(k_shape)
        self.k_shape = tuple(map(sizes.opaque, k_shape))
        self.a, self.b = a(self.axes, self.k), b(self.axes, self.k)
        super().__init__(shape, self.a.dtype)

    @property
    def expressions(self) -> tuple[Scalar, ...]:
        return self.a, self.b

    @property
    def total(self) -> Scalar:
        """Stands for its sum, in the expression of an epilogue."""
        return Placeholder(self.dtype, 0, self.axes)

    def moved(self, value: Scalar, index: Index, k: Index | None = None) -> Scalar:
        """An expression of its loops at this index, and at this place along K if one is given."""
        return Substitution(self.axes + self.k, index + (self.k if k is None else k))(value)

    @property
    def multiplications(self) -> Size:
        return self.count * sizes.product(self.k_shape)

    def _rewire(self, rewiring: "Rewiring") -> None:
        self.a, self.b = rewiring(self.a), rewiring(self.b)


@dataclass(frozen=True)
class Dot:
    """`total` stands for the sum over `feature` of query * key."""

    feature: Size
    head_size: Size
    query: Scalar
    key: Scalar
    total: Scalar


class Attention(Gemm):
    """`gemm`, with the softmax over K of `score` as its A. The score is built on `dot.total`."""

    def __init__(self, gemm: Gemm, score: Scalar, dot: Dot, mode: SoftmaxMode) -> None:
        self.axes, self.k, self.k_shape = gemm.axes, gemm.k, gemm.k_shape
        self.a, self.b, self.dot, self.mode = score, gemm.b, dot, mode
        Tensor.__init__(self, gemm.shape, gemm.dtype)

    @property
    def expressions(self) -> tuple[Scalar, ...]:
        return self.a, self.b, self.dot.query, self.dot.key

    def _rewire(self, rewiring: "Rewiring") -> None:
        super()._rewire(rewiring)
        self.dot = replace(self.dot, query=rewiring(self.dot.query), key=rewiring(self.dot.key))


class Materialised(Computed):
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

    def _rewire(self, rewiring: "Rewiring") -> None:
        super()._rewire(rewiring)
        self.parts = list(map(rewiring.tensor, self.parts))


class Trimmed(Computed):
    """A tensor of which only the first `length` along `axis` count, a number known on the device.

    It can only be an output: the nodes that read it are in a later partition.
    """

    def __init__(self, whole: Tensor, axis: int, length: Scalar) -> None:
        self.length: Tensor = Computed((), lambda _: length.cast("int32"))
        self.axis = axis
        super().__init__(whole.shape, whole.__getitem__)

    def take_name(self, node: str) -> None:
        super().take_name(node)
        self.length.take_name(node)

    def _rewire(self, rewiring: "Rewiring") -> None:
        super()._rewire(rewiring)
        self.length = rewiring.tensor(self.length)


class Rewiring(Rewriter):
    """Points reads at other tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.tensors: dict[Tensor, Tensor] = {}

    def tensor(self, old: Tensor) -> Tensor:
        return self.tensors.get(old, old)

    def rewrite(self, value: Scalar) -> Scalar:
        if isinstance(value, Read):
            return Read(value.dtype, self.tensor(value.tensor), self.index(value.index))
        return super().rewrite(value)
