"""Each kernel family on each schedule, at sizes that fill no tile or vector."""

import numpy as np
import pytest

from tests.support import (
    assert_close,
    assert_matches,
    f32,
    i64,
    ints,
    launches,
    matches,
    on_opencl,
    plans,
    rand,
    untyped,
)

pytestmark = pytest.mark.usefixtures("every_schedule")


def test_matmul_with_packed_weights():
    feeds = [{"x": rand(*shape, 70)} for shape in [(2, 19), (3, 37), (2, 2)]]
    matches("t = MatMul(x, w) u = Add(t, b) y = Relu(u)", *feeds, w=rand(70, 45) / 8, b=rand(45))


def test_matmul_of_two_inputs_in_any_orientation():
    body = "p = Transpose<perm=[0,2,1]>(a) q = Transpose<perm=[0,2,1]>(b) y = MatMul(a, b) z = MatMul(q, p)"
    feeds = [
        {"a": rand(2, m, k) / 4, "b": rand(2, k, n)}
        for m, k, n in [(13, 9, 35), (5, 22, 3), (40, 17, 32)]
    ]
    matches(body, *feeds, outputs="y z")


def test_matmul_broadcasts_and_takes_vectors():
    feeds = {"a": rand(2, 1, 5, 6), "b": rand(3, 6, 4), "v": rand(6)}
    matches(
        "y = MatMul(a, b) p = MatMul(a, v) q = MatMul(v, b) r = MatMul(v, v)",
        feeds,
        outputs="y p q r",
        dynamic=False,
    )


def test_matmul_with_an_empty_k_gives_zeros():
    feeds = [{"a": rand(3, n), "b": rand(n, 5)} for n in (6, 2)]
    matches(
        "p = Slice(a, two, end, one) q = Slice(b, two, end, zero) y = MatMul(p, q)",
        *feeds,
        zero=i64(0),
        one=i64(1),
        two=i64(2),
        end=i64(99),
    )


@pytest.mark.parametrize("k", [3, 10, 16])
def test_a_gemm_of_a_broadcast_whose_last_vector_is_partly_past_the_end(k):
    feeds = {"a": rand(5, 1), "b": rand(1, k), "c": rand(k, 6)}
    matches("p = Mul(a, b) y = MatMul(p, c)", feeds, dynamic=False)


def test_a_long_sum_over_few_outputs():
    matches("t = MatMul(x, w) y = Tanh(t)", {"x": rand(3, 3001) / 64}, w=rand(3001, 10))


@pytest.mark.parametrize("dtype", ["float16", "int32", "int64"])
def test_matmul_of_other_types(dtype):
    matches(
        "y = MatMul(x, w)",
        {"x": ints(-3, 4, 7, 18).astype(dtype)},
        w=ints(-3, 4, 18, 13).astype(dtype),
    )


def test_a_residual_block():
    body = """a = Conv<pads=[1,1,1,1]>(x, w1, b) r = Relu(a) c = Conv<pads=[1,1,1,1]>(r, w2) s = Add(c, r)
              p = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(s)
              d = Conv<group=16, pads=[1,1,1,1]>(p, w3, b) y = GlobalAveragePool(d)"""
    weights = {
        "w1": rand(16, 3, 3, 3) / 5,
        "w2": rand(16, 16, 3, 3) / 12,
        "w3": rand(16, 1, 3, 3),
        "b": rand(16),
    }
    ours = matches(body, {"x": rand(2, 3, 11, 9)}, {"x": rand(3, 3, 6, 14)}, **weights)
    assert len(launches(ours)) == 6  # One of them stores the image channels-last.


def test_convolutions_of_one_and_three_dimensions_with_groups():
    body = """y = Conv<group=2, dilations=[2], strides=[3], pads=[2,1]>(a, u)
              z = Conv<pads=[1,0,1,0,1,1], strides=[1,2,1]>(b, v)
                  t = ConvTranspose<group=2, strides=[2], dilations=[3], pads=[1,2]>(a, w)"""
    matches(
        body,
        {"a": rand(2, 6, 17), "b": rand(1, 2, 4, 5, 3), "v": rand(5, 2, 2, 3, 2)},
        outputs="y z t",
        u=rand(10, 3, 3),
        w=rand(6, 5, 4),
    )


