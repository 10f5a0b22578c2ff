"""Vector tiles, as Mali and Adreno get them. Halves and dot products need a driver that has them."""

import math
import re
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest

from armnn_ep.autotune import self_test
from armnn_ep.autotune.fallbacks import REFUSED
from armnn_ep.kernels.gemm import arithmetic, selection
from armnn_ep.runtime.devices import Device, select_device
from armnn_ep.runtime.programs.builder import Programs
from armnn_ep.targets import described_device
from tests.engine.test_speculations import compilations
from tests.kernels.test_gemm_schedules import BODY, FEEDS, WEIGHTS
from tests.kernels.test_kernels import ATTENTION, attention_feeds
from tests.kernels.test_long_sums import assert_exact, attention
from tests.support import (
    assert_matches,
    assert_nearly_matches,
    families,
    ints,
    launches,
    model,
    on_opencl,
    plans,
    rand,
    untyped,
)
from tests.targets.suite import Suite

FLOATS, HALVES, BYTES = "tiles", "tiles_f16", "tiles_i8"
needs_features = pytest.mark.needs_features

# For a driver without dot products.
DOT_PRODUCTS = """
int sum_of_lanes(int4 x) { return x.x + x.y + x.z + x.w; }
#define arm_dot(A, B) sum_of_lanes(convert_int4(A) * convert_int4(B))
#define dot_4x8packed_ss_int(A, B) arm_dot(as_char4(A), as_char4(B))
#define dot_4x8packed_us_int(A, B) arm_dot(as_uchar4(A), as_char4(B))
#define qcom_dot8_acc(A, B, C) (C + arm_dot(as_char4(A), as_uchar4(B)))
"""


def arithmetics(ours):
    """The families, whichever way they read their weights."""
    return [re.sub("^(vector|image)_", "", family) for family in families(ours)]


@pytest.fixture
def become(impersonate, monkeypatch):
    """With those of its extensions that the driver has, and dot products in any case."""
    real, get = set(select_device(None).info.extensions), Programs.get
    if "cl_intel_subgroups" in real:  # It has the same functions.
        real.add("cl_khr_subgroups")

    def change(name):
        extensions = [e for e in described_device(name)[0].extensions if e in real or "dot" in e]
        if not set(extensions) <= real:
            monkeypatch.setattr(
                Programs, "get", lambda self, text, *rest: get(self, DOT_PRODUCTS + text, *rest)
            )
        impersonate(name, extensions=tuple(extensions))

    return change


@pytest.fixture(params=["mali-g610", "adreno-660"])
def gpu(request, become):
    become(request.param)


class TestMali(Suite):
    devices = "mali-g610", "mali-g610-libmali", "mali-g52"


class TestAdreno(Suite):
    devices = "adreno-660", "adreno-660-qualcomm"


@pytest.fixture(params=range(4))
def each_tile(request, monkeypatch):
    ranked = selection.ranked

    def later_tiles(*arguments):
        first, *_ = choices = ranked(*arguments)
        whole = [(s, family) for s, family in choices if family is first[1] and s.split_k == 1]
        return whole[request.param :] or choices

    monkeypatch.setattr(selection, "ranked", later_tiles)


def test_floats(gpu, each_tile):
    assert (
        arithmetics(assert_matches(untyped(BODY, FEEDS, "y z", **WEIGHTS), FEEDS)) == [FLOATS] * 3
    )


@pytest.mark.parametrize("driver", ["any", pytest.param("real", marks=needs_features)])
def test_a_gemm_of_one_tile_takes_one_work_item(gpu, driver):
    feeds = {"a": rand(4, 1030, dtype="f2") / 32, "b": rand(1030, 4, dtype="f2")}
    ours = assert_matches(
        model("(float16[4, k] a, float16[k, 4] b) => (float16[4, 4] y) { y = MatMul(a, b) }"), feeds
    )
    assert [each.group_size for each in launches(ours) if "tiles" in each.name] == [1]


def test_a_last_vector_of_b_moves_back_until_there_is_no_room(gpu):
    feeds = [{"a": rand(2, 5, 11), "b": rand(2, 11, n)} for n in (13, 4, 6, 7, 3)]
    ours = assert_matches(untyped("y = MatMul(a, b)", feeds[0]), *feeds)
    assert compilations(ours) == 2


def test_rows_that_pass_from_one_line_and_image_to_the_next(gpu):
    feeds = [{"x": rand(n, 2, h, w)} for n, h, w in [(3, 5, 7), (5, 2, 2), (2, 9, 3)]]
    body = "c = Conv(x, u) y = Conv<pads=[1,2,0,1], strides=[2,1]>(c, w)"
    assert_matches(untyped(body, feeds[0], u=rand(8, 2, 1, 1), w=rand(6, 8, 3, 3) / 8), *feeds)


