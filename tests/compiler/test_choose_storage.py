"""What `precision=fp16` rounds and approximates, and what it leaves exact."""

import numpy as np
import pytest

from tests.support import assert_nearly_matches, launches, on_cpu, on_opencl, plans, rand, untyped


def test_fp16_halves_the_weights_and_activations_but_not_statistics(
    every_schedule, half_activations
):
    body = (
        "a = MatMul(x, u) n = LayerNormalization(a, g) big = Mul(n, k) "
        "m = ReduceSumSquare(big, last) y = MatMul(n, v)"
    )
    weights = {
        "u": rand(32, 64),
        "g": rand(64),
        "v": rand(64, 16),
        "k": np.float32(1e3),
        "last": np.array([-1]),
    }
    feeds = {"x": rand(9, 32)}
    (plan,) = plans(
        assert_nearly_matches(untyped(body, feeds, "y m", **weights), feeds, precision="fp16")
    )
    halved = {
        a.source for launch in plan.launches for a in launch.arguments if getattr(a, "half", False)
    }
    assert halved == {"weight:u", "weight:v"}


def test_fp16_takes_faster_functions_only_where_no_step_follows(every_schedule, half_activations):
    x = np.concatenate([np.arange(-96, 97) / 8, [np.nan, np.inf, 1e4, -1e4]])
    feeds = {
        name: np.float32([values, values]).T.copy()
        for name, values in (("x", x), ("n", range(0, 90, 3)))
    }
    body = """a = MatMul(x, one) e = Erf(a) y = MatMul(e, one) s = Sigmoid(x) z = MatMul(s, one)
              m = MatMul(n, one) d = Div(m, three) f = Floor(d) w = MatMul(f, one)"""
    proto = untyped(body, feeds, "y z w", three=np.float32(3), one=np.full((2, 2), 0.5, np.float32))
    ours = on_opencl(proto, precision="fp16")
    for actual, expected in zip(
        ours.session.run(None, feeds), on_cpu(proto).run(None, feeds), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=2**-11)
    sources = [launch.source for launch in launches(ours)]
    assert any("native_exp2" in source for source in sources)
    assert not any("native_" in source and "floor(" in source for source in sources)


def test_fp16_stores_a_mean_and_not_its_sum(every_schedule, half_activations):
    feeds = {"x": 100 + rand(1, 6, 40, 40)}
    body = "p = GlobalAveragePool(x) f = Flatten(p) y = MatMul(f, w)"
    assert_nearly_matches(untyped(body, feeds, w=rand(6, 4)), feeds, precision="fp16")


@pytest.mark.warns("too large or too small for float16")
@pytest.mark.parametrize("scale", [1e5, 1e-8])
@pytest.mark.parametrize("between", ["Identity", "Relu", "CumSum"])
def test_fp16_repeats_a_run_whose_activation_leaves_its_range(
    scale, between, every_schedule, half_activations
):
    feeds = {"x": rand(9, 32)}
    step = "CumSum(s, axis)" if between == "CumSum" else f"{between}(s)"
    body = f"a = MatMul(x, u) s = Mul(a, k) t = {step} b = MatMul(t, v) y = Div(b, k)"
    weights = {"u": rand(32, 64), "v": rand(64, 16), "k": np.float32(scale), "axis": np.int64(0)}
    assert_nearly_matches(untyped(body, feeds, **weights), feeds, precision="fp16")
