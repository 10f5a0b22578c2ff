"""A partition that proves busy is tuned while it serves."""

import gc
import weakref

import pytest

import armnn_ep
from armnn_ep.engine import background_tuner, compile_worker
from armnn_ep.runtime.workers.jobs import current_job
from tests.support import PROFILES, assert_close, on_cpu, on_opencl, rand, untyped

pytestmark = pytest.mark.caches_plans

FEEDS = {"x": rand(40, 64)}
MODEL = untyped("y = MatMul(x, w)", FEEDS, dynamic=False, w=rand(64, 32))
EXPECTED = on_cpu(MODEL).run(None, FEEDS)[0]


@pytest.fixture
def opened(clock, monkeypatch, tmp_path, costs_stay_guessed):
    """Every run earns a step, and a step of four terms takes half the time."""
    clock.time_of = lambda schedule: 1 if schedule.k == 4 else 2
    monkeypatch.setattr(background_tuner, "BUSY", 0)
    monkeypatch.setattr(background_tuner, "SHARE", 1)
    monkeypatch.setattr(background_tuner, "PATIENCE", 2)
    usual = {"cache_dir": tmp_path, "rebuilds": "background"}
    return lambda **options: on_opencl(MODEL, **usual | options)


def serve(ours, runs):
    """Gives the schedule that answered last."""
    (partition,) = ours.provider.partitions
    for _ in range(runs):
        assert_close(ours.session.run(None, FEEDS)[0], EXPECTED)
        armnn_ep.wait_for_builds()
    assert not partition.routing.counts.on_cpu
    (stream,) = partition.dispatcher.streams()
    (schedule,) = stream.executable_of(stream.native.bindings).plan.choices.values()
    return schedule


@pytest.mark.parametrize("use_cpu", ["never", "if_wrong"])
def test_a_faster_plan_takes_over_and_the_search_ends(use_cpu, opened, clock):
    ours = opened(use_cpu=use_cpu)
    assert serve(ours, 1).k == 8
    assert serve(ours, 20).k == 4
    assert len(clock.timed) == 3 and serve(ours, 5).k == 4 and len(clock.timed) == 3

    later = opened(use_cpu=use_cpu)
    assert serve(later, 1).k == 4 and later.provider.partitions[0].planner.compilations == 0
    assert serve(later, 10).k == 4 and len(clock.timed) == 3
    assert serve(opened(rebuilds="wait"), 1).k == serve(opened(background_tuning="off"), 1).k == 8


def test_a_search_goes_on_after_a_restart(opened, clock):
    ours = opened()
    while not clock.timed:
        serve(ours, 1)
    del ours
    assert serve(opened(), 20).k == 4
    assert len(clock.timed) == len(set(clock.timed)) == 3


def test_no_run_waits_for_the_compiler(opened, monkeypatch):
    serve(ours := opened(), 1)
    urgent, wherever_best = [], compile_worker.wherever_best

    def noting(*arguments):
        urgent.append(current_job().is_urgent)
        return wherever_best(*arguments)

    monkeypatch.setattr(compile_worker, "wherever_best", noting)
    assert serve(ours, 12).k == 4 and urgent and not any(urgent)


def test_a_faster_plan_with_other_results_never_answers(opened, miscompile):
    miscompile("gemm_vector_tiles", r"step < 16 \+", "step < 15 +")
    assert serve(opened(), 20).k == 8


def test_a_trial_waits_until_runs_have_taken_nine_times_its_time(opened, monkeypatch):
    monkeypatch.setattr(background_tuner, "SHARE", 0.1)
    monkeypatch.setattr(background_tuner.BackgroundTuner, "_search", lambda *_: iter([100, 100]))
    serve(ours := opened(), 5)
    native = ours.provider.partitions[0].routing.native
    assert 900e9 < native.wake_at <= 900e9 + native.busy_nanoseconds


@pytest.mark.parametrize(
    "options", [{"background_tuning": "off"}, {"rebuilds": "wait"}, {"rebuilds": "off"}], ids=str
)
def test_options_turn_it_off(options, opened, clock):
    assert serve(opened(**options), 10).k == 8 and not clock.timed


def test_it_leaves_a_cpu_and_a_partition_that_is_not_busy(opened, clock, monkeypatch, pretend):
    monkeypatch.setattr(background_tuner, "BUSY", 3600)
    assert serve(opened(), 10).k == 8 and not clock.timed
    pretend(**PROFILES["cpu"] | {"vendor_id": 0})
    assert opened().provider.partitions[0].tuner is None


def test_a_session_that_ends_during_a_search_frees_its_memory(opened, clock):
    ours = opened()
    while not clock.timed:
        serve(ours, 1)
    allocator = weakref.ref(ours.provider.partitions[0].state.allocator)
    gc.disable()
    try:
        del ours
        assert allocator() is None
    finally:
        gc.enable()
