"""Makes new expressions from old ones."""

from collections.abc import Mapping, Sequence
from typing import Any

from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import Branch, Cast, Read, Scalar, SizeValue, position, scalar
from armnn_ep.ir.sizes import Atom, Expr, Gathered, Index, Operation, Size


class Rewriter:
    """Rebuilds expressions, simplifying on the way. Subclasses say what changes."""

    def __init__(self) -> None:
        self._scalars: dict[Scalar, Scalar] = {}
        self._sizes: dict[Size, Size] = {}
        self._atoms: dict[Atom, Size] = {}

    def __call__(self, value: Scalar) -> Scalar:
        if value not in self._scalars:
            self._scalars[value] = self.rewrite(value)
        return self._scalars[value]

    def rewrite(self, value: Scalar) -> Scalar:
        if isinstance(value, Read):
            return value.tensor[self.index(value.index)]
        if isinstance(value, Cast):
            return self(value.value).cast(value.dtype)
        if isinstance(value, SizeValue):
            return scalar(self.size(value.size), value.dtype)
        if isinstance(value, Branch) and isinstance(taken := self.size(value.condition), int):
            return self(value.then if taken else value.otherwise)
        return type(value)(*map(self._field, value.fields))

    def index(self, index: Index) -> Index:
        return tuple(map(self.size, index))

    def size(self, size: Size) -> Size:
        if not (isinstance(size, Expr) and self.changes(size)):
            return size
        if (new := self._sizes.get(size)) is None:
            new = self._sizes[size] = sizes.replace_atoms(size, self._atom)
        return new

    def changes(self, size: Expr) -> bool:
        return size.reads_data

    def _field(self, field: Any) -> Any:
        if isinstance(field, Scalar):
            return self(field)
        if isinstance(field, tuple):
            return tuple(map(self._field, field))
        return self.size(field) if isinstance(field, Expr) else field

    def _atom(self, atom: Atom) -> Size:
        if atom not in self._atoms:
            if isinstance(atom, Gathered):
                self._atoms[atom] = position(self(atom.value), atom.extent)
            elif isinstance(atom, Operation) and not atom.on_host:
                self._atoms[atom] = atom.applied_to(self.index(atom.operands))
            else:
                self._atoms[atom] = sizes.as_size(atom)
        return self._atoms[atom]


class Substitution(Rewriter):
    """Gives loops new values."""

    def __init__(self, loops: Sequence[Size], values: Sequence[Size]) -> None:
        super().__init__()
        for loop, value in zip(loops, values, strict=True):
            if atom := sizes.sole_atom(loop):
                self._atoms[atom] = value
        self._replaced = frozenset(self._atoms)

    def rewrite(self, value: Scalar) -> Scalar:
        return value if value.loops.isdisjoint(self._replaced) else super().rewrite(value)

    def changes(self, size: Expr) -> bool:
        return not size.loops.isdisjoint(self._replaced)


class Replacement(Rewriter):
    """Swaps whole expressions, and goes on inside what it puts in."""

    def __init__(self, swaps: Mapping[Scalar, Scalar]) -> None:
        super().__init__()
        self._swaps = swaps

    def rewrite(self, value: Scalar) -> Scalar:
        return self(self._swaps[value]) if value in self._swaps else super().rewrite(value)
