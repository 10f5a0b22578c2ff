"""A compiled partition, as data. Every size in it is a register of its size program."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, TypeAlias

from armnn_ep.ir.plans.example import Example
from armnn_ep.ir.plans.schedule import Choice, Problem, Schedule

Register: TypeAlias = int

TEXEL_BYTES = 16  # four unsigned words, whose bits no driver changes


class Op(IntEnum):
    """Instruction i writes register i. `runtime/native/size_program.c` is the interpreter."""

    LITERAL = 0  # a
    RANK = 1  # of input a
    SIZE = 2  # of axis b of input a
    ELEMENT = 3  # b of input a; a float gives its bits
    ADD = 4
    MUL = 5
    DIV = 6
    MOD = 7
    MIN = 8
    MAX = 9
    NEGATIVE = 10
    GUARD = 11  # the Plan does not fit if register a is zero; b is its place in `Plan.guards`
    # Of `float_bits`. The first six take one operand.
    TO_FLOAT = 12
    FLOOR = 13
    NARROW = 14
    WIDEN = 15
    ROUND_TO_HALF = 16
    SQRT = 17
    FLOAT_ADD = 18
    FLOAT_MUL = 19
    FLOAT_DIV = 20
    FLOAT_MIN = 21
    FLOAT_MAX = 22
    FLOAT_LESS = 23
    FLOAT_AT_MOST = 24


class Instruction(NamedTuple):
    op: Op
    a: int
    b: int = 0


@dataclass(frozen=True)
class Weight:
    """How to pack a constant for the device. It depends on no dynamic size, so Plans share it.

    The strided view of `source` is copied in row-major order. With `panels`, the view is first
    reshaped to (batch, K, columns) and cut into zero-padded panels `width` columns wide.
    """

    source: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    panels: tuple[int, int, int] | None = None
    width: int = 0
    half: bool = False  # stored as float16
    k_vector: int = (
        1  # how many neighbours along K lie together in a panel, as dot products take them
    )
    texels: int = 0  # if the kernel takes it as an image, which shares the buffer's memory

    @staticmethod
    def zeros(size: int) -> "Weight":
        """This many bytes. A weight with no source is a view of the bytes from 0 to 255."""
        return Weight("", 0, (size,), (0,))

    @staticmethod
    def rows_of_each_byte(size: int) -> "Weight":
        """256 rows of this many bytes. Each holds its own number."""
        return Weight("", 0, (256, size), (1, 0))

    def __str__(self) -> str:
        packing = f" in panels of {self.width}" * bool(self.panels) + " as float16" * self.half
        packing += " through an image" * bool(self.texels)
        return f"{self.source!r}{packing}" if self.source else "padding"


@dataclass(frozen=True)
class Arena:
    """One of the run's own buffers, which hold its inputs, intermediates and outputs."""

    index: int


@dataclass(frozen=True)
class ErrorWord:
    """The int that a kernel sets to 1 + the position of a message in `Plan.faults`.

    After it lie the bits of failed speculations, a count of finished work-items, counters for the
    target's own use, and the bits of `kernels/half_range.py`. All but the count are zero when a run starts.
    """

    FIRST_RANGE_WORD, RANGE_WORDS = 1024, 1024
    BYTES = 4 * (FIRST_RANGE_WORD + RANGE_WORDS)


@dataclass(frozen=True)
class Number:
    register: Register
    bytes: int


@dataclass(frozen=True)
class Round:
    """The int that counts the rounds of a repeat."""


@dataclass(frozen=True)
class PortMemory:
    port: int


@dataclass(frozen=True)
class PortOffset:
    port: int  # in elements, as a long


Memory: TypeAlias = Weight | Arena | ErrorWord
Argument: TypeAlias = Memory | Number | Round | PortMemory | PortOffset


class Cost(NamedTuple):
    operations: Register  # two for each term of a GEMM or a reduction
    bytes: Register  # of all the tensors that it touches
    live_bytes: Register  # of all the run's tensors that are alive during it


@dataclass(frozen=True)
class Launch:
    name: str  # the same for the same source
    source: str
    preludes: tuple[str, ...]  # the templates that must come before the source
    arguments: tuple[Argument, ...]
    groups: Register
    group_size: int
    nodes: tuple[str, ...]
    cost: Cost
    choice: Choice | None = None  # where the tuner has a say
    ends_split_k: bool = False
    repeats: tuple[int, Register] | None = None  # how many launches from this one on, how often
    stages: tuple["Launch", ...] = ()  # of a megakernel: the launches that it stands for
    unless_in_place: int | None = None  # a port; the launch is left out if that is updated in place

    @property
    def family(self) -> str:
        return self.choice.schedule.family if self.choice else self.name.rpartition("_")[0]

    @property
    def has_all_rounds(self) -> bool:
        """Whether it is a megakernel that repeats its one stage itself."""
        return any(stage.repeats for stage in self.stages)


