"""Kernels that differ only in an offset or a size are built once."""

import numpy as np

from tests.support import assert_matches, i64, launches, model, rand


def kernels(ours):
    return len({launch.name for launch in launches(ours)})


def test_an_unrolled_recurrence(every_schedule):
    step = "g{0} = Gather<axis=1>(x, i{0}) a{0} = MatMul(h{0}, u) b{0} = Add(a{0}, g{0}) h{1} = Tanh(b{0})"
    body = " ".join(step.format(n, n + 1) for n in range(20))
    steps = {f"i{n}": np.int64(n) for n in range(20)}
    text = f"(float[b,20,32] x, float[b,32] h0) => (float[b,32] h20) {{ {body} }}"
    proto = model(text, u=rand(32, 32) / 8, **steps)
    assert kernels(assert_matches(proto, {"x": rand(2, 20, 32), "h0": rand(2, 32)})) <= 2


def test_slices_of_many_lengths_and_odd_offsets(every_schedule):
    count, bounds = 9, {}
    for n in range(count):
        bounds |= {f"a{n}": i64(3 * n), f"b{n}": i64(110 + 8 * n)}
    body = " ".join(f"s{n} = Slice(x, a{n}, b{n}) y{n} = Sin(s{n})" for n in range(count))
    outputs = ", ".join(f"float[m{n},5] y{n}" for n in range(count))
    proto = model(f"(float[200,5] x) => ({outputs}) {{ {body} }}", **bounds)
    assert kernels(assert_matches(proto, {"x": rand(200, 5)})) == 1
