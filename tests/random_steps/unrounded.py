"""Runs of nodes for which float64 decides, since rounding is what they test.

A run starts from operands of its own and none of it is excluded, so it lies in one partition. No
other step sees the values inside it, which would not survive a trip to the CPU.
"""

import numpy as np
from onnx.reference import ReferenceEvaluator

from tests.random_graphs import RUNS, DoesNotFit, Value, declared, magnitudes, make_model


def operand(g, dims, make, may_be_weight=False):
    """`make` takes a shape."""
    if g.opset == 9:  # The runs are spelled for later ones.
        raise DoesNotFit
    if may_be_weight and all(len(set(dim)) == 1 for dim in dims) and g.random.random() < 0.5:
        array = make([dim[0] for dim in dims])
        return g.constant(array, array.dtype)
    return g.input(dims, make=lambda shape, _: make(shape))


def widened(value, run):
    array = (value.unrounded or value.arrays)[run]
    return array.astype(float, copy=False) if value.dtype.kind == "f" else array


def node(g, op_type, *operands, **attributes):
    spelled, given = g.spelled(op_type, operands, **attributes), {v.name: v for v in operands}
    inputs = [declared(value) for value in given.values()]
    reference = ReferenceEvaluator(make_model(g.opset, [spelled], inputs, [], spelled.output))
    results = [
        reference.run(None, {name: widened(value, run) for name, value in given.items()})[0]
        for run in range(RUNS)
    ]
    g.nodes.append(spelled)
    g.whole.append(spelled.name)
    with np.errstate(over="ignore"):
        arrays = [np.asarray(result, operands[0].dtype) for result in results]
    return Value(spelled.output[0], arrays, exact=False, unrounded=results)


def finish(g, result, precision):
    """It is held to its own magnitude. Other steps may go on from it if it is like their values."""
    result.precision, result.scale = precision, magnitudes(result.arrays)
    if max(result.scale) > float(np.finfo(result.dtype).max) / 2:
        raise DoesNotFit
    is_ordinary = max(result.scale) <= 8 and all(array.size <= 2000 for array in result.arrays)
    (g.values if is_ordinary else g.apart).append(result)
