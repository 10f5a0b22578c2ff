import pytest

from armnn_ep.autotune import tuner
from armnn_ep.autotune.harness import Timing
from tests.support import PROFILES


class Clock:
    """Makes up the times of the kernels, which really run. `time_of` takes a schedule."""

    def __init__(self):
        self.time_of, self.whole, self.timed = lambda _: 1, sum, []


@pytest.fixture
def clock(monkeypatch, pretend):
    pretend(**PROFILES["mali"] | {"max_work_group": 256})
    measure, made_up = tuner.measure, Clock()

    def measured(session, case, candidates, runs=0, merged=False):
        outcomes = measure(session, case, candidates, min(runs, 1), merged)
        for each in (each for each in outcomes if isinstance(each, Timing)):
            each.problems = {p: made_up.time_of(s) for p, s in each.plan.choices.items()}
            each.whole = made_up.whole(each.problems.values())
        if runs and not merged and len(outcomes) == 2 and isinstance(outcomes[1], Timing):
            made_up.timed += outcomes[1].plan.choices.values()
        return outcomes

    monkeypatch.setattr(tuner, "measure", measured)
    monkeypatch.setitem(tuner.TRIES, 1, 2)
    return made_up
