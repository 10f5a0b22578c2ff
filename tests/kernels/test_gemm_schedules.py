"""Every portable schedule that the tuner can pick."""

import numpy as np
import pytest

from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.kernels.attention import flash_attention
from armnn_ep.kernels.attention.flash_attention import Tile
from armnn_ep.kernels.gemm.local_tiles import LocalTiles
from armnn_ep.runtime.programs.builder import Program
from armnn_ep.targets.generic import Generic
from armnn_ep.targets.generic.costs import LOCAL_TILES, RATES
from tests.kernels.test_kernels import ATTENTION, attention_feeds
from tests.support import (
    PROFILES,
    assert_matches,
    matches,
    on_opencl,
    rand,
    untyped,
)

# A padded convolution with packed weights, and two inputs that lie the other way round.
# It has rows enough for every part of the largest tile.
BODY = "c = Conv<pads=[1,1,1,1]>(x, w, b) r = Relu(c) y = Conv(r, v) z = Gemm<transA=1, transB=1>(p, q)"
FEEDS = {"x": rand(1, 3, 12, 11), "p": rand(150, 21) / 8, "q": rand(38, 150)}
WEIGHTS = {"w": rand(16, 3, 3, 3) / 5, "b": rand(16), "v": rand(40, 16, 3, 3) / 12}


@pytest.mark.slow
@pytest.mark.parametrize("tile", LOCAL_TILES, ids=str)
def test_local_tiles(tile, pretend, force):
    pretend(**PROFILES["desktop"])
    force(
        LocalTiles(LOCAL_TILES, RATES),
        Schedule("local_tiles", *tile, 1 + LOCAL_TILES.index(tile) % 2),
    )
    matches(BODY, FEEDS, outputs="y z", **WEIGHTS)


@pytest.mark.parametrize("tile", [Tile(16, 3, 5), Tile(16, 1, 5, across=16)], ids=str)
def test_attention_tiles(tile, pretend, monkeypatch):
    pretend(**PROFILES["desktop"])
    monkeypatch.setattr(flash_attention, "ranked_tiles", lambda *_: [tile])
    feeds = attention_feeds(1, 2, 53, 91, 12, 44)
    assert_matches(
        untyped(ATTENTION.format("", "p"), feeds, dynamic=False, scale=np.float32(0.25)), feeds
    )


@pytest.mark.falls_back
def test_a_kernel_that_is_refused_at_every_group_size_ends_in_an_error(pretend, force, monkeypatch):
    pretend(**PROFILES["desktop"])
    force(LocalTiles(LOCAL_TILES, RATES), Schedule("local_tiles", *LOCAL_TILES[0]))
    monkeypatch.setattr(Program, "largest_group", lambda *_: 1)
    feeds = {"x": rand(4, 4)}
    with pytest.raises(Exception, match="cannot run in groups of"):
        on_opencl(untyped("y = MatMul(x, x)", feeds)).session.run(None, feeds)


@pytest.mark.parametrize("tile", [(6, 4, 16), (12, 1, 8), (4, 3, 8), (8, 2, 4), (1, 2, 4)], ids=str)
def test_register_tiles(tile, force):
    rows, vectors, width = tile
    force(Generic.register_tiles, Schedule("register_tiles", rows, vectors * width, 1, rows, width))
    matches(BODY, FEEDS, outputs="y z", **WEIGHTS)
