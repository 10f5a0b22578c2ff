"""What the steps share. A step's weight is how often it is drawn."""

from tests.random_graphs import BOOL, BYTE, FLOAT, HALF, INT32, INT64

NUMBERS = (FLOAT, INT64, INT32)
ANY = (*NUMBERS, BOOL, HALF, BYTE)
SOME_RANK = range(1, 7)
STEPS = []


def step(weight):
    return lambda function: STEPS.extend([function] * weight)


def window(g, x):
    kernel = [g.random.randint(1, min(3, *dim)) for dim in x.dims[2:]]
    pads = [g.random.randrange(taps) for taps in kernel * 2]
    return {
        "kernel_shape": kernel,
        "pads": pads,
        "strides": g.random.choices([1, 1, 2, 3], k=len(kernel)),
    }
