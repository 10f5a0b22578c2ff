"""Tells a kernel that a driver has miscompiled from one that only rounds otherwise than the CPU provider."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import Array, Graph, Node, Value
from armnn_ep.verify import cpu_departures
from armnn_ep.verify.comparison import compare
from armnn_ep.verify.taint import taint_of

Tensors: TypeAlias = dict[Value, Array]
Runner: TypeAlias = Callable[[Sequence[Array]], list[Array]]

# Of an output's scale, in float32 and with float16's precision.
SUSPICIOUS, GROSS = (2e-3, 2e-2), (1e-2, 5e-2)
NUDGE = 2.0**-16, 2.0**-9  # Inputs are moved by so much, to see what rounding can do to a result.
MARGIN = 4  # times what that moves an element
MAX_COMPARED = 2**22  # elements


def agree(graph: Graph, actual: Tensors, expected: Sequence[Array], is_relaxed: bool) -> bool:
    """A quick look at a whole graph's outputs."""
    taint = taint_of(graph.nodes, [], is_relaxed)
    return all(
        actual[value].shape == theirs.shape
        and compare(
            "",
            _thinned(actual[value]),
            _thinned(theirs),
            SUSPICIOUS[taint.relaxed],
            value.name in (taint.quantised if theirs.dtype.kind == "f" else taint.levels),
        ).passed
        for value, theirs in zip(graph.outputs, expected, strict=True)
    )


def segments(graph: Graph, known: Tensors) -> Iterator[Graph]:
    """For each known value in turn, the nodes that compute it from other known values."""
    makers = {value: n for n, node in enumerate(graph.nodes) for value in node.outputs if value}
    for output in (value for value in makers if value in known):
        members, inputs, waiting = set[int](), dict[Value, None](), [output]
        while waiting:
            if (number := makers[waiting.pop()]) not in members:
                members.add(number)
                read = [v for v in graph.nodes[number].inputs if v and not v.load]
                inputs |= dict.fromkeys(value for value in read if value in known)
                waiting += (value for value in read if value not in known)
        nodes = [graph.nodes[number] for number in sorted(members)]
        yield Graph(
            nodes, [value for value in inputs if makers.get(value) not in members], [output]
        )


def is_wrong(
    part: Graph, known: Tensors, is_relaxed: bool, on_cpu: Callable[[Graph], Runner]
) -> bool:
    """Given the inputs that the device had, and its outputs. In doubt, it is right."""
    if any(map(cpu_departures.always_departs, part.nodes)):
        return False
    with np.errstate(all="ignore"), contextlib.suppress(ArmNNError):
        arrays = [np.asarray(known[value], value.dtype, order="C") for value in part.inputs]
        watched = [v for v in cpu_departures.nan_losing_inputs(part.nodes) if not v.load]
        outputs = list(dict.fromkeys(v for v in part.outputs + watched if v not in part.inputs))
        pairs = zip(part.inputs, arrays, strict=True)
        run = on_cpu(Graph(part.nodes, [replace(v, shape=a.shape) for v, a in pairs], outputs))
        expected = known | dict(zip(outputs, run(arrays), strict=True))
        if any(np.isnan(expected[value]).any() for value in watched):
            return False
        return any(
            _departs(part.nodes, value, known[value], expected[value], arrays, is_relaxed,
                     lambda moved, n=number: run(moved)[n])
            for number, value in enumerate(part.outputs)
        )  # fmt: skip
    return False


def _departs(
    nodes: Sequence[Node], value: Value, actual: Array, expected: Array, inputs: Sequence[Array],
    is_relaxed: bool, run: Callable[..., Array],
) -> bool:  # fmt: skip
    taint = taint_of(nodes, [], is_relaxed or any(a.dtype == np.float16 for a in inputs))
    nudge, is_float = NUDGE[taint.relaxed], expected.dtype.kind == "f"
    is_quantised = value.name in taint.quantised or any(map(cpu_departures.rounds, nodes))
    tolerance = GROSS[taint.relaxed] + cpu_departures.drift(nodes, inputs, expected)

    def matches(ours: Array, theirs: Array) -> bool:
        return compare("", ours, theirs, tolerance, is_quantised and is_float).passed

    if actual.shape == expected.shape:
        ours, theirs = _thinned(actual).astype(expected.dtype), _thinned(expected)
        if matches(ours, theirs):
            return False
    moved = [run(each) for each in _nudged(inputs, nudge)]
    if any(each.shape != expected.shape for each in moved):
        return False
    if actual.shape != expected.shape:
        return True
    exact = theirs.astype(np.float64)
    spread = np.max([np.abs(_thinned(each) - exact) for each in moved], axis=0)
    # What is left where terms cancel, or else one level of a rounded integer.
    largest = max((np.abs(a[np.isfinite(a)]).max(initial=0) for a in _floats(inputs)), default=0)
    floor = nudge / 16 * min(largest, 64) if is_float else is_quantised and expected.dtype != bool
    # The CPU provider overflows in float16, and spreads NaN from what a mask hides.
    is_explained = ~np.isfinite(spread) | (np.abs(ours - exact) <= MARGIN * spread + floor)
    if any(np.isnan(array).any() for array in _floats(inputs)):
        is_explained |= np.isnan(ours)
    if not is_float:
        is_explained |= spread > 0
    # Where rounding decides at random, a few nudges miss some of the elements that it can move.
    errors = np.abs(ours - exact)[~is_explained]
    if np.count_nonzero(spread >= errors.max(initial=0) / 2) >= errors.size:
        return False
    return not matches(np.where(is_explained, theirs, ours), theirs)


def _floats(arrays: Sequence[Array]) -> list[Array]:
    return [array for array in arrays if array.dtype.kind == "f"]


def _nudged(inputs: Sequence[Array], size: float) -> Iterator[list[Array]]:
    """In opposite pairs, of which one crosses any threshold that a value lies beside."""
    for seed, sign in ((0, 1), (0, -1), (1, 1), (1, -1)):
        random, moved = np.random.default_rng(seed), list(inputs)
        for number, array in enumerate(inputs):
            if array.dtype.kind == "f":  # Whole numbers may be counts or labels.
                factors = 1 + sign * size * random.standard_normal(array.shape, np.float32)
                moved[number] = np.where(array % 1 == 0, array, array * factors).astype(array.dtype)
        yield moved


def _thinned(array: Array) -> Array:
    """Every third slice of the longest axis, with the last one, until few elements are left."""
    while math.prod(array.shape) > MAX_COMPARED:
        array = np.flip(array.swapaxes(0, int(np.argmax(array.shape))), 0)[::3]
    return array
