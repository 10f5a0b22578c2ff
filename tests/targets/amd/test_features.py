"""What each GPU and driver is taken for. Nothing is built."""

import dataclasses

import numpy as np
import pytest

from armnn_ep import targets
from armnn_ep.ir.plans.settings import Settings
from tests.compiler.passes import compiled
from tests.support import ints, rand, untyped

PLAIN = ["packed_f16", "local_tiles"]
DOTS = ["dot2_f16", "packed_f16", "dot4_i8", "local_tiles"]


def target_of(described, **changes):
    device, query = targets.described_device(described)
    return targets.target_for(dataclasses.replace(device, **changes), Settings(), query)


def names(target):
    return [family.name for family in target.gemm_families]


@pytest.mark.parametrize(
    ("name", "units", "expected"),
    [
        ("gfx803", 36, PLAIN),
        ("gfx906:sramecc+:xnack-", 36, DOTS),
        ("gfx90a", 36, DOTS),
        ("gfx90c:xnack-", 36, PLAIN),
        ("gfx1010:xnack-", 72, PLAIN),
        ("gfx1012", 72, DOTS),
        ("gfx1030", 72, DOTS),
        ("gfx1103", 72, ["wmma_f16", "wmma_i8", *DOTS]),
        ("gfx1151", 72, ["wmma_f16", "wmma_i8", *DOTS]),
        ("gfx1201", 72, ["wmma_f16", "wmma_i8", *DOTS]),
        ("Ellesmere", 36, PLAIN),
    ],
)
def test_rocm(name, units, expected):
    target = target_of("amd-rdna2", name=name)
    assert (target.device.compute_units, names(target)) == (units, expected)


def test_rusticl_has_lds_packed_halves_and_khronos_dot_products():
    target = target_of("amd-rdna3-rusticl")
    assert (target.device.compute_units, names(target)) == (96, DOTS[1:])
    assert target.stages_operands and target.attention_families


def test_features_are_given_up_one_by_one():
    target, seen = target_of("amd-rdna3"), []
    while target := target.without_a_feature():
        seen.append((names(target), bool(target.int8_operands)))
    assert seen == [
        (DOTS, True),
        (DOTS[1:], True),
        (PLAIN, False),
        (["local_tiles"], False),
        (["vector_tiles"], False),
        (["register_tiles"], False),
    ]


@pytest.mark.parametrize(
    ("rows", "dtype", "family"),
    [
        (2048, "f2", "wmma_f16"),
        (1, "f2", "matrix_vector"),
        (9, "f2", "dot2_f16"),
        (2048, "i1", "wmma_i8"),
        (1, "i1", "dot4_i8"),
        (2048, "f4", "local_tiles"),
    ],
)
def test_what_rdna3_chooses(rows, dtype, family):
    is_byte = dtype == "i1"
    x, w = (
        ints(-9, 9, *shape, dtype=dtype) if is_byte else rand(*shape, dtype=np.dtype(dtype))
        for shape in ((rows, 2048), (2048, 1024))
    )
    proto = untyped(f"y = MatMul{'Integer' * is_byte}(x, w)", {"x": x}, w=w)
    result = compiled(proto, {"x": x}, target_of("amd-rdna3"))
    assert [each.family for each in result.plan.choices.values()] == [family]
    assert "volatile" not in result.source  # It would put the totals in scratch memory.
