"""Scatters that sort, the FFT, separable pools and Col2Im, against their plain definitions."""

import numpy as np
import pytest

from tests.support import (
    assert_matches,
    i64,
    ints,
    launches,
    matches,
    model,
    on_opencl,
    plans,
    rand,
    untyped,
)

pytestmark = pytest.mark.usefixtures("every_schedule")


def whole_numbers(*shape):
    """Their sums are exact in any order."""
    return ints(-9, 9, *shape).astype(np.float32)


@pytest.mark.parametrize("reduction", ["add", "max"])
def test_scattered_slices_have_one_plan_for_all_counts(reduction):
    def feeds(slices, count):
        at = ints(-slices, slices, count, 2) // [1, slices]
        return {"x": whole_numbers(slices, 2, 3), "i": at, "u": whole_numbers(count, 3)}

    body = f'y = ScatterND<reduction="{reduction}">(x, i, u)'
    ours = matches(body, feeds(2, 1500), feeds(40, 300), feeds(9, 2))
    assert len(plans(ours)) == 1


def test_scattered_elements_are_added_in_their_order():
    feeds = {"x": rand(3, 20, 2), "i": ints(-20, 20, 2, 200, 2), "u": rand(2, 200, 2) * 1e3}
    expected = feeds["x"].copy()
    for (a, n, b), place in np.ndenumerate(feeds["i"]):
        expected[a, place, b] += feeds["u"][a, n, b]
    ours = on_opencl(untyped('y = ScatterElements<axis=1, reduction="add">(x, i, u)', feeds))
    np.testing.assert_array_equal(ours.session.run(None, feeds)[0], expected)


@pytest.mark.parametrize(("reduction", "dtype"), [("add", "f4"), ("max", "i4"), ("mul", "i8")])
def test_many_updates_of_few_elements_need_no_sort(reduction, dtype):
    def feeds(count):
        updates = ints(0, 2, count, 2) * 2 - 1
        return {
            "x": ints(-9, 9, 5, 2, dtype=dtype),
            "i": ints(-5, 4, count, 1),
            "u": updates.astype(dtype),
        }

    kind = {"f4": "float", "i4": "int32", "i8": "int64"}[dtype]
    ends = f"({kind}[5,2] x, int64[n,1] i, {kind}[n,2] u) => ({kind}[5,2] y)"
    proto = model(f'{ends} {{ y = ScatterND<reduction="{reduction}">(x, i, u) }}')
    ours = assert_matches(proto, feeds(9000), feeds(3001))
    assert len(launches(ours)) <= 5


def test_scattered_elements_with_broadcast_indices():
    matches(
        's = Shape(u) e = Expand(i, s) y = ScatterElements<reduction="min">(x, e, u)',
        {"x": rand(9, 4), "i": ints(0, 9, 100, 1), "u": rand(100, 4)},
    )


def assert_transforms(ours, x, transform):
    """The CPU provider's own error grows with the length, so float64 decides."""
    expected = transform(x.astype(np.float64).view(np.complex128)[..., 0])
    actual = ours.session.run(None, {"x": x})[0].view(np.complex64)[..., 0]
    np.testing.assert_allclose(actual, expected, atol=2e-6 * abs(expected).max())


def test_dft_has_one_plan_for_all_lengths():
    ours = on_opencl(untyped("y = DFT(x)", {"x": rand(2, 8, 2)}))
    for length in (100, 2, 3, 64, 257):
        assert_transforms(ours, rand(2, length, 2), np.fft.fft)
    assert len(plans(ours)) == 1


@pytest.mark.parametrize("length", [400, 1024, 2051])
def test_inverse_dft_of_a_fixed_length(length):
    x = rand(1, length, 2)
    assert_transforms(
        on_opencl(untyped("y = DFT<inverse=1>(x)", {"x": x}, dynamic=False)), x, np.fft.ifft
    )


@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool", "LpPool"])
def test_a_large_pool_takes_a_pass_for_each_axis(kind):
    body = f"y = {kind}<kernel_shape=[17,19], pads=[8,9,8,3], strides=[1,1]>(x)"
    ours = matches(body, {"x": rand(1, 2, 20, 37)}, {"x": rand(1, 2, 3, 9)})
    assert len(launches(ours)) == 2


@pytest.mark.parametrize(
    ("block", "stride", "dilation"), [(4, 4, 1), (5, 2, 1), (3, 1, 2), (4, 3, 2), (2, 3, 1)]
)
def test_col2im(block, stride, dilation):
    image, pads = (11, 35), (1, 2)
    reach = (block - 1) * dilation + 1
    count = np.prod([(n + 2 * p - reach) // stride + 1 for n, p in zip(image, pads, strict=True)])
    attributes = f"strides={[stride] * 2}, dilations={[dilation] * 2}, pads={[*pads] * 2}"
    feeds = {"x": rand(1, 2 * block**2, count)}
    matches(f"y = Col2Im<{attributes}>(x, image, b)", feeds, image=i64(*image), b=i64(block, block))


def test_a_scan_in_runs_serves_any_length():
    feeds = [{"x": ints(-9, 9, n, 3)} for n in (1100, 2, 128, 129)]
    assert len(plans(matches("y = CumSum(x, zero)", *feeds, zero=np.int64(0)))) == 1


def test_a_softmax_in_parts_of_any_length():
    matches("y = Softmax(x)", {"x": rand(1, 9001)}, {"x": rand(1, 21)})
