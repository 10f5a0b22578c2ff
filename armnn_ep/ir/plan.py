"""A compiled partition, as data. Every size in it is a register of its integer program."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, TypeAlias

Register: TypeAlias = int


class Op(IntEnum):
    """Instruction i writes register i. `runtime/replay.c` is the interpreter."""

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
    GUARD = 11  # the Plan does not fit if register a is zero


class Instruction(NamedTuple):
    op: Op
    a: int
    b: int = 0


@dataclass(frozen=True)
class Weight:
    """How to pack a constant for the device. It depends on no dynamic size, so Plans share it.

    The strided view of `source` is copied in row-major order. With `panels`, the view is first
    reshaped to (batch, depth, columns) and cut into zero-padded panels `width` columns wide.
    """

    source: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    panels: tuple[int, int, int] | None = None
    width: int = 0
    half: bool = False  # stored as float16

    @staticmethod
    def zeros(size: int) -> "Weight":
        """This many zero bytes, which come from no constant."""
        return Weight("", 0, (size,), (0,))


@dataclass(frozen=True)
class Block:
    """One of the run's own buffers, which hold its inputs, intermediates and outputs."""

    index: int


@dataclass(frozen=True)
class ErrorWord:
    """The int that a kernel sets to 1 + the position of a message in `Plan.faults`."""


@dataclass(frozen=True)
class Number:
    register: Register
    bytes: int


@dataclass(frozen=True)
class Round:
    """The int that counts the rounds of a repeat."""


Memory: TypeAlias = Weight | Block | ErrorWord


class Cost(NamedTuple):
    operations: Register  # floating-point, in products
    bytes: Register  # of all the tensors that it touches


@dataclass(frozen=True)
class Launch:
    name: str  # the same for the same source
    source: str
    arguments: tuple[Memory | Number | Round, ...]
    groups: Register
    group_size: int
    nodes: tuple[str, ...]
    cost: Cost
    choice: tuple[str, str] | None = None  # a problem and its schedule, where the tuner has a say
    ends_split_sum: bool = False
    repeats: tuple[int, Register] | None = None  # how many launches from this one on, how often


@dataclass(frozen=True)
class Transfer:
    """Where an input or output lies on the device."""

    position: int
    memory: Memory
    offset: Register  # bytes
    bytes: Register
    shape: tuple[Register, ...]
    trim: "tuple[int, Transfer] | None" = (
        None  # an axis, and the int32 that says how much of it counts
    )


@dataclass(frozen=True)
class Plan:
    program: tuple[Instruction, ...]
    blocks: tuple[Register, ...]  # bytes
    inputs: tuple[Transfer, ...]
    launches: tuple[Launch, ...]
    outputs: tuple[Transfer, ...]
    faults: tuple[str, ...]