def test_exp_and_erf_are_within_a_few_roundings(gpu):
    extremes = [np.nan, np.inf, -np.inf, 0, 1e-30, -1e-20, 88.7, 88.8, 1e30, -1e30]
    x = np.float32([*np.linspace(-87, 88, 20_001), *np.linspace(-5, 5, 20_001), *extremes])
    ours = on_opencl(untyped("y = Exp(x) z = Erf(x)", {"x": x}, "y z", dynamic=False))
    exp, erf = ours.session.run(None, {"x": x})
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(exp, np.exp(x.astype(float)).astype("f4"), 2.5e-7)
    np.testing.assert_allclose(erf, [math.erf(each) for each in x], 1e-6)
    assert "kernels/preludes/lean_exp" in launches(ours)[0].preludes


def test_quotients_and_roots_are_correctly_rounded(gpu):
    a, b = (np.abs(rand(50_000, seed=n)) * 10 ** rand(50_000, seed=n + 2) for n in range(2))
    a[:4], b[:4] = (np.inf, 0, 1, 3), (2, 5, 0, np.inf)
    feeds = {"a": a, "b": b}
    ours = on_opencl(untyped("y = Div(a, b) z = Sqrt(a)", feeds, "y z", dynamic=False))
    with np.errstate(divide="ignore"):
        np.testing.assert_array_equal(ours.session.run(None, feeds), [a / b, np.sqrt(a)])


@needs_features
def test_halves(gpu, each_tile):
    ours = assert_nearly_matches(untyped(BODY, FEEDS, "y z", **WEIGHTS), FEEDS, precision="fp16")
    assert arithmetics(ours).count(HALVES) == 2 and compilations(ours) == 1


@needs_features
def test_a_long_sum_of_halves(gpu):
    feeds = {"x": np.full((5, 40_000), 0.125, np.float32)}
    ours = on_opencl(
        untyped("y = MatMul(x, w)", feeds, w=np.ones((40_000, 9), "f4")), precision="fp16"
    )
    assert (ours.session.run(None, feeds)[0] == 5000).all() and arithmetics(ours) == [HALVES]


@needs_features
@pytest.mark.parametrize(
    ("x", "w", "family"),
    [
        (1, 1, HALVES),
        (0, 1, HALVES),
        (300, 300, FLOATS),
        (1e5, 1, FLOATS),
        (1e-3, 1e-3, FLOATS),
        (1e-7, 1e-4, FLOATS),
    ],
)
@pytest.mark.warns("too large or too small")
def test_sums_beyond_the_range_of_halves_are_done_again_in_float32(x, w, family, gpu):
    feeds = {"x": rand(9, 32) * np.float32(x)}
    proto = untyped("y = MatMul(x, w)", feeds, w=rand(32, 8) * np.float32(w))
    assert arithmetics(assert_nearly_matches(proto, feeds, precision="fp16")) == [family]


@needs_features
def test_a_float16_model_multiplies_in_halves_only_if_asked_to(gpu):
    feeds = {"x": rand(9, 32, dtype="f2")}
    proto = untyped("y = MatMul(x, w)", feeds, w=rand(32, 8, dtype="f2"))
    assert arithmetics(assert_matches(proto, feeds)) == [FLOATS]
    assert arithmetics(assert_nearly_matches(proto, feeds, fast_math="on")) == [HALVES]


def levels(dtype, *shape, seed=0):
    return ints(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, *shape, dtype=dtype, seed=seed)


# Either runs, so the real instructions are tested where the driver has them.
on_any_driver = pytest.mark.parametrize(
    "driver", ["any", pytest.param("real", marks=needs_features)]
)


@on_any_driver
@pytest.mark.parametrize("a", [np.uint8, np.int8])
@pytest.mark.parametrize("b", [np.uint8, np.int8])
def test_bytes_with_zero_points_are_exact(a, b, gpu, driver):
    """Against integers, since the CPU provider's sums of pairs can saturate."""
    feeds, w, zeros = (
        {"x": levels(a, 3, 7, 44), "z": levels(a)},
        levels(b, 44, 9),
        levels(b, 9, seed=1),
    )
    ours = on_opencl(
        untyped("y = MatMulInteger(x, w, z, zeros)", feeds, dynamic=False, w=w, zeros=zeros)
    )
    expected = (feeds["x"].astype(int) - feeds["z"]) @ (w.astype(int) - zeros)
    np.testing.assert_array_equal(ours.session.run(None, feeds)[0], expected)
    assert arithmetics(ours) == [BYTES]


