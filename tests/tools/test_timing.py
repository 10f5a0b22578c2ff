import threading
from collections import Counter

import pytest

from armnn_ep.tools.bench import timing


def test_all_threads_run_at_once_and_every_input_has_its_turn():
    together, counts = threading.Barrier(3, timeout=60), Counter()
    timing._load([together.wait], 0, 3)
    runs = [lambda n=n: counts.update([n]) for n in range(50)]
    assert timing.latencies({"a": runs}, 1e-9, 3)["a"].runs >= 150 and len(counts) == 50


def test_the_figures_follow_from_the_runs(monkeypatch):
    spans = [(0, 0.001)] * 197 + [(0, 0.05), (0, 0.07), (1, 2)]
    monkeypatch.setattr(timing, "_load", lambda *_: spans)
    assert timing.latencies({"a": []}, 1, 4, rounds=1) == {
        "a": timing.Latencies(200, 100, 1, 50, 1000)
    }


def test_an_error_ends_all_threads():
    with pytest.raises(ZeroDivisionError):
        timing._load([lambda: 1 / 0], 1000, 2)