@dataclass(frozen=True)
class Port:
    """Where an input or output lies, unless a run can use the caller's own memory."""

    memory: Memory
    offset: Register  # bytes
    bytes: Register
    element_bytes: int


@dataclass(frozen=True)
class Transfer:
    position: int
    port: int
    shape: tuple[Register, ...] = ()
    is_direct: bool = False  # an output that kernels may write straight to the caller
    trim: tuple[int, int] | None = None  # an axis, and the port that says how much of it counts
    # Of an output that may be updated in place: the input, an axis, and how much of that is live.
    update: tuple[int, int, Register] | None = None


@dataclass(frozen=True)
class Intermediate:
    """A stored tensor, for the debug option and for finding a faulty kernel."""

    node: str
    value: str  # its name in the model, if it has one
    arena: int
    offset: Register
    dtype: str
    shape: tuple[Register, ...]
    order: tuple[int, ...]  # of its axes in memory


@dataclass(frozen=True)
class Plan:
    program: tuple[Instruction, ...]
    arenas: tuple[Register, ...]  # bytes
    ports: tuple[Port, ...]
    inputs: tuple[Transfer, ...]
    launches: tuple[Launch, ...]
    outputs: tuple[Transfer, ...]
    faults: tuple[str, ...]
    intermediates: tuple[Intermediate, ...]
    guards: tuple[str, ...]  # in words
    dispatch_score: Register  # 0 if it is ideal for the inputs, and the larger the less it is
    example: Example
    spare_arenas: int = 0  # The last so many hold only ports, and are made once a run needs them.
    token_axis: tuple[int, int] | None = None  # the input and axis whose size a cache grows by

    @property
    def name(self) -> str:
        """The same for the same kernels and example."""
        kernels = [launch.name for launch in self.launches]  # Each ends in a hash of its source.
        return hashlib.sha256(repr((kernels, self.example)).encode()).hexdigest()[:32]

    @property
    def weights(self) -> list[Weight]:
        arguments = (argument for launch in self.launches for argument in launch.arguments)
        used = (*arguments, *(port.memory for port in self.ports))
        return list(dict.fromkeys(each for each in used if isinstance(each, Weight)))

    @property
    def choices(self) -> dict[Problem, Schedule]:
        """The schedule of each problem."""
        return dict(launch.choice for launch in self.unmerged().launches if launch.choice)

    @property
    def families(self) -> set[str]:
        return {launch.family for launch in self.unmerged().launches}

    def lines(self, _: object) -> Iterator[str]:
        for register, (op, a, b) in enumerate(self.program):
            prefix = "r" * (op > Op.ELEMENT)
            operands = (a,) if op <= Op.RANK or Op.NEGATIVE <= op <= Op.SQRT else (a, b)
            yield f"r{register} = {op.name.lower()} {', '.join(f'{prefix}{n}' for n in operands)}"
        yield ""
        yield f"dispatch score: r{self.dispatch_score}"
        yield from (f"arena{n}: r{size} bytes" for n, size in enumerate(self.arenas))
        for n, port in enumerate(self.ports):
            yield f"port{n}: r{port.bytes} bytes at r{port.offset} of {_text(port.memory)}"
        yield from (f"input {each.position} goes to port{each.port}" for each in self.inputs)
        for launch in self.launches:
            yield ""
            yield f"# {', '.join(launch.nodes)}"
            if launch.repeats:
                yield f"the next {launch.repeats[0]} launches run r{launch.repeats[1]} times"
            if launch.unless_in_place is not None:
                yield f"unless port{launch.unless_in_place} is updated in place"
            yield f"launch {launch.name} in r{launch.groups} work-groups of {launch.group_size}"
            yield f"  ({', '.join(map(_text, launch.arguments))})"
        yield ""
        for each in self.outputs:
            shape = ", ".join(f"r{size}" for size in each.shape)
            yield f"output {each.position} of shape [{shape}] comes from port{each.port}"

    def unmerged(self) -> "Plan":
        """With a launch for each kernel, so that each can be timed."""
        launches: list[Launch] = []
        waiting = iter(self.launches)
        for first in waiting:
            span, times = first.repeats or (1, 0)
            body = (first, *itertools.islice(waiting, span - 1))
            head, *rest = (stage for launch in body for stage in launch.stages or (launch,))
            repeats = (1 + len(rest), times) if first.repeats else head.repeats
            launches += [replace(head, repeats=repeats), *rest]
        return replace(self, launches=tuple(launches))


def _text(argument: Argument) -> str:
    match argument:
        case Arena(index):
            return f"arena{index}"
        case Number(register):
            return f"r{register}"
        case PortMemory(port):
            return f"port{port}"
        case PortOffset(port):
            return f"port{port}.offset"
    return str(argument)
