"""RNN, GRU (Cho et al., 2014) and LSTM (Hochreiter and Schmidhuber, 1997), by ONNX's equations.

The inputs of all steps go through one GEMM. Only the update of the state is repeated.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from armnn_ep.ir import sizes
from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.graph import Array, Node
from armnn_ep.ir.guards import require, specialise
from armnn_ep.ir.procedures import Procedure, Write
from armnn_ep.ir.scalars import (
    FLOAT32,
    INT32,
    Scalar,
    arithmetic_type,
    call,
    checked,
    constant,
    position,
    reduce,
    scalar,
    where,
)
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Constant, Gemm, Tensor
from armnn_ep.ir.weight_forms import weight_form
from armnn_ep.kernels.target import Target
from armnn_ep.ops.building import converted, expect_shape, transposed
from armnn_ep.ops.nn.activations import ACTIVATIONS
from armnn_ep.ops.registry import Lowering, choice, operator
from armnn_ep.ops.schemas import Schema

Function = Callable[[Scalar], Scalar]
Gates = Callable[[int, Size], Scalar]  # by gate and unit
# The recurrent weights that one work-group reads in about the time of a launch. On a server GPU, a step
# with 64 for each work-item takes 1.7 µs, one with 256 takes 9, and a launch for it about 3.
SMALL_FOR_AN_ITEM, SMALL_ON_A_CPU = 100, 2**18
STRETCH = 1024  # steps of a small layer in one launch
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_DEFAULTS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


def _affine(x: Scalar, *, alpha: float = 1.0, beta: float = 0.0) -> Scalar:
    return x * alpha + beta


def _scaled_tanh(x: Scalar, *, alpha: float = 1.0, beta: float = 1.0) -> Scalar:
    return call("tanh", x * beta) * alpha


def _activations(node: Node, kind: str, directions: int) -> list[list[Function]]:
    """Each function takes from the lists of alphas and betas only if it has that parameter."""
    known = {name.lower(): f for name, f in ACTIVATIONS.items()}
    known |= {"tanh": lambda x: call("tanh", x), "affine": _affine, "scaledtanh": _scaled_tanh}
    each = len(_DEFAULTS[kind])
    names = (node.attributes.get("activations") or _DEFAULTS[kind] * directions)[
        : each * directions
    ]
    if len(names) < each * directions or not all(name.lower() in known for name in names):
        raise Unsupported(f"the activations {names} are not implemented")
    given = {
        name: list(node.attributes.get(f"activation_{name}", [])) for name in ("alpha", "beta")
    }
    functions: list[Function] = []
    for function in (known[name.lower()] for name in names):
        taken = {
            p: given[p].pop(0) for p in inspect.getfullargspec(function).kwonlyargs if given.get(p)
        }
        functions.append(functools.partial(function, **taken))
    return [functions[d * each : (d + 1) * each] for d in range(directions)]


@weight_form
def _panels(r: Array, width: int) -> Array:
    return r.reshape(len(r), -1, width, r.shape[2]).swapaxes(2, 3)


def _in_panels(r: Tensor, width: int) -> Tensor:
    """The same weights, stored so that a vector of columns reads its own from start to end."""
    if not isinstance(r, Constant):
        return r
    ways, columns, hidden = r.extents
    panels = r.derived(_panels, (ways, columns // width, hidden, width), width)
    return Computed(r.shape, lambda i: panels[i[0], i[1] // width, i[2], i[1] % width])


@dataclass
class _Inputs:
    x: Tensor
    w: Tensor
    r: Tensor
    bias: Tensor | None = None
    lengths: Tensor | None = None
    first_h: Tensor | None = None
    first_c: Tensor | None = None
    peepholes: Tensor | None = None


class _Recurrence:
    """All directions and sequences, side by side.

    `slots` holds h before each step and after the last, then two cell states, then two sets of gates.
    A small layer keeps a sequence in one work-group. A large one is a kernel, or two, that repeat.
    """

    def __init__(
        self,
        node: Node,
        kind: str,
        given: _Inputs,
        ways: list[bool],
        functions: list[list[Function]],
        target: Target,
    ) -> None:
        self.node, self.given, self.ways, self.functions = node, given, ways, functions
        self.steps, batch, features = given.x.shape
        self.hidden, gates = specialise(given.r.shape[2]), _GATES[kind]
        self.cell, self.gates = self.steps + 1, gates
        self.rows, self.dtype = (len(ways), batch), arithmetic_type(given.x.dtype)
        self.projected = Gemm(
            (self.steps, batch, len(ways), gates * self.hidden),
            [features],
            lambda i, k: given.x[i[:2] + k].cast(self.dtype),
            lambda i, k: given.w[i[2:] + k].cast(self.dtype),
        )
        self.slots = Procedure((self.steps + 3 + 2 * gates, *self.rows, self.hidden), self.dtype)
        most = SMALL_ON_A_CPU if target.is_serial else SMALL_FOR_AN_ITEM * target.group_size
        self.is_small = gates * self.hidden**2 <= most
        self.r, self.run = given.r, 1
        if target.is_serial and self.is_small and self.hidden % target.vector == 0:
            # A core waits for each addition to a sum, so it adds several terms at once.
            self.r, self.run = _in_panels(given.r, target.vector), 4
        with self.slots.for_rows(self.rows, together=self.is_small) as self.row:
            self._start(0, given.first_h)
            if kind == "LSTM":
                self._start(self.cell, given.first_c)
        with self._each_step() as (self.row, self.step):
            {"RNN": self._rnn, "GRU": self._gru, "LSTM": self._lstm}[kind]()

    @contextmanager
    def _each_step(self) -> Iterator[tuple[Index, Size]]:
        if self.is_small:
            with self.slots.in_stretches(
                self.rows, self.steps, STRETCH, lambda _: self.steps
            ) as at:
                yield at
        else:
            with self.slots.repeat(self.steps) as step:
                yield (), step

    def _each_unit(self, units: int, write: Callable[..., Write], *inner: int) -> None:
        """A phase of a step. Sequences are neighbours in it, so they share a unit's weights."""

        def for_row(i: Index) -> Write:
            self.row = i[0], i[2]
            return write(i[1], *i[3:])

        if self.is_small:
            self.slots.each([*inner, units], lambda i: write(i[-1], *i[:-1]))
        else:
            self.slots.each([self.rows[0], units, self.rows[1], *inner], for_row)

    def outputs(self) -> list[Tensor]:
        def at_time(i: Index) -> Scalar:
            value = self.slots[(self._time(i[0], i[1:3]) + 1, *i[1:])]
            return where(self._length(i[2]) > i[0], value, 0)

        def last(slot: Size) -> Tensor:
            return Computed(
                (*self.rows, self.hidden),
                lambda i: where(self._length(i[1]) > 0, self.slots[(slot, *i)], 0),
            )

        return [
            Computed((self.steps, *self.rows, self.hidden), at_time),
            last(self.steps),
            last(self.cell + self.steps % 2),
        ]

    @property
    def gate(self) -> Size:
        """The slot of this step's first. They alternate, so no kernel takes one for the same in all steps."""
        return self.steps + 3 + self.step % 2 * self.gates

    def _at(self, slot: Size, unit: Size) -> Index:
        return slot, *self.row, unit

    def _read(self, slot: Size, unit: Size) -> Scalar:
        return self.slots[self._at(slot, unit)]

    def _start(self, slot: Size, first: Tensor | None) -> None:
        zero = constant(0, self.dtype)
        self.slots.each(
            [self.hidden], lambda i: (self._at(slot, *i), first[self.row + i] if first else zero)
        )

    def _length(self, sequence: Size) -> Scalar:
        if not self.given.lengths:
            return scalar(self.steps, INT32)
        length = self.given.lengths[sequence]
        return checked(
            length,
            (length >= 0) & (length <= self.steps),
            f"{self.node.label}: a sequence length is out of range",
        )

    def _time(self, step: Size, row: Index) -> Size:
        backwards = row[0] if len(self.ways) > 1 else int(self.ways[0])
        from_end = self.steps - 1 - step
        if self.given.lengths:
            from_end = position(self._length(row[1]) - 1 - step, self.steps)
        return step + backwards * (from_end - step)

    # A column counts through the units of one gate after another.

    def _biased(self, value: Scalar, column: Size, half: int) -> Scalar:
        bias = self.given.bias
        return value + bias[self.row[0], half * self.given.r.shape[1] + column] if bias else value

    def _from_input(self, column: Size) -> Scalar:
        way, sequence = self.row
        value = self.projected[self._time(self.step, self.row), sequence, way, column]
        return self._biased(value, column, 0)

    def _from_state(self, column: Size, reset: bool = False) -> Scalar:
        def term(k: Size) -> Scalar:
            h, weight = self._read(self.step, k), self.r[self.row[0], column, k]
            return (h * self._read(self.gate + 1, k) if reset else h) * weight

        def terms(k: Index) -> Scalar:
            return functools.reduce(
                Scalar.__add__, (term(k[0] * self.run + n) for n in range(self.run))
            )

        return self._biased(reduce("add", [self.hidden // self.run], terms), column, 1)

    def _apply(self, which: int, value: Scalar) -> Scalar:
        forwards, backwards = (self.functions[way][which](value) for way in (0, -1))
        if forwards is backwards:
            return forwards
        return where(scalar(self.row[0], INT32) < 1, forwards, backwards)

    def _activate(self, which: int, value: Scalar) -> Scalar:
        if clip := self.node.attributes.get("clip"):
            value = call("minimum", call("maximum", value, -clip), clip)
        return self._apply(which, value)

    def _store_gates(self, count: int, value: Callable[[Size], Scalar]) -> Gates:
        def write(column: Size) -> Write:
            gate, unit = sizes.divide(column, self.hidden)
            return self._at(self.gate + gate, unit), value(column)

        self._each_unit(count * self.hidden, write)
        return lambda gate, unit: self._read(self.gate + gate, unit)

    def _recurrent_sums(self, count: int) -> Gates:
        """A barrier is cheap enough for a phase of their own, and a launch is not."""
        if self.is_small:
            return self._store_gates(count, self._from_state)
        return lambda gate, unit: self._from_state(gate * self.hidden + unit)

    def _unless_ended(self, value: Scalar, slot: Size, unit: Size) -> Scalar:
        """A sequence that has ended keeps its state."""
        if not self.given.lengths:
            return value
        return where(self._length(self.row[1]) > self.step, value, self._read(slot, unit))

    def _advance(self, h: Callable[[Size], Scalar]) -> None:
        self._each_unit(
            self.hidden,
            lambda u: (self._at(self.step + 1, u), self._unless_ended(h(u), self.step, u)),
        )

    def _rnn(self) -> None:
        self._advance(lambda u: self._activate(0, self._from_input(u) + self._from_state(u)))

    def _gru(self) -> None:
        third = 2 * self.hidden

        def blended(update: Scalar, recurrent: Scalar, unit: Size) -> Scalar:
            candidate = self._activate(1, self._from_input(third + unit) + recurrent)
            return (1 - update) * candidate + update * self._read(self.step, unit)

        if self.node.attributes.get("linear_before_reset"):
            sums = self._recurrent_sums(3)

            def gate(n: int, unit: Size) -> Scalar:
                return self._activate(0, self._from_input(n * self.hidden + unit) + sums(n, unit))

            self._advance(lambda u: blended(gate(0, u), sums(2, u) * gate(1, u), u))
        else:
            gates = self._store_gates(
                2, lambda c: self._activate(0, self._from_input(c) + self._from_state(c))
            )
            self._advance(
                lambda u: blended(gates(0, u), self._from_state(third + u, reset=True), u)
            )

    def _lstm(self) -> None:
        old, new = self.cell + self.step % 2, self.cell + 1 - self.step % 2
        sums, peepholes = self._recurrent_sums(4), self.given.peepholes

        def total(n: int, unit: Size) -> Scalar:
            return self._from_input(n * self.hidden + unit) + sums(n, unit)

        def gate(n: int, unit: Size, cell: Scalar) -> Scalar:
            value = total(n, unit)
            if peepholes:
                value += cell * peepholes[self.row[0], n * self.hidden + unit]
            return self._activate(0, value)

        def states(unit: Size) -> tuple[Scalar, Scalar]:
            before = self._read(old, unit)
            enter = gate(0, unit, before)
            keep = 1 - enter if self.node.attributes.get("input_forget") else gate(2, unit, before)
            cell = keep * before + enter * self._activate(1, total(3, unit))
            h = gate(1, unit, cell) * self._apply(2, cell)
            return self._unless_ended(cell, old, unit), self._unless_ended(h, self.step, unit)

        def write(unit: Size, is_h: Size) -> Write:
            cell, h = states(unit)
            slot = new + is_h * (self.step + 1 - new)
            return self._at(slot, unit), where(scalar(is_h, INT32) < 1, cell, h)

        self._each_unit(self.hidden, write, 2)  # In a large layer, the two states share their sums.


@operator(*_GATES, since=7, takes_target=True)
def recurrent(node: Node) -> Lowering:
    kind = node.op_type.removeprefix("DynamicQuantize")
    direction = choice(node, "direction", "forward", "reverse", "bidirectional")
    ways = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    functions, batch_first = _activations(node, kind, len(ways)), node.attributes.get("layout")

    def lower(target: Target, *tensors: Tensor) -> Sequence[Tensor]:
        given = _Inputs(*tensors)
        for name in ("x", "r", "first_h", "first_c"):
            if tensor := getattr(given, name):
                require(tensor.rank == 3, "X, R and the initial states must have rank 3")
                setattr(
                    given,
                    name,
                    transposed(tensor, (1, 0, 2)) if batch_first and name != "r" else tensor,
                )
        _check_shapes(given, len(ways), _GATES[kind])
        outputs = _Recurrence(node, kind, given, ways, functions, target).outputs()
        if batch_first:
            outputs = [transposed(t, (2, 0, 1, 3) if t.rank == 4 else (1, 0, 2)) for t in outputs]
        return [converted(tensor, given.x.dtype) for tensor in outputs]

    return lower


def _check_shapes(given: _Inputs, directions: int, gates: int) -> None:
    (_, batch, features), hidden = given.x.shape, given.r.shape[2]
    for name, tensor, shape in (
        ("W", given.w, (directions, gates * hidden, features)),
        ("R", given.r, (directions, gates * hidden, hidden)),
        ("B", given.bias, (directions, 2 * gates * hidden)),
        ("sequence_lens", given.lengths, (batch,)),
        ("initial_h", given.first_h, (directions, batch, hidden)),
        ("initial_c", given.first_c, (directions, batch, hidden)),
        ("P", given.peepholes, (directions, 3 * hidden)),
    ):
        if tensor:
            expect_shape(tensor, shape, name)


@operator(
    "DynamicQuantizeLSTM",
    domain="com.microsoft",
    takes_target=True,
    schema=Schema(
        "X W R B sequence_lens initial_h initial_c P W_scale W_zero_point R_scale R_zero_point",
        "Y Y_h Y_c",
        "activation_alpha activation_beta activations clip direction input_forget",
        inert="hidden_size",  # R's shape says the same
    ),
)
def dynamic_quantize_lstm(node: Node) -> Lowering:
    """The weights stay 8-bit in memory. The activations are not rounded, which is more exact."""
    lstm = recurrent(node)

    def weights(q: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        require(q.rank == 3, "W and R must have rank 3")
        for each in (scale, zero):
            expect_shape(
                each, (q.shape[0], q.shape[2])[: max(each.rank, 1)], "a scale or zero point"
            )
        return Computed(
            (q.shape[0], q.shape[2], q.shape[1]),
            lambda i: (
                (q[i[0], i[2], i[1]].cast(FLOAT32) - zero[i[: zero.rank]]) * scale[i[: scale.rank]]
            ),
        )

    return lambda target, x, w, r, *rest: lstm(
        target, x, weights(w, *rest[5:7]), weights(r, *rest[7:9]), *rest[:5]
    )