def quantised_convolution(dtype, channels=32):
    """Its scales are powers of two, so the result is exact."""
    body = """p = Conv(x, u) q = QuantizeLinear(p, s, z) a = DequantizeLinear(q, s, z)
              k = DequantizeLinear<axis=0>(w, scales) y = Conv<pads=[1,2,1,0], strides=[1,2]>(a, k)"""
    feeds = [{"x": ints(-9, 9, n, 2, h, 7, dtype="f4")} for n, h in [(2, 5), (3, 4)]]
    weights = {
        "u": ints(-3, 4, channels, 2, 1, 1, dtype="f4"),
        "w": levels(np.int8, 10, channels, 3, 3),
        "scales": 2.0 ** ints(-9, -5, 10, dtype="f4"),
    }
    return untyped(body, feeds[0], s=np.float32(0.5), z=dtype(77), **weights), feeds


@pytest.mark.slow
@on_any_driver
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_quantised_convolution_pads_with_its_zero_point(dtype, gpu, each_tile, driver):
    proto, feeds = quantised_convolution(dtype)
    assert arithmetics(assert_matches(proto, *feeds)) == [FLOATS, BYTES]


@pytest.mark.parametrize("gpu", ["mali-g610-libmali"], indirect=True)
@pytest.mark.parametrize("channels", [12, 6])
def test_arms_own_dot_product_and_channels_that_fill_no_word(channels, gpu):
    proto, feeds = quantised_convolution(np.uint8, channels)
    ours = assert_matches(proto, *feeds)
    assert arithmetics(ours)[-1] == BYTES
    assert "arm_dot(" in launches(ours)[-1].source


def test_qualcomms_own_dot_product(become, pretend):
    become("adreno-660-qualcomm")
    pretend(extensions=("cl_qcom_dot_product8",), vendor_id=0x5143)
    proto, feeds = quantised_convolution(np.uint8)
    assert "qcom_dot8_acc(" in launches(assert_matches(proto, *feeds))[-1].source


@pytest.mark.parametrize("ways", [2, 3, 6])
@pytest.mark.parametrize("kind", ["floats", "bytes"])
def test_split_k(kind, ways, gpu, monkeypatch):
    ranked = selection.ranked

    def split(*arguments):
        choices = ranked(*arguments)
        return [each for each in choices if each[0].split_k == ways] or choices

    monkeypatch.setattr(selection, "ranked", split)
    feeds = {"x": rand(2, 96, 5, 7), "a": rand(3, 9, 96)}
    body = "c = Conv<pads=[1,1,1,1]>(x, w) y = Relu(c) z = MatMul(a, v)"
    weights = {"w": rand(10, 96, 3, 3) / 30, "v": rand(3, 96, 13) / 10}
    if kind == "bytes":
        feeds = {name: ints(0, 256, *x.shape, dtype=np.uint8) for name, x in feeds.items()}
        # With larger weights the CPU provider saturates, unless it has VNNI.
        weights = {name: ints(-63, 64, *w.shape, dtype=np.int8) for name, w in weights.items()}
        body = "y = ConvInteger<pads=[1,1,1,1]>(x, w) z = MatMulInteger(a, v)"
    ours = assert_matches(untyped(body, feeds, "y z", dynamic=False, **weights), feeds)
    assert [each.split_k for each in plans(ours)[-1].choices.values()] == [ways] * 2


@pytest.mark.falls_back
@pytest.mark.parametrize("fault", [lambda text: text.replace(".s3)", ".s2)", 1), lambda _: "junk"])
def test_a_family_that_fails_its_self_test_is_left_out_and_not_tested_again(
    fault, gpu, monkeypatch, caplog, tmp_path
):
    right = arithmetic.DotProducts.multiply_add
    monkeypatch.setattr(arithmetic.DotProducts, "multiply_add", lambda *a: fault(right(*a)))
    proto, feeds = quantised_convolution(np.uint8)
    for _ in range(2):
        caplog.clear()
        assert BYTES not in arithmetics(assert_matches(proto, *feeds, cache_dir=tmp_path))
        warnings = [message for message in caplog.messages if message.startswith(REFUSED)]
        assert warnings and all(f"{BYTES} failed its test" in each for each in warnings)
        monkeypatch.setattr(self_test, "run_test", None)


@pytest.mark.falls_back
def test_vector_tiles_that_the_driver_cannot_build_give_way_to_generic_ones(gpu, monkeypatch):
    monkeypatch.setattr(arithmetic.Arithmetic, "multiply_add", lambda *_: "junk")
    feeds = {"x": rand(21, 40), "b": rand(40, 16)}
    assert families(assert_matches(untyped("y = MatMul(x, b)", feeds), feeds)) == ["register_tiles"]


on_adreno = pytest.mark.parametrize("gpu", ["adreno-660"], indirect=True)


