"""A finished kernel: its source, what its parameters stand for, and how it is launched."""

import hashlib
import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Buffer
from armnn_ep.ir.plans.plan import ErrorWord, Round
from armnn_ep.ir.plans.schedule import Choice, Schedule
from armnn_ep.ir.procedures import Repeat
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.writing import syntax


@dataclass(frozen=True)
class BufferOffset:
    buffer: Buffer


@dataclass(frozen=True)
class Integer:
    value: Size
    bytes: int


@dataclass(frozen=True)
class Bits:
    value: int


@dataclass(frozen=True)
class Fault:
    message: str


@dataclass(frozen=True)
class RangeNumber:
    """Which of a run's tensors a test of float16's range is about."""

    role: str


Parameter: TypeAlias = (
    Buffer | BufferOffset | Integer | Bits | Fault | RangeNumber | ErrorWord | Round
)


class Declaration(NamedTuple):
    parameter: Parameter
    type: str
    name: str


class LocalArray(NamedTuple):
    type: str
    name: str
    length: int
    alignment: int  # bytes

    @property
    def chunks(self) -> int:
        """Of 16 bytes."""
        return math.ceil(self.length * syntax.size_of(self.type) / 16)

    def __str__(self) -> str:
        aligned = f"__attribute__((aligned({self.alignment})))"
        return f"local {self.type} {self.name}[{self.length}] {aligned};"


def hashed_name(family: str, text: str) -> str:
    return f"{family}_{hashlib.sha256(text.encode()).hexdigest()[:16]}"


@dataclass(frozen=True)
class Kernel:
    """Its body finds its place in the launch in `group_id` and `item_id`."""

    family: str
    body: str
    preludes: tuple[str, ...]  # the templates that it needs, each after those that they need
    declarations: tuple[Declaration, ...]
    groups: Size
    group_size: int
    local_arrays: tuple[LocalArray, ...]
    guards: tuple[Size, ...] = ()  # It is right only while none of these is zero.
    siblings: tuple["Kernel", ...] = ()  # the same code on other buffers, run in the same launch
    ends_split_k: bool = False
    states_group_size: bool = False  # so that the compiler leaves registers enough for a large one
    attributes: tuple[str, ...] = ()  # any others, such as the size of its sub-groups
    operations: Size = 0
    choice: Choice | None = None  # where the tuner has a say
    search_space: Callable[[], Sequence[Schedule]] = tuple  # what it may choose, best guess first
    nodes: tuple[str, ...] = ()
    repeat: Repeat | None = None

    @cached_property
    def all_declarations(self) -> list[Declaration]:
        """Its own, then its siblings'."""
        others = (
            each._replace(name=f"{each.name}_{n}")
            for n, sibling in enumerate(self.siblings, 1)
            for each in sibling.declarations
        )
        return [*self.declarations, *others]

    @property
    def parameters(self) -> list[Parameter]:
        return [each.parameter for each in self.all_declarations]

    @cached_property
    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys(p for p in self.parameters if isinstance(p, Buffer)))

    @property
    def written(self) -> set[Buffer]:
        variables = (each for each in self.all_declarations if " const " not in each.type)
        return {p for p, _, _ in variables if isinstance(p, Buffer) and not p.weight}

    @property
    def bytes(self) -> Size:
        """Of all the buffers that it touches."""
        return sizes.total(buffer.bytes for buffer in self.buffers)

    def definition(self, group: str, local_memory: Sequence[str], *more_parameters: str) -> str:
        """What follows a function's name, given where its group's number and local arrays come from."""
        copies = 1 + len(self.siblings)
        lines = [*local_memory, f"const int group_id = {group}{f' / {copies}' * (copies > 1)};"]
        lines.append(f"const uint item_id = (uint)group_id * {self.group_size} + get_local_id(0);")
        for n in range(1, copies):
            swaps = " ".join(f"{each.name} = {each.name}_{n};" for each in self.declarations)
            lines.append(f"if ({group} % {copies} == {n}) {{ {swaps} }}")
        lines += [
            f"{each.name.removesuffix('_start')} += {each.name};"
            for each in self.declarations
            if isinstance(each.parameter, BufferOffset)
        ]
        own = (f"{each.type} {each.name}" for each in self.all_declarations)
        parameters = ",\n    ".join([*more_parameters, *own])
        body = textwrap.indent("\n".join([*lines, self.body]), "  ")
        return f"(\n    {parameters}) {{\n{body}\n}}\n"

    @cached_property
    def _text(self) -> str:
        # A long launch goes in chunks, each with an offset that `get_group_id` ignores.
        group = f"(get_group_id(0) + get_global_offset(0) / {self.group_size})"
        return self.definition(group, list(map(str, self.local_arrays)))

    @cached_property
    def name(self) -> str:
        return hashed_name(self.family, self._text)

    @property
    def source(self) -> str:
        size = (f"reqd_work_group_size({self.group_size}, 1, 1)",) * self.states_group_size
        attributes = "".join(f"__attribute__(({each}))\n" for each in (*size, *self.attributes))
        return f"{attributes}kernel void {self.name}{self._text}"

    def with_parameters(self, new: Callable[[Parameter], Parameter]) -> "Kernel":
        declarations = (each._replace(parameter=new(each.parameter)) for each in self.declarations)
        return replace(self, declarations=tuple(declarations))

    def reporting(self, body: Callable[[str], str]) -> "Kernel":
        """With another body, given the name of the error word, which it then takes too."""
        declarations = self.declarations
        if ErrorWord() not in (each.parameter for each in declarations):
            declarations += (Declaration(ErrorWord(), "global int *", "error_word"),)
        name = next(each.name for each in declarations if each.parameter == ErrorWord())
        siblings = tuple(sibling.reporting(body) for sibling in self.siblings)
        return replace(self, body=body(name), declarations=declarations, siblings=siblings)

    def sharing_launch(
        self, siblings: Sequence["Kernel"], nodes: tuple[str, ...], repeat: Repeat | None
    ) -> "Kernel":
        copies = 1 + len(siblings)
        return replace(
            self,
            siblings=tuple(siblings),
            groups=self.groups * copies,
            operations=self.operations * copies,
            nodes=nodes,
            repeat=repeat,
        )
