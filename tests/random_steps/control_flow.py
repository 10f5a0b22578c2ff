"""If, Loop and Scan, whose bodies grow by the ordinary steps from all that they can see."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from tests.random_graphs import BOOL, CODE, FLOAT, INT64, RUNS, DoesNotFit, declared, derived
from tests.random_steps.drawing import STEPS


@dataclass
class Body:
    proto: onnx.GraphProto
    outputs: list


def body(g, parameters, build):
    """`build` returns the outputs. What it feeds, and half of its constants, lie outside."""
    nodes, constants, values = len(g.nodes), len(g.constants), len(g.values)
    outputs = build()
    own = g.constants[constants:] if g.random.random() < 0.5 else []
    proto = helper.make_graph(
        g.nodes[nodes:],
        g.fresh(),
        [declared(value) for value in parameters],
        [helper.make_tensor_value_info(v.name, CODE(v.dtype), [None] * v.rank) for v in outputs],
        own,
    )
    del g.nodes[nodes:], g.values[values:], g.constants[len(g.constants) - len(own) :]
    return Body(proto, outputs)


def weighing(g, x):
    """A function that applies a weight from this scope to values of x's shape."""
    if len(set(x.dims[-1])) == 1 and 1 < x.dims[-1][0] < 100:
        square = g.weights(x.dims[-1][0], x.dims[-1][0])
        return lambda value: g.node("MatMul", value, square)
    table = g.weights(8)
    return lambda value: g.node("Add", value, g.node("Gather", table, g.positions([], (8,) * RUNS)))


def go_on(g, weigh, depth):
    """Returns the newest value, perhaps after another step or another level of control flow."""
    if depth < 2 and g.random.random() < 0.15:
        g.random.choice([branch, loop, scan])(g, g.values[-1], weigh, depth + 1)
    else:
        g.grow(STEPS, g.random.randrange(2))
    return g.values[-1]


def add(g, node, results):
    """Each result is its arrays and the values of the bodies that they came from."""
    g.nodes.append(node)
    g.values += [derived(name, *result) for name, result in zip(node.output, results, strict=True)]


def branch(g, x, weigh, depth):
    taken, way = g.random.sample([True, False], RUNS), g.random.randrange(8)
    if way == 0:  # ONNX Runtime puts the branch in the If's place.
        taken = taken[:1] * RUNS
        condition = g.constant(taken[0], BOOL)
    else:
        condition = g.input([], make=lambda _, run: np.array(taken[run]))
    if way == 1:  # The device decides.
        condition, taken = g.node("Not", condition), taken[::-1]

    def weighed():
        weigh(x)
        return [go_on(g, weigh, depth)]

    def plain():
        return [g.node(g.random.choice(["Identity", "Neg", "Abs"]), x)]

    builds = g.random.sample([weighed, g.random.choice([weighed, plain])], 2)
    then, otherwise = (body(g, [], build) for build in builds)
    a, b = then.outputs + otherwise.outputs
    if (a.dtype, a.rank) != (b.dtype, b.rank):
        raise DoesNotFit
    arrays = [(a if taken[run] else b).arrays[run] for run in range(RUNS)]
    node = g.spelled("If", [condition], then_branch=then.proto, else_branch=otherwise.proto)
    add(g, node, [(arrays, [a, b])])


def iterations(g, state, count, iterate):
    """Draws the same body for each trip, so that its steps see every value that they will meet.

    `iterate` takes the trip and the state, and returns a Body that ends in the next state and a
    value to stack.
    """
    mark, start = g.mark(), (g.random.getstate(), g.numbers.bit_generator.state, g.count)
    trips, drawings = [], set()
    for trip in range(count):
        g.rewind(mark)
        g.random.setstate(start[0])
        g.numbers.bit_generator.state, g.count = start[1:]
        trips.append(iterate(trip, derived(g.fresh(), state.arrays, [state])))
        state, stacked = trips[-1].outputs[-2:]
        tensors = (tensor.SerializeToString() for tensor in (trips[-1].proto, *g.constants))
        feeds = ((a.shape, a.tobytes()) for value in g.inputs for a in value.arrays)
        drawings.add((*tensors, *feeds, *stacked.dims))
    if len(drawings) > 1:
        raise DoesNotFit
    return trips


def advance(g, state, weigh, depth):
    """The next state, and a value to stack."""
    state = weigh(state)
    stacked = go_on(g, weigh, depth)
    return [state, g.node("Identity", state) if stacked is state else stacked]


def results_of(trips, counts):
    """The last state and the stack."""
    states, stacked = ([trip.outputs[index] for trip in trips] for index in (-2, -1))
    last = [states[count - 1].arrays[run] for run, count in enumerate(counts)]
    stacks = [
        np.stack([v.arrays[run] for v in stacked[:count]]) for run, count in enumerate(counts)
    ]
    return [(last, states), (stacks, stacked)]


def counter(g, counts):
    if len(set(counts)) == 1:
        return g.constant(counts[0])
    return g.input([], make=lambda _, run: np.array(counts[run], INT64))


def loop(g, x, weigh, depth):
    counts, breaks = g.random.choices([1, 2, 3], k=RUNS), g.random.random() < 0.4
    last = counter(g, [count - 1 for count in counts]) if breaks else None

    def iterate(trip, state):
        index, going = (derived(g.fresh(), [np.array(start)] * RUNS) for start in (trip, True))

        def build():
            more = g.node("Less", index, last) if breaks else g.node("Identity", going)
            return [more, *advance(g, state, weigh, depth)]

        return body(g, [index, going, state], build)

    operands = [counter(g, [9] * RUNS if breaks else counts), g.constant(True, BOOL), x]
    trips = iterations(g, x, max(counts), iterate)
    add(g, g.spelled("Loop", operands, 2, body=trips[0].proto), results_of(trips, counts))


def scan(g, x, weigh, depth):
    counts, backwards = g.random.choices([1, 2, 3], k=RUNS), g.random.randrange(2)
    sequence = g.input([tuple(counts), *x.dims])

    def iterate(trip, state):
        rows = [array[:: -1 if backwards else 1][trip % len(array)] for array in sequence.arrays]
        row = derived(g.fresh(), rows)
        return body(g, [state, row], lambda: advance(g, g.node("Add", state, row), weigh, depth))

    trips = iterations(g, x, max(counts), iterate)
    attributes = {"num_scan_inputs": 1, "scan_input_directions": [backwards]}
    node = g.spelled("Scan", [x, sequence], 2, body=trips[0].proto, **attributes)
    add(g, node, results_of(trips, counts))


def control(g):
    g.grow(STEPS, g.random.randrange(2))
    x = g.pick((FLOAT,), range(1, 5), filled=True)
    weigh = weighing(g, x)
    if g.random.random() < 0.25:  # The graph and its bodies then share a weight.
        x = weigh(x)
    g.random.choice([branch, loop, scan])(g, x, weigh, 0)
    g.external |= g.random.random() < 0.5


WAYS = [control]
