"""The tuner overrules what a target guesses of a whole Plan."""

import json

import pytest

from armnn_ep.autotune import tuner
from armnn_ep.autotune.harness import Timing
from tests.support import PROFILES, assert_matches, families, rand, untyped

FEEDS = {"x": rand(40, 64)}
MODEL, OTHER = (untyped("y = MatMul(x, w)", FEEDS, w=rand(64, n)) for n in (32, 48))


@pytest.fixture
def fastest(monkeypatch, pretend):
    """Names the family with which a run will seem to take half the time."""
    pretend(**PROFILES["mali"] | {"max_work_group": 256})
    measure, names = tuner.measure, set()

    def made_up(*arguments, **options):
        outcomes = measure(*arguments, **options)
        for each in (each for each in outcomes if isinstance(each, Timing)):
            each.whole = 1 if names & each.plan.families else 2
        return outcomes

    monkeypatch.setattr(tuner, "measure", made_up)
    monkeypatch.setitem(tuner.TRIALS, 1, 0)
    return names.add


@pytest.mark.parametrize("family", ["local_tiles", "image_tiles", "vector_tiles"])
def test_a_switch_that_wins_is_kept_for_that_partition_alone(family, fastest, tmp_path):
    fastest(family)
    file = tmp_path / "tuning.json"
    for level in (1, 0):
        assert families(assert_matches(MODEL, FEEDS, tuning_level=level, tuning_file=file)) == [
            family
        ]
    assert families(assert_matches(OTHER, FEEDS, tuning_file=file)) == ["vector_tiles"]
    assert json.loads(file.read_bytes())["format"] == 1


def test_a_switch_that_gives_other_results_is_never_kept(fastest, miscompile, tmp_path):
    fastest("local_tiles")
    miscompile("gemm_local_tiles", r" \+= (?=\S+ \* )", " -= ")
    ours = assert_matches(MODEL, FEEDS, tuning_level=1, cache_dir=tmp_path)
    assert families(ours) == ["vector_tiles"]
