"""Guessed costs give way to times on the device. The times here are planted."""

import math
from types import SimpleNamespace

import pytest

from armnn_ep.engine import calibration
from armnn_ep.kernels.gemm.arithmetic import Arithmetic
from tests.engine.test_assumptions import compilations
from tests.support import PROFILES, assert_matches, launches, rand, untyped

FEEDS = {"x": rand(40, 64)}
MODEL = untyped("y = MatMul(x, w)", FEEDS, w=rand(64, 48) / 8)
GUESSED, FASTEST = "vector_tiles-4x4x8-4x4-1-1", "vector_tiles-2x8x8-2x8-1-1"


@pytest.fixture
def timed(pretend, monkeypatch):
    """The tiles that have run on the sample. The clock stands still, so that none is skipped."""
    pretend(**PROFILES["mali"])
    for name, value in {"LEAST_WORK": 2**16, "COLUMNS": 64, "K": 64}.items():
        monkeypatch.setattr(calibration, name, value)
    monkeypatch.setattr(calibration, "time", SimpleNamespace(monotonic=lambda: 0))
    run, tiles = calibration._Timing._run, set()

    def planted(self, executable):
        result, nanoseconds = run(self, executable)
        assert nanoseconds > 0
        (tile,) = executable.plan.choices.values()
        tiles.add(tile)
        return result, 1000 if tile == FASTEST else 2000

    monkeypatch.setattr(calibration._Timing, "_run", planted)
    return tiles


def schedule(ours):
    return launches(ours)[0].choice[1]


def corrections(ours):
    return ours.provider.partitions[0].planner.target.corrections


def test_the_fastest_tile_is_chosen_and_remembered(timed, tmp_path):
    assert schedule(assert_matches(MODEL, FEEDS, cache_dir=tmp_path)) == FASTEST
    assert len(timed) == 4
    timed.clear()
    again = assert_matches(MODEL, FEEDS, cache_dir=tmp_path)
    assert (schedule(again), compilations(again), timed) == (FASTEST, 1, set())


def test_a_cost_model_is_corrected_around_its_mean(timed, pretend, tmp_path):
    pretend(**PROFILES["desktop"] | {"vendor_id": 0})
    factors = corrections(assert_matches(MODEL, FEEDS, cache_dir=tmp_path))["exact"]
    assert factors.keys() == timed and len(timed) == calibration.TILES
    assert math.prod(factors.values()) == pytest.approx(1, abs=0.01)


def test_a_fast_tile_with_wrong_results_is_never_chosen(timed, monkeypatch, tmp_path):
    right = Arithmetic.multiply_add
    monkeypatch.setattr(
        Arithmetic,
        "multiply_add",
        lambda self, sums, *rest: right(self, sums[:1] * len(sums), *rest),
    )
    ours = assert_matches(MODEL, FEEDS, cache_dir=tmp_path)
    assert schedule(ours).startswith("vector_tiles-4x4")
    assert corrections(ours)["exact"][FASTEST] == math.inf


def test_slow_builds_end_it_early(timed, monkeypatch, tmp_path):
    now, checked = [0], calibration._Timing._checked

    def slowly(*arguments):
        now[0] += 1.5
        return checked(*arguments)

    monkeypatch.setattr(calibration._Timing, "_checked", slowly)
    monkeypatch.setattr(calibration.time, "monotonic", lambda: now[0])
    ours = assert_matches(MODEL, FEEDS, cache_dir=tmp_path)
    assert len(timed) == len(corrections(ours)["exact"]) == 2 and now[0] < 5


def test_without_memory_for_the_sample_it_is_left_to_the_next_session(timed, tmp_path):
    ours = assert_matches(MODEL, FEEDS, cache_dir=tmp_path, memory_limit="100KiB")
    assert schedule(ours) == GUESSED
    assert schedule(assert_matches(MODEL, FEEDS, cache_dir=tmp_path)) == FASTEST


def test_small_gemms_and_cpus_are_not_timed(timed, pretend, tmp_path):
    assert schedule(assert_matches(MODEL, {"x": rand(9, 64)}, cache_dir=tmp_path)) == GUESSED
    pretend(**PROFILES["cpu"])
    assert_matches(MODEL, FEEDS, cache_dir=tmp_path)
    assert not timed
