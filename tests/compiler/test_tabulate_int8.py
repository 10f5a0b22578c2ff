"""Arithmetic from one byte to another, which becomes a table or nothing."""

import numpy as np
import pytest

from tests.support import assert_matches, i64, launches, untyped

EVERY_BYTE = np.arange(256).reshape(8, 32)
SCALES = {"a": np.float32(0.0437), "b": np.float32(0.0211), "c": np.float32(1 / 255)}
SWISH = """s = Sigmoid(f)  q = QuantizeLinear(s, c, low)  d = DequantizeLinear(q, c, low)"""


def source_of(body, dtype=np.int8, **more):
    """`body` leads from the float `f` to the float `g`, between quantisers."""
    feeds = {"x": EVERY_BYTE.astype(dtype)} | more
    zeros = {"z": dtype(101), "low": dtype(np.iinfo(dtype).min)}
    whole = f"f = DequantizeLinear(x, a, z)  {body}  y = QuantizeLinear(g, b, z)"
    constants = {name: value for name, value in (SCALES | zeros).items() if name not in more}
    ours = assert_matches(untyped(whole, feeds, dynamic=False, **constants), feeds)
    return "".join(launch.source for launch in launches(ours))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_swish_between_quantisers_is_one_table(dtype, every_schedule):
    source = source_of(f"{SWISH}  g = Mul(f, d)", dtype)
    assert "exp(" not in source and "rint(" not in source


@pytest.mark.parametrize("function", ["Tanh", "Gelu", "Softplus", "Elu"])
def test_other_activations_and_the_views_around_them(function):
    assert "rint(" not in source_of(f"t = Transpose(f)  g = {function}(t)")


def test_a_function_of_two_bytes_is_left_alone():
    body = f"{SWISH}  t = Transpose<perm=[1,0]>(d)  r = Reshape(t, shape)  g = Mul(f, r)"
    assert "rint(" in source_of(f"shape = Constant<value_ints=[8,32]>()  {body}")


def test_a_scale_that_is_fed_is_left_alone():
    assert "exp(" in source_of("g = Sigmoid(f)", a=np.array(0.0437, np.float32))


def test_a_quantiser_that_undoes_a_dequantiser_is_dropped():
    feeds = {"x": EVERY_BYTE.astype(np.int8)}
    body = """f = DequantizeLinear(x, a, z)  t = Tile(f, twice)  y = QuantizeLinear(t, a, z)"""
    ours = assert_matches(untyped(body, feeds, a=SCALES["a"], z=np.int8(5), twice=i64(2, 1)), feeds)
    assert not any("rint(" in launch.source for launch in launches(ours))
