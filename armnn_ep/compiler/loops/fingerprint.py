"""Tells when two loop nests are the same work on other buffers, as the layers of a network are."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

from armnn_ep.ir.graphs.nests import Buffer, Nest
from armnn_ep.ir.scalars import Checked, Param, Scalar
from armnn_ep.ir.sizes import Atom, Expr, Gathered, Loop, Operation
from armnn_ep.kernels.kernel import Bits, BufferOffset, Fault, Kernel, Parameter


class Fingerprint:
    """`key` is the nest with its loops, buffers, numbers and messages numbered as they appear."""

    def __init__(self, nest: Nest, with_counts: bool = True) -> None:
        self._with_counts = with_counts
        self._numbers: dict[Scalar | Buffer | Atom, int] = {}
        self._parts: list[Hashable] = []
        self._buffers: list[Buffer] = []
        self._sources: dict[str, int] = {}
        self._values: dict[Fault | Bits, int] = {}
        self.key = self._of(nest), tuple(self._parts)

    def adopt(self, kernels: Sequence[Kernel], other: "Fingerprint") -> list[Kernel]:
        """The kernels of a nest with the same key, pointed at this nest's buffers."""
        buffers = dict(zip(other._buffers, self._buffers, strict=True))
        sources = dict(zip(other._sources, self._sources, strict=True))
        values = dict(zip(other._values, self._values, strict=True))

        def own_buffer(buffer: Buffer) -> Buffer:
            if weight := buffer.weight:  # perhaps packed anew
                source = sources.get(weight.source, weight.source)
                return Buffer(
                    buffer.dtype, buffer.count, dataclasses.replace(weight, source=source)
                )
            return buffers.setdefault(
                buffer, Buffer(buffer.dtype, buffer.count)
            )  # or scratch space

        def own(parameter: Parameter) -> Parameter:
            match parameter:
                case Buffer():
                    return own_buffer(parameter)
                case BufferOffset(buffer):
                    return BufferOffset(own_buffer(buffer))
                case Fault() | Bits():
                    return values[parameter]
            return parameter

        return [kernel.with_parameters(own) for kernel in kernels]

    def _of(self, part: Any) -> Hashable:
        if isinstance(part, Expr):
            return frozenset((tuple(map(self._of, m)), c) for m, c in part.terms.items())
        if isinstance(part, tuple):
            return tuple(map(self._of, part))
        if isinstance(part, Scalar | Buffer) or (isinstance(part, Atom) and not part.on_host):
            if part not in self._numbers:
                self._parts.append(self._describe(part))
                self._numbers[part] = len(self._parts)
            return "#", self._numbers[part]
        if dataclasses.is_dataclass(part):
            return type(part).__name__, self._of(tuple(vars(part).values()))
        return part  # type: ignore[no-any-return]

    def _describe(self, part: Scalar | Buffer | Atom) -> Hashable:
        match part:
            case Checked():
                return Checked, self._of(part.children), self._number(Fault(part.message))
            case Param():
                return Param, part.dtype, self._number(Bits(part.bits))
            case Scalar():
                return type(part).__name__, self._of(part.fields)
            case Loop():
                return Loop, part.is_round, self._of(part.extent)
            case Gathered():
                return Gathered, self._of((part.extent, part.value))
            case Operation():
                return part.operator, self._of(part.operands)
        assert isinstance(part, Buffer)
        self._buffers.append(part)
        weight = part.weight and (
            dataclasses.replace(part.weight, source=""),
            self._sources.setdefault(part.weight.source, len(self._sources)),
        )
        return part.dtype, part.count if self._with_counts else None, weight

    def _number(self, value: Fault | Bits) -> int:
        return self._values.setdefault(value, len(self._values))
