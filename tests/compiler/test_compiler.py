"""Fusion, guards and the memory plan, judged by the Plans that come out."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armnn_ep.compiler.backend.memory import ALIGNMENT, plan_memory
from armnn_ep.ir.graphs.nests import Buffer
from armnn_ep.ir.guards import Guards
from armnn_ep.ir.plans.size_program import SizeProgram
from armnn_ep.targets import generic
from tests.ir.test_sizes import replay, symbols
from tests.support import (
    PROFILES,
    assert_matches,
    f32,
    i64,
    launches,
    matches,
    model,
    on_opencl,
    plans,
    rand,
    untyped,
)


def test_a_spelled_out_layer_norm_is_one_kernel():
    body = """m = ReduceMean(x, last) d = Sub(x, m) p = Pow(d, two) v = ReduceMean(p, last) e = Add(v, small)
              s = Sqrt(e) n = Div(d, s) g = Mul(n, gain) y = Add(g, gain)"""
    ours = matches(
        body,
        {"x": rand(2, 5, 48)},
        last=i64(-1),
        two=np.float32(2),
        small=np.float32(1e-5),
        gain=rand(48),
    )
    assert len(launches(ours)) == 1


def test_views_and_activations_finish_inside_a_gemm():
    body = (
        "t = MatMul(x, w) b = Add(t, c) r = Reshape(b, s) p = Transpose<perm=[1,0,2]>(r) "
        "g = Sigmoid(p) y = Mul(g, p)"
    )
    assert (
        len(launches(matches(body, {"x": rand(7, 8)}, w=rand(8, 12), c=rand(12), s=i64(-1, 3, 4))))
        == 1
    )


def test_a_small_dynamically_quantised_layer_takes_one_launch_on_a_gpu(pretend):
    pretend(**PROFILES["desktop"], vendor_id=0)
    layer = """q{0}, s{0}, z{0} = DynamicQuantizeLinear(x{0}) m{0} = MatMulInteger(q{0}, w, z{0})
               f{0} = Cast<to=1>(m{0}) x{1} = Mul(f{0}, s{0}) """
    body = "x0 = Abs(x) " + "".join(layer.format(n, n + 1) for n in range(3))
    ours = matches(body, {"x": rand(9, 24)}, outputs="x3", w=np.eye(24, dtype=np.uint8)[::-1] * 2)
    assert [launch.name.rpartition("_")[0] for launch in launches(ours)] == [
        "zero_fill",
        "pointwise",
        *["gemm_local_tiles"] * 3,
    ]


def test_a_scale_worked_out_from_a_shape_takes_no_launch():
    body = "s = Shape(x) g = Gather(s, order) n = Gather(g, first) f = Cast<to=1>(n) r = Sqrt(f) y = Div(x, r)"
    ours = matches(body, {"x": rand(2, 3, 5)}, order=np.array([2, 0, 1]), first=np.array([0]))
    assert len(launches(ours)) == 1


def test_a_fixed_model_compiles_when_the_session_is_made():
    assert len(plans(on_opencl(model("(float[2,3] x) => (float[2,3] y) { y = Relu(x) }")))) == 1


def test_one_plan_serves_many_sizes_and_fed_values():
    proto = model(
        "(float[N,M] x, int64[1] end) => (float[?,M] y) { s = Slice(x, zero, end) y = Softmax(s) }",
        zero=i64(0),
    )
    ours = assert_matches(
        proto,
        *(
            {"x": rand(n, m), "end": i64(end)}
            for n, m, end in [(9, 5, 3), (4, 33, 4), (70, 2, 0), (5, 5, 2)]
        ),
    )
    assert len(plans(ours)) == 1


def test_sizes_that_share_a_name_may_still_differ():
    proto = model("(float[N] a, float[N] b) => (float[?] y) { y = Concat<axis=0>(a, b) }")
    assert_matches(proto, *({"a": rand(n), "b": rand(m)} for n, m in [(3, 3), (3, 5), (4, 4)]))


def test_unknown_rank():
    proto = untyped("y = Relu(x)", {"x": rand(2)})
    proto.graph.input[0].type.tensor_type.ClearField("shape")
    assert_matches(proto, {"x": rand(2, 3)}, {"x": rand()}, {"x": rand(2, 1, 2, 2, 1, 2, 2, 3)})


def test_outputs_that_are_inputs_constants_or_each_other():
    body = "y = Neg(x) same = Reshape(y, s) fed = Reshape(x, s) fixed = Expand(w, s)"
    matches(body, {"x": rand(4), "s": i64(4)}, outputs="y same fed fixed", w=rand(4))


def test_an_initializer_can_be_overridden():
    proto = model("(float[2] x, float[2] w) => (float[2] y) { y = Mul(x, w) }", w=f32(2, 3))
    assert_matches(proto, {"x": rand(2)}, {"x": rand(2), "w": f32(5, 7)})


def test_layers_that_differ_only_in_scales_share_a_kernel():
    body = (
        "a = MatMul(x, u) b = Mul(a, p) r = Relu(b) c = MatMul(r, v) d = Mul(c, q) "
        "y = Relu(d) e = MatMul(y, u) f = Mul(e, q) z = Relu(f)"
    )
    ours = matches(
        body,
        {"x": rand(6, 16)},
        outputs="z",
        dynamic=False,
        u=rand(16, 16),
        v=rand(16, 16, seed=1),
        p=np.float32(0.123),
        q=np.float32(0.321),
    )
    assert len({launch.name for launch in launches(ours)}) == 1


def test_winograd(pretend, monkeypatch):
    pretend(**PROFILES["desktop"])
    monkeypatch.setattr(generic, "WINOGRAD_CHANNELS", 8)
    monkeypatch.setattr(generic, "WINOGRAD_TILES", 4)
    ours = matches(
        "y = Conv<pads=[1,0,2,1]>(x, w, b)",
        {"x": rand(2, 9, 7, 8)},
        {"x": rand(3, 9, 4, 5)},
        w=rand(10, 9, 3, 3) / 9,
        b=rand(10),
    )
    assert "winograd" in str(launches(ours)[1].arguments)


def test_nan_in_an_image_reaches_only_the_windows_that_hold_it(every_schedule):
    x = rand(1, 3, 9, 12)
    x[0, 0, 4, 5] = np.nan
    matches("y = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w)", {"x": x}, w=rand(4, 3, 3, 3))


def test_tensors_spread_over_arenas_on_a_device_with_small_buffers(pretend):
    pretend(max_buffer=2**16)
    feeds = {name: rand(100, 120, seed=seed) for seed, name in enumerate("abc")}
    assert len(plans(matches("s = Add(a, b) y = Mul(s, c)", feeds))[0].arenas) == 4


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.integers(0, 8), st.integers(0, 4), st.integers(0, 600), st.integers(0, 2)),
        max_size=14,
    ),
    st.tuples(st.integers(2, 9), st.integers(2, 9)),
)
def test_buffers_alive_together_never_overlap_at_any_size(shapes, actual):
    names, program = symbols(Guards(), 3, 5), SizeProgram()
    factors, values = (
        (1, names["m"], names["m"] * names["n"]),
        (1, actual[0], actual[0] * actual[1]),
    )
    buffers = {
        Buffer(np.dtype("float32"), size * factors[kind]): (
            first,
            first + span,
            4 * size * values[kind],
        )
        for first, span, size, kind in shapes
    }
    memory = plan_memory({buffer: life[:2] for buffer, life in buffers.items()}, program, 2**30)
    registers = replay(program, list(actual))
    spans = [(registers[memory.places[buffer][1]], *life) for buffer, life in buffers.items()]
    for i, (start, first, last, size) in enumerate(spans):
        assert start % ALIGNMENT == 0 and start + size <= registers[memory.arenas[0]]
        for other, other_first, other_last, other_size in spans[:i]:
            assert (
                last < other_first
                or other_last < first
                or start + size <= other
                or other + other_size <= start
            )


@pytest.mark.parametrize("past", [2, 6, 70, 400])
def test_a_plan_made_for_a_short_cache_stays_tight_as_it_grows(past):
    """A decoder: each layer's cache is read and written one longer, and fixed logits come last."""
    names, program, float32 = symbols(Guards(), 6, 1), SizeProgram(), np.dtype("float32")
    lives = {Buffer(float32, 49152): (61, 62)}
    for layer in range(60):
        lives[Buffer(float32, 192 * names["m"])] = (-1, layer)
        lives[Buffer(float32, 192 * (names["m"] + 1))] = (layer, 62)
    memory = plan_memory(lives, program, 2**30)
    registers = replay(program, [past, 1])
    assert registers[memory.arenas[0]] <= 1.2 * max(registers[r] for r in memory.live_bytes)
