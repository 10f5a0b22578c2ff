"""Guessed costs give way to times on the device. The times here are planted."""

import math
from types import SimpleNamespace

import pytest

from armnn_ep.autotune import calibration, harness
from armnn_ep.engine import planner
from armnn_ep.engine.session_state import SessionState
from armnn_ep.kernels.gemm.arithmetic import Arithmetic
from armnn_ep.runtime.replay.stream import Stream
from tests.engine.test_speculations import compilations
from tests.support import PROFILES, assert_matches, launches, rand, untyped

FEEDS = {"x": rand(40, 64)}
MODEL = untyped("y = MatMul(x, w)", FEEDS, w=rand(64, 48) / 8)
GUESSED, FASTEST = "vector_tiles-4x4x8-4x4-1-1", "vector_tiles-2x8x8-2x8-1-1"


@pytest.fixture
def timed(pretend, monkeypatch):
    """The tiles that have run on the sample. There is time for all."""
    pretend(**PROFILES["mali"])
    for name, value in {"MIN_WORK": 2**16, "COLUMNS": 64, "K": 64}.items():
        monkeypatch.setattr(calibration, name, value)
    monkeypatch.setattr(calibration, "SECONDS", 3600)
    take_times, tiles = Stream.take_times, set()

    def planted(stream):
        for time in take_times(stream):
            assert time.nanoseconds > 0
            tiles.add(tile := time.launch.choice.schedule.tile)
            yield time._replace(nanoseconds=1000 if tile == FASTEST else 2000)

    monkeypatch.setattr(Stream, "take_times", lambda stream: list(planted(stream)))
    return tiles


def schedule(ours):
    return launches(ours)[0].choice.schedule.name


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
    now, load = [0], SessionState.load

    def slowly(state, graph, *rest):
        now[0] += 1.5 * (graph.inputs[0].name != "x")
        return load(state, graph, *rest)

    monkeypatch.setattr(SessionState, "load", slowly)
    monkeypatch.setattr(calibration, "SECONDS", 4.5)
    for module in (calibration, harness):
        clock = SimpleNamespace(monotonic=lambda: now[0], perf_counter=lambda: 0)
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(planner, "failing_families", lambda *_: set())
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


def test_register_tiles_are_timed_too(timed, pretend, tmp_path):
    """The generic target gets them on a GPU without local memory."""
    factors = corrections(assert_matches(MODEL, FEEDS, cache_dir=tmp_path, target="generic"))[
        "exact"
    ]
    assert factors.keys() == timed and all(tile.startswith("register_tiles") for tile in timed)
    assert len(timed) > 1 and all(0 < factor < math.inf for factor in factors.values())
