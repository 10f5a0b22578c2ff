"""The option `tuning_level`."""

import json
from unittest.mock import Mock

import pytest

from armnn_ep.autotune import proposals, tuner
from armnn_ep.autotune.results import Result
from armnn_ep.engine import compile_worker
from armnn_ep.ir.plans.schedule import Problem, Schedule
from tests.support import PROFILES, assert_matches, families, plans, rand, untyped

FEEDS = {"x": rand(40, 64)}
MODEL, OTHER = (untyped("y = MatMul(x, w)", FEEDS, w=rand(64, n)) for n in (32, 48))
BOTH = untyped("h = MatMul(x, w) y = MatMul(h, v)", FEEDS, w=rand(64, 32), v=rand(32, 8))


def schedules(proto, feeds=FEEDS, **options):
    return list(plans(assert_matches(proto, feeds, **options))[-1].choices.values())


@pytest.mark.parametrize("family", ["local_tiles", "image_tiles", "vector_tiles"])
def test_a_switch_that_wins_is_kept_for_that_partition_alone(family, clock, monkeypatch, tmp_path):
    clock.time_of = lambda schedule: 1 if schedule.family == family else 2
    monkeypatch.setitem(tuner.TRIES, 1, 0)
    for level in (1, 0):
        ours = assert_matches(MODEL, FEEDS, tuning_level=level, cache_dir=tmp_path)
        assert families(ours) == [family]
    assert families(assert_matches(OTHER, FEEDS, cache_dir=tmp_path)) == ["vector_tiles"]


def test_a_switch_that_gives_other_results_is_never_kept(clock, miscompile, tmp_path):
    clock.time_of = lambda schedule: 1 if schedule.family == "local_tiles" else 2
    miscompile("gemm_local_tiles", r" \+= (?=\S+ \* )", " -= ")
    ours = assert_matches(MODEL, FEEDS, tuning_level=1, cache_dir=tmp_path)
    assert families(ours) == ["vector_tiles"]


def test_a_winner_is_kept_in_the_file_and_used_without_another_search(clock, monkeypatch, tmp_path):
    (untuned,) = schedules(MODEL)
    clock.time_of = lambda schedule: 2 if schedule == untuned else 1 + (schedule.k != 4)
    options = {"tuning_file": (file := tmp_path / "mine.json"), "cache_dir": tmp_path / "cache"}
    (tuned,) = schedules(MODEL, tuning_level=1, **options)
    assert tuned.k == 4 and schedules(MODEL, tuning_file=file) == [tuned]
    (entries,) = json.loads(file.read_bytes())["devices"].values()
    assert sorted(entries.values()) == [["", 1], [tuned.name, 1]]
    monkeypatch.setattr(
        compile_worker, "compile_plan", spy := Mock(wraps=compile_worker.compile_plan)
    )
    ours = assert_matches(MODEL, FEEDS, tuning_level=1, **options)
    assert spy.call_count == 1
    winners = tuner.winners(options["cache_dir"], ours.provider.partitions[0].state.target)
    assert list(winners.values()) == [(tuned.name, 0.5)]


def test_a_wrong_schedule_is_singled_out_from_its_trial(clock, miscompile, tmp_path):
    clock.time_of = lambda schedule: 1 if schedule.k == 4 else 2
    # Of the two, only the first GEMM then takes 16 steps.
    miscompile("gemm_vector_tiles", r"step < 16 \+", "step < 15 +")
    first, second = schedules(BOTH, tuning_level=1, cache_dir=tmp_path)
    assert first.k == 8 and second.k == 4


def test_schedules_that_are_slower_together_are_not_kept(clock, tmp_path):
    untuned = schedules(MODEL)
    clock.time_of = lambda schedule: 2 if schedule in untuned else 1
    clock.whole = lambda times: 1 / sum(times) if clock.timed else 1
    assert schedules(MODEL, tuning_level=1, cache_dir=tmp_path) == untuned and clock.timed


def test_a_kernel_that_takes_next_to_no_time_gets_no_trials(clock, tmp_path):
    feeds = {"x": rand(40, 64)}
    proto = untyped("h = MatMul(x, w) y = Softmax(h)", feeds, dynamic=False, w=rand(64, 32))
    clock.time_of = lambda schedule: 1 if schedule.family == "reduction" else 1000
    schedules(proto, tuning_level=1, cache_dir=tmp_path)
    assert len({each for each in clock.timed if each.family == "reduction"}) == 1
    assert len({each for each in clock.timed if each.family != "reduction"}) == 2


IMAGE, HEADS = (
    rand(1, 8, 20, 20),
    {name: rand(1, 2, 40, 16, seed=n) for n, name in enumerate("qkv")},
)
OTHER_KERNELS = {
    "rows": ("y = Softmax(x)", {"x": rand(9, 200)}, {}),
    "columns": ("y = ReduceMax<axes=[0]>(x)", {"x": rand(300, 24)}, {}),
    "depthwise": (
        "h = Conv(x, v) d = Conv<group=8, pads=[1,1,1,1]>(h, w) y = Conv(d, v)",
        {"x": IMAGE},
        {"w": rand(8, 1, 3, 3), "v": rand(8, 8, 1, 1)},
    ),
    "attention": (
        "t = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, t) p = Softmax(s) y = MatMul(p, v)",
        HEADS,
        {},
    ),
}


@pytest.mark.parametrize("kind", OTHER_KERNELS)
def test_kernels_that_are_no_gemms_are_tuned_too(kind, clock, pretend, tmp_path):
    pretend(**PROFILES["desktop"] | {"vendor_id": 0})
    body, feeds, weights = OTHER_KERNELS[kind]
    proto = untyped(body, feeds, opset=17, dynamic=False, **weights)
    untuned = schedules(proto, feeds, target="generic")
    others = [each for each in untuned if each.family != "local_tiles"]
    clock.time_of = lambda schedule: 2 if schedule in others else 1
    tuned = schedules(proto, feeds, target="generic", tuning_level=1, cache_dir=tmp_path)
    assert others and len(tuned) == len(untuned) and not set(others) & set(tuned)


def test_the_first_try_is_what_won_for_the_most_similar_problem():
    space = [Schedule("f", 4, 4, k, 4, 4) for k in (4, 8, 16, 32)]
    new, near, far = (Problem("f", "float32", (rows, 64), 1) for rows in (100, 200, 9000))
    rows = {far: {space[2].name: Result("right", 0.1)}, near: {space[3].name: Result("right", 0.9)}}
    assert proposals.propose(new, space, rows, set()) == space[3]
    assert proposals.propose(new, space, {}, set()) == space[1]
