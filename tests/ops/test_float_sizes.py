"""Float arithmetic on sizes: one Plan for all sizes, rounded as the CPU provider rounds it."""

import numpy as np
import pytest

from tests.support import assert_matches, f32, i64, model, plans, rand

IMAGES = [{"x": rand(1, 2, 30 + 7 * n, 75 - 5 * n)} for n in range(9)]
RESIZES = {
    "0.8": ("y = Resize<mode='linear'>(x, , k)", f32(1, 1, 0.8, 0.8)),
    "a seventh": ("y = Resize(x, , k)", f32(1, 1, 1 / 7, 1 / 7)),
    "policy": (
        "y = Resize<mode='linear', axes=[2,3], keep_aspect_ratio_policy='not_smaller'>(x, , , k)",
        i64(51, 51),
    ),
    "shorter side": (
        "s = Shape<start=2>(x) f = Cast<to=1>(s) m = ReduceMin(f) r = Div(k, m) p = Mul(f, r)"
        "n = Cast<to=7>(p) y = Resize<mode='linear', axes=[2,3]>(x, , , n)",
        f32(51),
    ),
    "scales from the shape": (
        "s = Shape<start=2>(x) f = Cast<to=1>(s) r = Div(k, f) y = Resize<axes=[2,3]>(x, , r)",
        f32(41, 53),
    ),
}


@pytest.mark.parametrize("name", RESIZES)
def test_a_resize_has_one_plan_for_all_sizes(name):
    body, k = RESIZES[name]
    text = "(float[1,2,h,w] x) => (float[1,2,a,b] y) {" + body.replace("'", '"') + "}"
    assert len(plans(assert_matches(model(text, k=k), *IMAGES))) == 1


@pytest.mark.parametrize("mode", ["half_pixel", "tf_half_pixel_for_nn"])
def test_scales_that_are_fed_are_not_pinned(mode):
    attributes = f'coordinate_transformation_mode="{mode}", nearest_mode="round_prefer_ceil"'
    text = f"(float[1,2,h,w] x, float[4] k) => (float[1,2,a,b] y) {{ y = Resize<{attributes}>(x, roi, k) }}"
    feeds = [IMAGES[0] | {"k": f32(1, 1, k, 1.7)} for k in (0.7, 1, 2, 1 / 3, 2.9)]
    assert len(plans(assert_matches(model(text, 11, roi=f32()), *feeds))) == 1


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_nor_are_those_of_opset_10(mode):
    text = f'(float[1,2,h,w] x, float[4] k) => (float[1,2,a,b] y) {{ y = Resize<mode="{mode}">(x, k) }}'
    feeds = [IMAGES[0] | {"k": f32(1, 1, k, 1.7)} for k in (0.7, 1, 2, 1 / 3, 2.9)]
    assert len(plans(assert_matches(model(text, 10), *feeds))) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_float_range_has_one_plan(dtype):
    kind = "float" if dtype == np.float32 else "double"
    text = f"({kind} a, {kind} b, {kind} d) => ({kind}[n] y) {{ y = Range(a, b, d) }}"
    ranges = [(0, 1, 0.1), (0.3, 0.9, 0.2), (0.1, 0.4, 0.1), (5, -1, -0.7), (2, 1, 0.5)]
    feeds = [dict(zip("abd", (np.array(v, dtype) for v in r), strict=True)) for r in ranges]
    assert len(plans(assert_matches(model(text), *feeds))) <= 2  # one for each sign of the count


@pytest.mark.parametrize(
    "steps",
    [
        "p = Mul(f, k) r = Ceil(p)",
        "p = Mul(f, k) r = Floor(p)",
        "p = Div(f, two) r = Round(p)",
        "p = Div(f, two) r = Ceil(p)",
        "p = Sub(f, two) r = Div(p, two)",
        "p = Mul(f, k) q = Sub(f, p) r = Abs(q)",
        "p = Sqrt(f) q = Mul(p, p) r = Max(q, k)",
        "p = Div(k, f) q = Neg(p) u = Div(two, q) r = Neg(u)",
        "p = Add(f, k) h = Cast<to=10>(p) r = Cast<to=1>(h)",
        "p = Cast<to=11>(f) d = Cast<to=11>(k) r = Mul(p, d)",
    ],
)
def test_the_size_program_rounds_as_the_cpu_provider_does(steps):
    body = f"s = Shape(x) f = Cast<to=1>(s) {steps} n = Cast<to=7>(r) m = ReduceMax(x) y = Expand(m, n)"
    proto = model("(float[n] x) => (float[m] y) {" + body + "}", k=f32(0.1), two=f32(2))
    feeds = [{"x": rand(n)} for n in (*range(10, 131), 2049, 3001, 4099, 7000)]
    assert len(plans(assert_matches(proto, *feeds))) == 1
