"""Weights beyond the device's largest buffer."""

import numpy as np
import pytest

from tests.engine.test_speculations import compilations
from tests.support import PROFILES, assert_matches, families, ints, plans, rand, untyped

LARGEST = 2**16


@pytest.fixture(params=["cpu", "mali"], autouse=True)
def small_buffers(request, pretend):
    pretend(**PROFILES[request.param] | {"max_buffer": LARGEST})


def check(body, *feeds, outputs="y", **weights):
    assert max(weight.nbytes for weight in weights.values()) > LARGEST
    proto = untyped(body, feeds[0], outputs, **weights)
    for value in proto.graph.input:  # Only the first axis varies.
        sizes = zip(value.type.tensor_type.shape.dim, feeds[0][value.name].shape, strict=True)
        for dim, size in list(sizes)[1:]:
            dim.dim_value = size
    return assert_matches(proto, *feeds)


def test_a_table_that_is_also_the_last_layer():
    feeds = [{"i": np.array(ids)} for ids in ([0, 383, 384, 767, 768, 1002, -1], [5, -1003])]
    body = "g = Gather(table, i) y = Gemm<transB=1>(g, table, bias)"
    ours = check(body, *feeds, outputs="y g", table=rand(1003, 32), bias=rand(1003))
    assert len(families(ours)) == 3 and len(plans(ours)) == 1


@pytest.mark.parametrize("shape", [(40, 900), (1000, 40), (2, 30, 500)])
def test_a_matmul_is_split_along_its_columns(shape):
    feeds = {"x": rand(2, 5, shape[-2])}
    ours = check("m = MatMul(x, w) y = Relu(m)", feeds, w=rand(*shape) / 8)
    assert len(families(ours)) == 3


def test_a_weight_on_the_left():
    check("y = MatMul(w, x)", {"x": rand(40, 3)}, w=rand(1000, 40))


@pytest.mark.parametrize("groups", [1, 2])
def test_a_convolution(groups):
    body = f"y = Conv<pads=[1,1,1,1], group={groups}>(x, w)"
    check(body, {"x": rand(2, 16 * groups, 4, 5)}, w=rand(150, 16, 3, 3) / 12)


def test_quantised_weights():
    body = """y = com.microsoft.MatMulNBits<K=256, N=600, bits=4, block_size=32>(x, bits, scales)
              d = DequantizeLinear<axis=1>(bytes, steps) z = Gemm(x, d)"""
    weights = {
        "bits": ints(0, 256, 600, 8, 16, dtype="u1"),
        "scales": rand(600, 8) / 64,
        "bytes": ints(-128, 128, 256, 300, dtype="i1"),
        "steps": np.abs(rand(300)) / 1024,
    }
    check(body, {"x": rand(3, 256)}, outputs="y z", **weights)


def test_a_node_whose_result_is_too_large_too_stays_on_the_cpu():
    feeds = {"x": rand(1, 32), "z": rand(3)}
    proto = untyped("y = Add(x, w) r = Relu(z)", feeds, "y r", dynamic=False, w=rand(1000, 32))
    assert_matches(proto, feeds, left_to_cpu=["Add"])


@pytest.mark.caches_plans
def test_a_cached_plan_cuts_the_weight_again(tmp_path):
    feeds = {"x": rand(5, 40)}
    for seed, count in enumerate((1, 0)):
        proto = untyped("y = MatMul(x, w)", feeds, w=rand(40, 900, seed=seed) / 8)
        assert compilations(assert_matches(proto, feeds, cache_dir=tmp_path)) == count
