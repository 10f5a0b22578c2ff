"""The tiles and attention kernels that need no extension, and so run on any driver."""

import numpy as np
import pytest

from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.kernels.gemm.local_tiles import LocalTiles
from armnn_ep.targets.intel import costs
from tests.kernels.test_gemm_schedules import BODY, FEEDS, WEIGHTS
from tests.kernels.test_kernels import ATTENTION, attention_feeds
from tests.kernels.test_long_sums import assert_exact, attention
from tests.support import assert_matches, families, launches, untyped


@pytest.fixture(autouse=True)
def without_extensions(impersonate):
    impersonate("intel-xe", extensions=())


def assert_fused(ours, queries):
    (launch,) = launches(ours)
    assert ("Flash decoding" if queries < 8 else "FlashAttention") in launch.source
    assert "volatile" not in launch.source


@pytest.mark.slow
@pytest.mark.parametrize("tile", costs.LOCAL_TILES, ids=str)
def test_local_tiles(tile, force):
    force(
        LocalTiles(costs.LOCAL_TILES, costs.LOCAL_RATES),
        Schedule("local_tiles", *tile, 1 + costs.LOCAL_TILES.index(tile) % 2),
    )
    ours = assert_matches(untyped(BODY, FEEDS, "y z", **WEIGHTS), FEEDS)
    assert families(ours) == ["local_tiles"] * 3


@pytest.mark.parametrize(
    ("queries", "keys", "head_size", "value_size", "zero_if_nan"),
    [
        (1, 37, 4, 4, False),
        (3, 601, 12, 44, True),
        (7, 300, 4, 188, False),
        (2, 257, 176, 16, False),
        (45, 91, 96, 96, True),
    ],
)
def test_attention(queries, keys, head_size, value_size, zero_if_nan):
    feeds = attention_feeds(2, 3, queries, keys, head_size, value_size)
    ending = ("n = IsNaN(p) c = Where(n, zero, p)", "c") if zero_if_nan else ("", "p")
    constants = {"scale": np.float32(head_size**-0.5), "zero": np.float32(0)}
    proto = untyped(ATTENTION.format(*ending), feeds, dynamic=False, **constants)
    assert_fused(assert_matches(proto, feeds), queries)


@pytest.mark.parametrize("queries", [5, 9])
def test_attention_over_many_keys(queries):
    assert_fused(assert_exact(*attention(queries, 300_007)), queries)
