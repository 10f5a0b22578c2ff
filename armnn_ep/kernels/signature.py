"""A kernel's parameters, collected as its body uses them, and the finished kernel."""

import dataclasses
import hashlib
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import jinja2

from armnn_ep.ir import sizes
from armnn_ep.ir.assumptions import Assumption
from armnn_ep.ir.plan import ErrorWord, Round
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels import syntax
from armnn_ep.kernels.jobs import Buffer

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    extensions=["jinja2.ext.do"],
)


# What a program starts with, if the name of one of its kernels has this word.
_PRELUDES = {
    "prelude": "",
    "prelude_ptx": "tensor_cores",
    "prelude_warpgroups": "warpgroups",
    "prelude_tensor_maps": "maps",
    "prelude_ordering": "chain",
    "prelude_chains": "chain",
}


def program_source(kernels: Mapping[str, str]) -> str:
    """From the sources of its kernels, by name."""
    preludes = [
        render(file) for file, word in _PRELUDES.items() if any(word in name for name in kernels)
    ]
    if any("exact_" in source for source in kernels.values()):
        preludes.append(render("prelude_rounding"))
    if any("_range(" in source for source in kernels.values()):
        words = {"first_word": ErrorWord.FIRST_RANGE_WORD, "words": ErrorWord.RANGE_WORDS}
        preludes.append(
            render("prelude_half_range", **words, refutation=Assumption.HALF_RANGE.value)
        )
    return "\n".join([*preludes, *kernels.values()])


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.cl").render(values)


def hashed_name(family: str, text: str) -> str:
    return f"{family}_{hashlib.sha256(text.encode()).hexdigest()[:16]}"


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

    tensor: str


Parameter: TypeAlias = (
    Buffer | BufferOffset | Integer | Bits | Fault | RangeNumber | ErrorWord | Round
)


class Slot(NamedTuple):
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


@dataclass(frozen=True)
class Kernel:
    """Its body finds its place in the launch in `group_id` and `item_id`."""

    family: str
    body: str
    slots: tuple[Slot, ...]
    groups: Size
    group_size: int
    local_arrays: tuple[LocalArray, ...]
    twins: tuple["Kernel", ...] = ()  # the same code on other buffers, run in the same launch
    ends_split_sum: bool = False
    states_group_size: bool = False  # so that the compiler leaves registers enough for a large one
    operations: Size = 0
    choice: tuple[str, str] | None = None  # the problem and the schedule, where the tuner has a say

    @cached_property
    def all_slots(self) -> list[Slot]:
        return [
            *self.slots,
            *(
                s._replace(name=f"{s.name}_{n}")
                for n, twin in enumerate(self.twins, 1)
                for s in twin.slots
            ),
        ]

    @property
    def parameters(self) -> list[Parameter]:
        return [slot.parameter for slot in self.all_slots]

    @property
    def bytes(self) -> Size:
        """Of all the buffers that it touches."""
        return sizes.total(p.bytes for p in dict.fromkeys(self.parameters) if isinstance(p, Buffer))

    def definition(self, group: str, local_memory: Sequence[str], *more_parameters: str) -> str:
        """What follows a function's name, given where its group's number and local arrays come from."""
        copies = 1 + len(self.twins)
        lines = [*local_memory, f"const int group_id = {group}{f' / {copies}' * (copies > 1)};"]
        lines.append(f"const uint item_id = (uint)group_id * {self.group_size} + get_local_id(0);")
        for n in range(1, copies):
            swaps = " ".join(f"{slot.name} = {slot.name}_{n};" for slot in self.slots)
            lines.append(f"if ({group} % {copies} == {n}) {{ {swaps} }}")
        lines += [
            f"{s.name.removesuffix('_start')} += {s.name};"
            for s in self.slots
            if isinstance(s.parameter, BufferOffset)
        ]
        own = (f"{slot.type} {slot.name}" for slot in self.all_slots)
        parameters = ",\n    ".join([*more_parameters, *own])
        body = textwrap.indent("\n".join([*lines, self.body]), "  ")
        return f"(\n    {parameters}) {{\n{body}\n}}\n"

    @cached_property
    def _text(self) -> str:
        return self.definition("get_group_id(0)", list(map(str, self.local_arrays)))

    @cached_property
    def name(self) -> str:
        return hashed_name(self.family, self._text)

    @property
    def source(self) -> str:
        size = f"__attribute__((reqd_work_group_size({self.group_size}, 1, 1)))\n"
        return f"{size * self.states_group_size}kernel void {self.name}{self._text}"

    def joined(self, others: Sequence["Kernel"]) -> "Kernel":
        copies = 1 + len(others)
        return dataclasses.replace(
            self,
            twins=tuple(others),
            groups=self.groups * copies,
            operations=self.operations * copies,
        )


class Signature:
    """Names are numbered in order of use: equal work gives equal source, and no text from a model."""

    def __init__(self) -> None:
        self._names: dict[Parameter, str] = {}
        self._written: set[Buffer] = set()
        self._local_arrays: list[LocalArray] = []
        self.extremes = ""  # the name of the buffer for them, if the stores find them
        self.assumes = False  # whether the body may set bits of `refuted`

    def name(self, parameter: Parameter, writes: bool = False) -> str:
        if parameter not in self._names:
            prefix = {
                Buffer: "buffer",
                Integer: "size",
                Bits: "number",
                Fault: "fault",
                RangeNumber: "tensor",
                ErrorWord: "error",
                Round: "round",
            }
            self._names[parameter] = f"{prefix[type(parameter)]}{len(self._names)}"
        if writes and isinstance(parameter, Buffer):
            self._written.add(parameter)
        return self._names[parameter]

    def largest(self, tensor: str) -> str:
        """The variable for the largest magnitude that a work-item rounds to float16 in a tensor."""
        return f"largest_{self.name(RangeNumber(tensor))}"

    def reserve(self, type_name: str, name: str, length: int, alignment: int = 0) -> None:
        """An array in local memory."""
        alignment = alignment or syntax.size_of(type_name)
        self._local_arrays.append(LocalArray(type_name, name, length, alignment))

    def finish(self, family: str, body: str, groups: Size, group_size: int) -> Kernel:
        if self.extremes:
            self.reserve("int", "group_extremes", 2)
            body = render("extremes", body=body, buffer=self.extremes)
        if self.assumes:
            report = f"if (refuted) atomic_or({self.name(ErrorWord())} + 1, refuted);"
            body = f"int refuted = 0;\n{body}\n{report}"
        for number in [name for p, name in self._names.items() if isinstance(p, RangeNumber)]:
            arguments = (
                f"{self.name(ErrorWord())}, {number}, largest_{number}, group_id, {group_size}"
            )
            body = f"float largest_{number} = 0;\n{body}\nreport_range({arguments});"
        slots = []
        for parameter, name in self._names.items():
            slots.append(Slot(parameter, self._type(parameter), name))
            if isinstance(parameter, Buffer) and not parameter.weight:
                slots.append(Slot(BufferOffset(parameter), "long", f"{name}_start"))
        return Kernel(family, body, tuple(slots), groups, group_size, tuple(self._local_arrays))

    def _type(self, parameter: Parameter) -> str:
        if isinstance(parameter, Buffer):
            const = "" if parameter in self._written else "const "
            return f"global {const}{syntax.stored_type(parameter.dtype)} *restrict"
        if isinstance(parameter, ErrorWord):
            return "global int *"
        return "long" if isinstance(parameter, Integer) and parameter.bytes == 8 else "int"
