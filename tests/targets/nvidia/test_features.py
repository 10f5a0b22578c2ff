"""What is used on which card and driver, and what is given up when the driver refuses."""

import dataclasses

import pytest

from armnn_ep.ir.errors import KernelRefused
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.runtime import pocl
from armnn_ep.targets import described_device, target_for
from armnn_ep.targets.nvidia import sm_90a
from armnn_ep.targets.nvidia.features import PLATFORM, Feature
from tests.compiler.passes import compiled
from tests.support import rand, untyped

AMPERE = Feature.MMA | Feature.MEGAKERNELS


def card(capability=(9, 0), name=None, **changes):
    device, _ = described_device("h100")
    answers = dict(
        zip(("compute_capability_major_nv", "compute_capability_minor_nv"), capability, strict=True)
    )
    return target_for(
        dataclasses.replace(device, **changes), Settings(half=True), answers.get, name
    )


@pytest.mark.parametrize(
    ("capability", "platform", "driver", "expected"),
    [
        ((9, 0), PLATFORM, "570.86.15", AMPERE | Feature.WGMMA | Feature.TMA),
        ((9, 0), PLATFORM, "535.1", AMPERE | Feature.WGMMA),
        ((9, 0), PLATFORM, "unknown", AMPERE | Feature.WGMMA),
        ((12, 0), PLATFORM, "570.86.15", AMPERE),
        ((7, 5), PLATFORM, "570.86.15", Feature.NONE),
        ((9, 0), pocl.PLATFORM, "6.0+debian", Feature.NONE),
    ],
)
def test_ptx_needs_the_card_and_nvidias_own_driver(capability, platform, driver, expected):
    assert card(capability, platform=platform, driver=driver).features == expected


def test_features_are_given_up_one_by_one():
    target, seen = card(), []
    while target:
        seen.append([family.name for family in target.gemm_families])
        target = target.after_refusal(KernelRefused(""))
    assert [len(names) for names in seen] == [6, 5, 4, 4, 1, 1, 1]
    assert seen[-3:] == [["local_tiles"], ["vector_tiles"], ["register_tiles"]]


@pytest.mark.parametrize(("name", "has_ptx"), [(None, True), ("generic", False)])
def test_the_generic_target_uses_no_ptx(name, has_ptx):
    feeds = {"x": rand(512, 256)}
    proto = untyped("h = MatMul(x, w) y = Softmax(h)", feeds, w=rand(256, 256))
    assert ("asm" in compiled(proto, feeds, card(name=name)).source) == has_ptx


PTX = b".version 8.5\n.target sm_90, texmode_independent\ntrap; // sm_90a wgmma.fence;\n"


def test_ptx_is_patched_for_hopper():
    assert (
        sm_90a.patched(PTX) == b".version 8.5\n.target sm_90a, texmode_independent\nwgmma.fence;\n"
    )


@pytest.mark.parametrize(
    "binary",
    [PTX.replace(b"sm_90,", b"sm_100,"), PTX + b"trap;\t// sm_90a wgmma;", PTX[:49], b"\x7fELF"],
)
def test_a_binary_that_the_patch_does_not_fit_is_refused(binary):
    with pytest.raises(KernelRefused):
        sm_90a.patched(binary)
