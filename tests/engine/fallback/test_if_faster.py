"""The CPU provider keeps what the device is slower at. The races' times are made up here."""

import itertools

import onnxruntime as ort
import pytest

import armnn_ep
from armnn_ep.engine.fallback import race, standings, verdicts
from armnn_ep.plugin.cpu.partition_sessions import CpuSession
from armnn_ep.runtime import host
from armnn_ep.runtime.replay.stream import Stream
from armnn_ep.tools.capabilities import capabilities_of
from tests.engine.fallback.support import answered, assert_answers
from tests.engine.fallback.test_if_wrong import LAYERS, X
from tests.support import assert_close, on_cpu, rand

pytestmark = pytest.mark.caches_plans
MANY = {"x": rand(4000, 64)}


@pytest.fixture
def times(monkeypatch):
    """The seconds that each side will seem to take."""
    seconds = {"device": 1e-3, "cpu": 1e-3}
    monkeypatch.setattr(Stream, "timer", lambda *_: lambda: seconds["device"])
    monkeypatch.setattr(CpuSession, "timer", lambda *_: lambda: seconds["cpu"])
    monkeypatch.setattr(host, "others_seconds", lambda: 0)
    return seconds


def settle(session, *feeds):
    for each in 2 * feeds:
        session.run(None, each)
        armnn_ep.wait_for_builds()


@pytest.mark.parametrize(
    ("device", "winner"), [(0.5, "on_device"), (1.02, "on_device"), (1.2, "on_cpu")]
)
def test_only_a_clear_loss_goes_to_the_cpu_provider(device, winner, start, times):
    times["device"] *= device
    settle((ours := start(LAYERS, "if_faster")).session, X)
    assert_answers(ours, LAYERS, X, **{winner: 1})
    assert ours.provider.partitions[0].cpu.is_open == (winner == "on_cpu")
    times.clear()  # A warm start has no race.
    again = start(LAYERS, "if_faster")
    assert_answers(again, LAYERS, X, on_device=winner == "on_device")
    assert ["slower" in n.reason for n in capabilities_of(again).nodes] == [winner == "on_cpu"] * 5
    assert_answers(start(LAYERS, "while_building"), LAYERS, X, on_device=1)


def test_each_size_has_its_own_verdict(start, times):
    ours = start(LAYERS, "if_faster")
    for feeds, times["device"] in ((X, 2e-3), (MANY, 5e-4)):
        settle(ours.session, feeds)
    for each in (ours, start(LAYERS, "if_faster")):
        assert_answers(each, LAYERS, X, on_cpu=1)
        with answered(on_device=1):
            each.session.run(None, MANY)


def test_nothing_is_built_for_what_is_cheaper_than_a_launch(start, times):
    times["cpu"] = 5e-6
    settle((ours := start(LAYERS, "if_faster")).session, X)
    assert not ours.provider.partitions[0].executables
    assert not start(LAYERS, "if_faster").provider.partitions


def test_a_race_under_load_is_run_again(start, times, monkeypatch):
    times["device"] = 2e-3
    with monkeypatch.context() as busy:
        busy.setattr(host, "others_seconds", itertools.count(step=1000).__next__)
        busy.setattr(standings, "REVIEW_SECONDS", 1000)
        settle((ours := start(LAYERS, "if_faster")).session, X)
    assert_answers(ours, LAYERS, X, on_cpu=1)
    times["device"] = 5e-4
    again = start(LAYERS, "if_faster")
    settle(again.session, X)
    assert_answers(again, LAYERS, X, on_device=1)


def test_load_that_stays_settles_a_race_in_the_end(start, times, monkeypatch):
    times["device"] = 2e-3
    monkeypatch.setattr(host, "others_seconds", itertools.count(step=1000).__next__)
    monkeypatch.setattr(standings, "REVIEW_SECONDS", 0)
    ours = start(LAYERS, "if_faster")
    for _ in range(race.MAX_DOUBTS):
        settle(ours.session, X)
    assert not start(LAYERS, "if_faster").provider.partitions


def test_a_lost_race_expires(start, times, monkeypatch):
    times["device"] = 2e-3
    settle(start(LAYERS, "if_faster").session, X)
    monkeypatch.setattr(verdicts, "LIFETIME", 0)
    assert start(LAYERS, "if_faster").provider.partitions


def test_a_session_that_forbids_the_cpu_provider_gets_the_device(start, monkeypatch):
    monkeypatch.setenv("ARMNN_EP_USE_CPU", "if_faster")
    ours = start(LAYERS, "", {"session.disable_cpu_ep_fallback": "1"})
    assert_answers(ours, LAYERS, X, on_device=1)
    assert_answers(start(LAYERS, ""), LAYERS, X, on_cpu=1)


@pytest.fixture
def preferring(monkeypatch, tmp_path):
    monkeypatch.setenv("ARMNN_EP_PREFER", "")
    monkeypatch.delenv("ARMNN_EP_USE_CPU")
    for name in ("__init__", "run"):
        monkeypatch.setattr(ort.InferenceSession, name, getattr(ort.InferenceSession, name))
    armnn_ep.prefer({"cache_dir": tmp_path})
    yield lambda: ort.InferenceSession(LAYERS.SerializeToString())
    armnn_ep.wait_for_builds()


def test_a_small_model_goes_back_whole_to_the_programs_session(preferring, times, monkeypatch):
    times.update(device=2e-4, cpu=5e-5)
    settle(session := preferring(), X)
    with monkeypatch.context() as patch, answered(on_cpu=1):
        patch.setattr(session, "_sess", None)  # ours
        assert_close(session.run(None, X)[0], on_cpu(LAYERS).run(None, X)[0])
    times.update(device=2e-4, cpu=5e-3)
    settle(session, MANY)
    with answered(on_device=1, on_cpu=1):
        session.run(None, MANY), session.run(None, X)


def test_far_larger_inputs_undo_a_verdict_for_the_next_start(preferring, times):
    times["device"] = 2e-3
    settle(preferring(), X)
    for feeds in (X, MANY):
        with answered():
            preferring().run(None, feeds)
    times["device"] = 5e-4
    settle(session := preferring(), MANY)
    with answered(on_device=1):
        session.run(None, MANY)
