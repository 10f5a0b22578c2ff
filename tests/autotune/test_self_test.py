"""Families prove themselves on a device that we never tried."""

import re

import numpy as np
import pytest

from armnn_ep import targets
from armnn_ep.autotune import harness, samples, self_test
from armnn_ep.compiler import compile_plan
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.kernels.attention import scaffold
from armnn_ep.kernels.gemm import matrix_vector
from tests.support import PROFILES, assert_matches, ints, on_opencl, plans, rand, untyped


@pytest.mark.slow
@pytest.mark.parametrize("described", targets.described_devices())
def test_each_sample_reaches_its_family(described):
    device, query = targets.described_device(described)
    target = targets.target_for(device, Settings(fast_math=True), query)
    for family, test in self_test.tests_of(target).items():
        case, alone = test.case(), self_test.for_samples(target, test.operand_type, family)
        assert family in compile_plan(case.graph, case.samples, alone)[0].families


def attention(queries):
    feeds = {name: rand(1, 2, n, 16) for name, n in zip("qkv", (queries, 33, 33), strict=True)}
    return untyped("y = Attention(q, k, v)", feeds, opset=23, dynamic=False), feeds


def four_bits():
    feeds, weights = {"x": rand(1, 64)}, ints(0, 256, 48, 2, 16, dtype=np.uint8)
    body = "y = com.microsoft.MatMulNBits<K=64, N=48, bits=4, block_size=32>(x, w, s)"
    return untyped(body, feeds, w=weights, s=rand(48, 2) / 16), feeds


@pytest.mark.falls_back
@pytest.mark.parametrize(
    ("family", "module", "right", "wrong", "sample"),
    [
        ("flash_attention", scaffold, r"\bexp\(", "exp2(", attention(40)),
        ("flash_decoding", scaffold, r"\bexp\(", "exp2(", attention(1)),
        ("matrix_vector", matrix_vector, r"\+=", "-=", four_bits()),
    ],
    ids=lambda each: each if isinstance(each, str) and "_" in each else "",
)
def test_a_miscompiled_family_is_left_out(
    family, module, right, wrong, sample, pretend, monkeypatch, tmp_path
):
    pretend(**PROFILES["desktop"] | {"vendor_id": 0})
    assert family in plans(assert_matches(*sample))[-1].families
    render = module.render

    def miscompiled(*arguments, **values):
        lines = render(*arguments, **values).splitlines()
        return "\n".join(n if "for (" in n else re.sub(right, wrong, n) for n in lines)

    monkeypatch.setattr(module, "render", miscompiled)
    assert family not in plans(assert_matches(*sample, cache_dir=tmp_path))[-1].families


def test_one_element_that_is_off_by_one_fails_even_in_float16():
    state = on_opencl(*four_bits()[:1]).provider.partitions[0].state
    case = samples.gemms("float16", self_test.SHAPES[:1])
    target = self_test.for_samples(state.target, "float16")
    assert isinstance(harness.measure(state, case, [target])[0], harness.Timing)
    case.expected[0][3, 5] += 1
    assert harness.measure(state, case, [target])[0].kind == "wrong"