def weights_of(ours):
    return ours.provider.partitions[0].executables[-1].weights


@on_adreno
def test_only_weights_within_the_limit_are_read_through_images(gpu, monkeypatch):
    monkeypatch.setattr(Device, "query", lambda _, name: {"image_max_buffer_size": 6000}[name])
    feeds = {"x": rand(21, 43), "b": rand(43, 16)}
    body = "y = MatMul(x, small) z = MatMul(x, large) u = MatMul(x, b)"
    proto = untyped(body, feeds, "y z u", small=rand(43, 13), large=rand(43, 600))
    ours = assert_matches(proto, feeds)
    assert sorted(families(ours)) == ["image_tiles", "vector_tiles", "vector_tiles"]
    assert sorted(weight.texels for weight in weights_of(ours)) == [0, 43 * 16 // 4]


@on_adreno
def test_an_image_takes_no_memory_of_its_own(gpu):
    feeds = {"x": rand(21, 40)}
    ours = assert_matches(untyped("y = MatMul(x, w)", feeds, w=rand(40, 16)), feeds)
    ((image, allocation),) = weights_of(ours).items()
    store = ours.provider.partitions[0].state.weights
    assert image.texels and store.upload(replace(image, texels=0), None) is allocation


def refuse_image(*_, **__):
    cl.Buffer(select_device(None).context, cl.mem_flags.READ_ONLY, 0)


@on_adreno
@pytest.mark.falls_back
@pytest.mark.parametrize(
    "fault", [(cl, "create_image", refuse_image), (cl.channel_order, "RGBA", cl.channel_order.R)]
)
def test_images_that_are_refused_or_wrong_give_way_to_buffers(
    fault, gpu, monkeypatch, caplog, tmp_path
):
    monkeypatch.setattr(*fault)
    feeds = {"x": rand(21, 40)}
    proto = untyped("y = MatMul(x, w)", feeds, w=rand(40, 16))
    assert families(assert_matches(proto, feeds, cache_dir=tmp_path)) == ["vector_tiles"]
    assert "image_tiles failed its test" in caplog.text


def fused_attention(ours):
    return [[each.name.rpartition("_")[0] for each in plan.launches] for plan in plans(ours)]


@pytest.mark.parametrize(("head_size", "width"), [(4, 4), (32, 32), (12, 44), (8, 256)])
def test_attention_at_the_edges_of_its_tiles(head_size, width, gpu):
    """The later inputs have fewer than a work-item's four queries or keys."""
    lengths = [(9, 10), (35, 11), (8, 13), (13, 3), (3, 13)]
    feeds = [attention_feeds(2, 3, *each, head_size, width) for each in lengths]
    proto = untyped(ATTENTION.format("", "p"), feeds[0], scale=np.float32(0.25))
    for value in proto.graph.input[:3]:
        value.type.tensor_type.shape.dim[3].dim_value = feeds[0][value.name].shape[3]
    assert fused_attention(assert_matches(proto, *feeds))[0] == ["vector_attention"]


def test_attention_over_many_keys(gpu):
    assert fused_attention(assert_exact(*attention(9, 300_007))) == [["vector_attention"]]


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_causal_attention_with_shared_heads_and_a_past(dtype, gpu):
    shapes = {"q": (4, 70), "k": (2, 70), "v": (2, 70), "pk": (2, 33), "pv": (2, 33)}
    feeds = {n: rand(1, *s, 16, seed=i, dtype=dtype) for i, (n, s) in enumerate(shapes.items())}
    body = 'y, nk, nv = Attention<is_causal=1>(q, k, v, "", pk, pv)'
    ours = assert_matches(untyped(body, feeds, "y nk nv", opset=23, dynamic=False), feeds)
    assert "vector_attention" in fused_attention(ours)[0]


def test_attention_of_rotated_queries(gpu):
    body = """y, nk, nv = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1>(
                  q, k, v, pk, pv, last, total, cos, sin)"""
    shapes = {"q": (1, 34, 64), "k": (1, 34, 32), "v": (1, 34, 32)}
    shapes |= dict.fromkeys(("pk", "pv"), (1, 2, 7, 16))
    feeds = {name: rand(*shape, seed=n) for n, (name, shape) in enumerate(shapes.items())}
    feeds |= {"last": np.int32([40]), "total": np.array(41, np.int32)}
    tables = {"cos": np.cos(rand(41, 8)), "sin": np.sin(rand(41, 8))}
    proto = untyped(body, feeds, "y nk nv", dynamic=False, **tables)
    for value in proto.graph.input[:3]:
        value.type.tensor_type.shape.dim[1].dim_param = "length"
    ours = assert_matches(proto, feeds)
    assert any("query_tile" in launch.source for launch in launches(ours))