def test_reductions_along_any_axes():
    body = "y = ReduceSum(x, last) m = ReduceMax(x, first) a = ArgMin<axis=1>(x) s = Softmax<axis=1>(x) t = ReduceL2(x)"
    feeds = [{"x": rand(*shape) / 4} for shape in [(3, 37, 70), (40, 2, 5)]]
    matches(body, *feeds, outputs="y m a s t", last=i64(-1), first=i64(0, 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_normalising_rows_that_work_items_keep_in_registers(dtype):
    weights = {"g": rand(96, dtype=dtype), "b": rand(96, seed=1, dtype=dtype)}
    feeds = {"x": rand(131, 96, dtype=dtype), "z": rand(3, 256, dtype=dtype)}
    matches(
        "y = LayerNormalization(x, g, b) s = Softmax(z)",
        feeds,
        outputs="y s",
        dynamic=False,
        **weights,
    )


@pytest.mark.parametrize("channels", [3, 20, 136])
def test_long_reductions_across_the_order_of_memory(channels):
    body = """y = ReduceMean(x, axis) m = ReduceMax(x, axis) a = ArgMax<axis=1>(x) s = Softmax<axis=1>(x)
              n = ReduceSum(k, axis)"""
    feeds = {"x": rand(3, 75, channels), "k": ints(-9, 9, 2, 40, channels)}
    matches(body, feeds, outputs="y m a s n", dynamic=False, axis=i64(1))


@pytest.mark.parametrize(
    "window",
    [
        "Conv<group=8, pads=[2,2,2,2]>(c, five)",
        "Conv<group=8, pads=[0,1,1,0], strides=[2,2]>(c, three)",
        "Conv<group=8, dilations=[1,2]>(c, three)",
        "MaxPool<kernel_shape=[3,3], strides=[1,2], pads=[1,1,1,1], ceil_mode=1>(c)",
        "AveragePool<kernel_shape=[2,4], pads=[1,1,0,2], count_include_pad=1>(c)",
    ],
)
def test_windows_that_share_their_reads(window, pretend):
    """Also where the last tile overlaps the one before it, and where no tile fits."""
    pretend(compute_units=1)
    weights = {"w": rand(8, 2, 1, 1), "five": rand(8, 1, 5, 5) / 5, "three": rand(8, 1, 3, 3) / 3}
    feeds = [{"x": rand(2, 2, *shape)} for shape in [(27, 47), (9, 14), (30, 5)]]
    ours = matches(
        f"c = Conv(x, w) d = {window} y = Conv(d, v)", *feeds, v=rand(2, 8, 1, 1), **weights
    )
    has_tiles = any(
        launch.name.startswith("sliding_window") for launch in plans(ours)[0].unmerged().launches
    )
    assert has_tiles


def test_windows_that_make_one_register_tile_to_a_line(pretend):
    pretend(compute_units=1)
    weights = {"w": rand(8, 2, 1, 1), "k": rand(8, 1, 3, 3) / 3, "v": rand(2, 8, 1, 1)}
    body = "c = Conv(x, w) d = Conv<group=8, pads=[1,1,1,1]>(c, k) y = Conv(d, v)"
    matches(body, {"x": rand(1, 2, 300, 4)}, dynamic=False, **weights)


def test_long_sums_stay_accurate():
    """Against float64, since a plain float32 sum of this many would be 1% off."""
    x = np.full((2, 1_500_001), 0.1, np.float32)
    ours = on_opencl(
        untyped("y = ReduceSum(x, a) t = Transpose(x) z = ReduceMean(x)", {"x": x}, "y z", a=i64(1))
    )
    for actual, expected in zip(
        ours.session.run(None, {"x": x}),
        (np.full((2, 1), 150000.1), np.full((1, 1), 0.1)),
        strict=True,
    ):
        assert_close(actual, expected.astype(np.float32))


def test_nan_passes_through_min_max_relu_and_clip():
    x = np.resize(f32(np.nan, -1, 2, np.inf, -np.inf, 0.5, 7), 37)
    body = "a = Min(x, z) b = Max(z, x) c = Relu(x) d = Clip(x, low, high) e = Max(x, low) f = Min(high, x)"
    matches(
        body,
        {"x": x, "z": x[::-1].copy()},
        outputs="a b c d e f",
        low=np.float32(0),
        high=np.float32(6),
    )


def test_views_with_tails():
    body = """p = Pad<mode="reflect">(x, pads) t = Transpose<perm=[2,0,1]>(p)
        c = Concat<axis=0>(t, t) r = Tile(c, twice) y = Neg(r)"""
    matches(
        body,
        {"x": rand(2, 3, 19)},
        {"x": rand(5, 4, 3)},
        pads=i64(0, 1, 2, 0, 2, 1),
        twice=i64(1, 1, 2),
    )


def test_work_in_order():
    body = """s = CumSum(x, one) v, i = TopK(x, k)
        e = ScatterElements<axis=1, reduction="add">(x, at, u) o = ScatterElements<axis=1>(x, at, u)
        n = NonZero(at)"""
    feeds = [
        {"x": ints(0, 50, 3, n).astype(np.float32), "at": ints(0, 4, 3, 9), "u": rand(3, 9)}
        for n in (11, 300)
    ]
    matches(body, *feeds, outputs="s v i e o n", one=np.int64(1), k=i64(7))


ATTENTION = """t = Transpose<perm=[0,1,3,2]>(k) d = MatMul(q, t) s = Mul(d, scale) m = Add(s, mask) p = Softmax(m) {}
               o = MatMul({}, v) y = Transpose<perm=[0,2,1,3]>(o)"""


def attention_feeds(batch, heads, queries, keys, head_size=16, width=32):
    mask = np.where(rand(batch, 1, queries, keys) > 1, -np.inf, 0).astype(np.float32)
    mask[0, 0, 0], mask[-1, 0, -1] = -np.inf, np.finfo(np.float32).min
    return {
        "q": rand(batch, heads, queries, head_size),
        "k": rand(batch, heads, keys, head_size, seed=1),
        "v": rand(batch, heads, keys, width, seed=2),
        "mask": mask,
    }


@pytest.mark.parametrize(
    ("clean", "weights"), [("", "p"), ("n = IsNaN(p) c = Where(n, zero, p)", "c")]
)
def test_attention(clean, weights):
    feeds = [attention_feeds(*sizes) for sizes in [(2, 3, 21, 70), (2, 3, 150, 131), (1, 3, 1, 37)]]
    proto = untyped(
        ATTENTION.format(clean, weights), feeds[0], scale=np.float32(0.25), zero=np.float32(0)
    )
    for value in proto.graph.input[:3]:
        value.type.tensor_type.shape.dim[3].dim_value = feeds[0][value.name].shape[3]
    ours = assert_matches(proto, *feeds)
    if ours.provider.device.dedicated_local_memory and ours.provider.device.kind == "gpu":
        assert [len(plan.unmerged().launches) for plan in plans(ours)] == [1, 2]
    assert launches(ours)[0].name.startswith("flash_decoding")


@pytest.mark.parametrize(("head_size", "width"), [(4, 4), (12, 44), (64, 64)])
def test_attention_with_other_head_sizes(head_size, width):
    feeds = attention_feeds(2, 3, 45, 37, head_size, width)
    assert_matches(
        untyped(ATTENTION.format("", "p"), feeds, dynamic=False, scale=np.float32(0.125)), feeds
    )


def test_gemms_of_one_input_share_a_launch():
    body = " ".join(f"t{n} = MatMul(x, w{n}) y{n} = Add(t{n}, b{n})" for n in range(3))
    weights = {
        f"{name}{n}": rand(*shape, seed=n) / 8
        for n in range(3)
        for name, shape in (("w", (200, 24)), ("b", (24,)))
    }
    ours = matches(body, {"x": rand(5, 200)}, {"x": rand(9, 200)}, outputs="y0 y1 y2", **weights)
    assert len(launches(ours)) == (
        1 if ours.provider.partitions[0].planner.target.fuses_horizontally else 3
    )


def test_concat_takes_no_copy():
    body = "a = Conv(x, u) b = Conv<pads=[1,1,1,1]>(a, v) r = Relu(b) c = Concat<axis=1>(a, r) y = Conv(c, w)"
    ours = matches(
        body,
        {"x": rand(2, 3, 5, 7)},
        {"x": rand(3, 3, 4, 4)},
        u=rand(8, 3, 1, 1),
        v=rand(5, 8, 3, 3) / 8,
        w=rand(4, 13, 1, 1) / 4,
    )
    assert len(launches(ours)) == 3


DYNAMIC = """{} q, scale, zero = DynamicQuantizeLinear(a) m = MatMulInteger(q, w, zero, offset)
f = Cast<to=1>(m) y = Mul(f, scale)"""


@pytest.mark.parametrize(
    "producer",
    [
        "a = Neg(x)",
        "a = MatMul(x, u)",
        "top = ReduceMax(x, last) a = Sub(x, top)",
        "t = Transpose(x) s = MatMul(t, x) a = Abs(s)",
        "p = MatMul(x, u) a = Concat<axis=0>(p, x)",
        "a = CumSum(x, axis)",
    ],
)
def test_the_min_max_of_a_tensor_is_found_anew_in_each_run(producer):
    weights = {
        "u": ints(-3, 4, 22, 22, dtype=np.float32),
        "w": ints(0, 256, 22, 9, dtype=np.uint8),
        "offset": np.uint8(120),
        "last": np.array([-1]),
        "axis": np.array(1),
    }
    inputs = [(-90, 70, 37), (1, 5, 37), (-7, 0, 37), (0, 1, 37), (-9, 9, 600)]
    feeds = [{"x": ints(low, high, rows, 22, dtype=np.float32)} for low, high, rows in inputs]
    matches(DYNAMIC.format(producer), *feeds, outputs="y zero", **weights)


@pytest.mark.parametrize("side", [24, 21])
def test_windows_that_run_along_an_inputs_rows(side):
    """A CPU's tile runs down the image if its rows are whole vectors."""
    feeds = {"x": rand(2, 3, 10, side)}
    body = """y = Conv<group=3, pads=[2,2,2,2]>(x, w)
              z = MaxPool<kernel_shape=[3,3], strides=[2,1], pads=[1,1,1,1]>(x)"""
    ours = matches(body, feeds, outputs="y z", dynamic=False, w=rand(3, 1, 5, 5))
    has_tiles = any(each.name.startswith("sliding_window") for each in launches(ours))
    assert has_tiles == (ours.provider.device.kind == "cpu" and side == 24)
