"""RNN, GRU (Cho et al., 2014) and LSTM (Hochreiter and Schmidhuber, 1997), by ONNX's equations.

The inputs of all steps go through one GEMM. Only the update of the state is repeated.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require, specialise
from armnn_ep.ir.procedures import Procedure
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
from armnn_ep.ir.tensors import Computed, Gemm, Tensor
from armnn_ep.ops.activations import ACTIVATIONS
from armnn_ep.ops.building import concatenated, converted, expect_shape, transposed
from armnn_ep.ops.registry import Lowering, choice, operator
from armnn_ep.ops.schemas import Schema

Function = Callable[[Scalar], Scalar]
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


class _Direction:
    """The recurrence in one direction.

    `slots` holds h before each step and after the last, then two cell states, then the gates.
    """

    def __init__(
        self,
        node: Node,
        kind: str,
        given: _Inputs,
        number: int,
        backwards: bool,
        functions: list[Function],
    ) -> None:
        self.node, self.given, self.number, self.backwards, self.functions = (
            node,
            given,
            number,
            backwards,
            functions,
        )
        self.steps, self.batch, features = given.x.shape
        self.hidden, gates = specialise(given.r.shape[2]), _GATES[kind]
        self.cell, self.gate = self.steps + 1, self.steps + 3
        self.dtype = arithmetic_type(given.x.dtype)
        self.projected = Gemm(
            (self.steps, self.batch, gates * self.hidden),
            [features],
            lambda i, k: given.x[i[:2] + k].cast(self.dtype),
            lambda i, k: given.w[number, i[2], k[0]].cast(self.dtype),
        )
        self.slots = Procedure((self.gate + gates, self.batch, self.hidden), self.dtype)
        self._start(0, given.first_h)
        if kind == "LSTM":
            self._start(self.cell, given.first_c)
        with self.slots.repeat(self.steps) as self.step:
            {"RNN": self._rnn, "GRU": self._gru, "LSTM": self._lstm}[kind]()

    def outputs(self) -> list[Tensor]:
        def at_time(i: Index) -> Scalar:
            return where(
                self._length(i[2]) > i[0], self.slots[self._time(i[0], i[2]) + 1, i[2], i[3]], 0
            )

        def last(slot: Size) -> Tensor:
            return Computed(
                (1, self.batch, self.hidden),
                lambda i: where(self._length(i[1]) > 0, self.slots[slot, i[1], i[2]], 0),
            )

        return [
            Computed((self.steps, 1, self.batch, self.hidden), at_time),
            last(self.steps),
            last(self.cell + self.steps % 2),
        ]

    def _start(self, slot: Size, first: Tensor | None) -> None:
        self.slots.each(
            self.slots.shape[1:],
            lambda i: ((slot, *i), first[(self.number, *i)] if first else constant(0, self.dtype)),
        )

    def _length(self, row: Size) -> Scalar:
        if not self.given.lengths:
            return scalar(self.steps, INT32)
        length = self.given.lengths[row]
        return checked(
            length,
            (length >= 0) & (length <= self.steps),
            f"{self.node.label}: a sequence length is out of range",
        )

    def _time(self, step: Size, row: Size) -> Size:
        if not self.backwards:
            return step
        return (
            position(self._length(row) - 1 - step, self.steps)
            if self.given.lengths
            else self.steps - 1 - step
        )

    def _biased(self, value: Scalar, gate: Size, unit: Size, half: int) -> Scalar:
        bias = self.given.bias
        return (
            value + bias[self.number, half * self.given.r.shape[1] + gate * self.hidden + unit]
            if bias
            else value
        )

    def _from_input(self, gate: Size, row: Size, unit: Size) -> Scalar:
        return self._biased(
            self.projected[self._time(self.step, row), row, gate * self.hidden + unit],
            gate,
            unit,
            0,
        )

    def _from_state(self, gate: Size, row: Size, unit: Size, reset: bool = False) -> Scalar:
        def term(k: Index) -> Scalar:
            h = self.slots[self.step, row, k[0]]
            return (h * self.slots[self.gate + 1, row, k[0]] if reset else h) * self.given.r[
                self.number, gate * self.hidden + unit, k[0]
            ]

        return self._biased(reduce("add", [self.hidden], term), gate, unit, 1)

    def _both(self, gate: Size, row: Size, unit: Size) -> Scalar:
        return self._from_input(gate, row, unit) + self._from_state(gate, row, unit)

    def _activate(self, which: int, value: Scalar) -> Scalar:
        if clip := self.node.attributes.get("clip"):
            value = call("minimum", call("maximum", value, -clip), clip)
        return self.functions[which](value)

    def _gates(self, count: int, value: Callable[[Size, Size, Size], Scalar]) -> None:
        self.slots.each(
            (count, self.batch, self.hidden), lambda i: ((self.gate + i[0], *i[1:]), value(*i))
        )

    def _advance(self, old: Size, new: Size, value: Callable[[Size, Size], Scalar]) -> None:
        """A sequence that has ended keeps its state."""
        self.slots.each(
            self.slots.shape[1:],
            lambda i: (
                (new, *i),
                where(self._length(i[0]) > self.step, value(*i), self.slots[(old, *i)]),
            ),
        )

    def _rnn(self) -> None:
        self._advance(
            self.step, self.step + 1, lambda row, unit: self._activate(0, self._both(0, row, unit))
        )

    def _gru(self) -> None:
        def state(row: Size, unit: Size) -> Scalar:
            update, reset = (self.slots[self.gate + gate, row, unit] for gate in (0, 1))
            late = self.node.attributes.get("linear_before_reset")
            recurrent = (
                self._from_state(2, row, unit) * reset
                if late
                else self._from_state(2, row, unit, reset=True)
            )
            candidate = self._activate(1, self._from_input(2, row, unit) + recurrent)
            return (1 - update) * candidate + update * self.slots[self.step, row, unit]

        self._gates(2, lambda *i: self._activate(0, self._both(*i)))
        self._advance(self.step, self.step + 1, state)

    def _lstm(self) -> None:
        old, new = self.cell + self.step % 2, self.cell + 1 - self.step % 2

        def gate(which: int, row: Size, unit: Size, cell: Size) -> Scalar:
            value, peepholes = self.slots[self.gate + which, row, unit], self.given.peepholes
            if peepholes:
                value += (
                    self.slots[cell, row, unit] * peepholes[self.number, which * self.hidden + unit]
                )
            return self._activate(0, value)

        def cell(row: Size, unit: Size) -> Scalar:
            enter = gate(0, row, unit, old)
            keep = (
                1 - enter if self.node.attributes.get("input_forget") else gate(2, row, unit, old)
            )
            return keep * self.slots[old, row, unit] + enter * self._activate(
                1, self.slots[self.gate + 3, row, unit]
            )

        self._gates(4, self._both)
        self._advance(old, new, cell)
        self._advance(
            self.step,
            self.step + 1,
            lambda row, unit: (
                gate(1, row, unit, new) * self.functions[2](self.slots[new, row, unit])
            ),
        )


@operator(*_GATES, since=7)
def recurrent(node: Node) -> Lowering:
    kind = node.op_type.removeprefix("DynamicQuantize")
    direction = choice(node, "direction", "forward", "reverse", "bidirectional")
    ways = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    functions, batch_first = _activations(node, kind, len(ways)), node.attributes.get("layout")

    def lower(*tensors: Tensor) -> Sequence[Tensor]:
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
        results = [
            _Direction(node, kind, given, d, way, functions[d]).outputs()
            for d, way in enumerate(ways)
        ]
        outputs = [
            concatenated(parts, int(i == 0)) for i, parts in enumerate(zip(*results, strict=True))
        ]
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

    return lambda x, w, r, *rest: lstm(x, weights(w, *rest[5:7]), weights(r, *rest[7:9]), *rest[:5])
