"""Which features and families a device gets. Nothing is built."""

from dataclasses import replace

import numpy as np
import pytest

from armnn_ep import targets
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.targets.intel.features import Feature
from tests.compiler.passes import compiled
from tests.support import ints, rand, untyped


def target_of(name, without=None, **changes):
    device, query = targets.described_device(name)
    kept = tuple(each for each in device.extensions if not (without and without in each))
    return targets.target_for(replace(device, extensions=kept, **changes), Settings(), query)


def launch_for(target, x, w):
    body = f"y = {'MatMul' if x.dtype.kind == 'f' else 'MatMulInteger'}(x, w)"
    plan = compiled(untyped(body, {"x": x}, w=w), {"x": x}, target).plan
    return next(launch for launch in plan.launches if launch.choice)


def families_of(target):
    """For float32, float16 and bytes."""
    operands = [(rand(512, 512, dtype=t), rand(512, 256, dtype=t)) for t in ("f4", "f2")]
    operands.append((ints(0, 9, 512, 512, dtype=np.uint8), ints(0, 9, 512, 256, dtype=np.int8)))
    return [launch_for(target, *pair).family for pair in operands]


def test_compute_units_are_xe_cores_under_either_driver():
    assert target_of("intel-xe").device.compute_units == 6
    assert target_of("intel-arc").device.compute_units == 32
    assert target_of("intel-battlemage").device.compute_units == 20
    assert target_of("intel-xe-rusticl").device.compute_units == 6


@pytest.mark.parametrize(
    ("name", "without", "features"),
    [
        ("intel-arc", None, ~Feature.WIDE_XMX),
        ("intel-arc", "split_matrix", ~Feature.WIDE_XMX),  # as Arrow Lake-H
        ("intel-battlemage", None, ~(Feature.XMX | Feature.SIMD8)),
        ("intel-xe", None, Feature.SIMD8 | Feature.DP4A | Feature.SUB_GROUPS),
        ("intel-xe", "dot_product", Feature.SIMD8 | Feature.SUB_GROUPS),
        ("intel-arc", "cl_intel", Feature.NONE),
    ],
)
def test_features_come_from_extensions(name, without, features):
    target = target_of(name, without)
    assert target.features == features
    assert ("CL3.0" in target.build_options) == (without != "dot_product")


def test_features_are_given_up_one_by_one():
    target, found = target_of("intel-arc"), []
    while target:
        found.append(families_of(target))
        target = target.without_a_feature()
    assert found == [
        ["sub_group_fma", "xmx_f16", "xmx_i8"],
        ["sub_group_fma", "sub_group_fma", "sub_group_dp4a"],
        ["sub_group_fma", "sub_group_fma", "sub_group_dp4a"],
        ["sub_group_fma", "sub_group_fma", "local_tiles"],
        ["local_tiles", "local_tiles", "dot4_i8"],
        ["local_tiles"] * 3,
        ["vector_tiles"] * 3,
        ["register_tiles"] * 3,
    ]


def test_under_rusticl_it_gets_local_tiles_and_dot_products():
    assert families_of(target_of("intel-xe-rusticl")) == ["local_tiles", "local_tiles", "dot4_i8"]


@pytest.mark.parametrize("name", ["intel-xe", "intel-arc", "intel-battlemage"])
@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize("rows", [1, 200])
def test_weights_are_read_in_blocks(name, dtype, rows):
    launch = launch_for(target_of(name), rand(rows, 256, dtype=dtype), rand(256, 99, dtype=dtype))
    assert "intel_sub_group_block_read" in launch.source


def quantising_plan(target):
    body = "q, s, z = DynamicQuantizeLinear(x) y = MatMulInteger(q, w, z)"
    feeds, w = {"x": rand(128, 384)}, ints(0, 9, 384, 1536, dtype=np.int8)
    return compiled(untyped(body, feeds, w=w), feeds, target).plan


@pytest.mark.parametrize("name", ["intel-xe", "intel-arc", "intel-xe-rusticl"])
def test_an_operand_is_quantised_before_the_gemm(name):
    (gemm,) = (each for each in quantising_plan(target_of(name)).launches if "gemm_" in each.name)
    assert "global const uchar *restrict" in gemm.source


def test_packed_tiles_have_no_more_sums_than_float_ones():
    packed, floats = target_of("intel-xe-rusticl").gemm_families
    most = [max(t.subtile_rows * t.subtile_columns for t in f.tiles) for f in (packed, floats)]
    assert most == [16, 16]
