"""Tells when two jobs are the same work on other buffers, as the layers of a network are."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

from armnn_ep.ir.scalars import Scalar
from armnn_ep.ir.sizes import Atom, Expr
from armnn_ep.kernels.jobs import Buffer, Job
from armnn_ep.kernels.signature import Bits, BufferOffset, Fault, Kernel, Parameter


class Fingerprint:
    """`key` is the job with its loops, buffers, numbers and messages numbered in the order that they appear."""

    def __init__(self, job: Job) -> None:
        self._numbers: dict[Any, int] = {}
        self._parts: list[Hashable] = []
        self._buffers: list[Buffer] = []
        self._sources: dict[str, int] = {}
        self._values: dict[Fault | Bits, int] = {}
        self.key = self._of(job), tuple(self._parts)

    def adopt(self, kernels: Sequence[Kernel], other: "Fingerprint") -> list[Kernel]:
        """The kernels of a job with the same key, pointed at this job's buffers."""
        buffers = dict(zip(other._buffers, self._buffers, strict=True))
        sources = dict(zip(other._sources, self._sources, strict=True))
        values = dict(zip(other._values, self._values, strict=True))

        def own(parameter: Parameter) -> Any:
            match parameter:
                case Buffer(dtype, count) if weight := parameter.weight:  # perhaps packed anew
                    return Buffer(
                        dtype,
                        count,
                        dataclasses.replace(
                            weight, source=sources.get(weight.source, weight.source)
                        ),
                    )
                case Buffer(dtype, count):  # or the kernels' own scratch space
                    return buffers.setdefault(parameter, Buffer(dtype, count))
                case BufferOffset(buffer):
                    return BufferOffset(own(buffer))
                case Fault() | Bits():
                    return values[parameter]
            return parameter

        return [
            dataclasses.replace(
                k, slots=tuple(s._replace(parameter=own(s.parameter)) for s in k.slots)
            )
            for k in kernels
        ]

    def _of(self, part: Any) -> Hashable:
        if isinstance(part, Expr):
            return frozenset(
                (tuple(map(self._of, monomial)), c) for monomial, c in part.terms.items()
            )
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
        if isinstance(part, Atom):
            return part.op, part.is_round, self._of(part.args)
        if isinstance(part, Scalar):
            if part.op in ("checked", "number"):
                value = Fault(part.args[-1]) if part.op == "checked" else Bits(part.args[-1])
                return (
                    part.op,
                    part.dtype,
                    self._of(part.args[:-1]),
                    self._values.setdefault(value, len(self._values)),
                )
            return part.op, part.dtype, self._of(part.args)
        self._buffers.append(part)
        weight = part.weight and (
            dataclasses.replace(part.weight, source=""),
            self._sources.setdefault(part.weight.source, len(self._sources)),
        )
        return part.dtype, part.count, weight
