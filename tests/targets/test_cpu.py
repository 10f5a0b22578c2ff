"""What a CPU does with bytes: VNNI where the host has it, and otherwise plain tiles."""

import pytest

from armnn_ep.runtime.devices import select_device
from armnn_ep.runtime.pocl import PLATFORM
from armnn_ep.targets import cpu
from armnn_ep.targets.cpu.int8_tiles import host_has_vnni
from tests.support import PROFILES, families, ints, matches
from tests.targets.int8_gemms import assert_multiplies_bytes, assert_takes_both_signs


@pytest.fixture(params=[16, 8])
def family(request, pretend):
    real = select_device(None).info
    lanes = min(request.param, real.vector_width)
    pretend(**PROFILES["cpu"] | {"vector_width": lanes})
    has_vnni = (real.kind, real.platform) == ("cpu", PLATFORM) and host_has_vnni(lanes)
    return "register_tiles_i8" if has_vnni else "register_tiles"


def test_bytes(family):
    assert_multiplies_bytes(family, k=300)
    assert_takes_both_signs(family, channels=12)


def test_channels_are_padded_to_whole_words(family):
    assert_takes_both_signs(family, channels=7)


def test_a_matrix_whose_rows_fill_no_word_takes_plain_tiles(family):
    feeds = {"a": ints(0, 256, 3, 301, dtype="u1")}
    ours = matches(
        "y = MatMulInteger(a, b)", feeds, dynamic=False, b=ints(-64, 64, 301, 9, dtype="i1")
    )
    assert families(ours) == ["register_tiles"]


def test_a_host_without_vnni(pretend, monkeypatch):
    pretend(**PROFILES["cpu"])
    monkeypatch.setattr(cpu, "host_has_vnni", lambda _: False)
    assert_multiplies_bytes("register_tiles", k=300)
