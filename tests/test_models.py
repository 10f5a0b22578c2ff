"""Real models with their real weights."""

import pytest

from armnn_ep.tools.check.checking import check_session
from armnn_ep.tools.sessions import open_observed, open_on_cpu
from conformance.real_models import memory_overhead
from models import catalog, inputs
from tests.support import PROFILES, launches, plans

pytestmark = pytest.mark.slow


def open_whole(name):
    ours = open_observed(catalog.path(name), config={"session.disable_cpu_ep_fallback": "1"})
    assert len(ours.provider.partitions) == 1
    return ours


@pytest.mark.parametrize("profile", ["cpu", "desktop"])
@pytest.mark.parametrize(
    ("name", "most_launches"), [("minilm", 70), ("resnet50", 75), ("mobilenetv2", 60)]
)
def test_a_model_is_one_partition_and_matches(name, most_launches, profile, pretend):
    pretend(**PROFILES[profile])
    ours = open_whole(name)
    report = check_session(
        ours, open_on_cpu(catalog.path(name)), catalog.MODELS[name].feeds()[profile == "desktop"]
    )
    assert report.passed and report.opencl_share == 1, report
    assert len(launches(ours)) <= most_launches


@pytest.mark.parametrize("warm", [(16, 48, 96, 144, 200), (200, 199, 18, 17, 16)])
def test_a_warmed_session_takes_new_lengths_without_a_new_plan(warm):
    ours, cpu = open_whole("minilm"), open_on_cpu(catalog.path("minilm"))
    for length in warm:
        ours.session.run(None, inputs.tokens(1, length))
    (partition,) = ours.provider.partitions
    before = partition.device.programs.builds, partition.planner.compilations
    for length in range(17, 200, 7):
        assert check_session(ours, cpu, inputs.tokens(1, length)).passed
    assert (partition.device.programs.builds, partition.planner.compilations) == before


@pytest.mark.parametrize("name", ["minilm", "resnet50"])
def test_memory_is_near_the_least_possible_and_weights_are_held_once(name):
    ours = open_observed(catalog.path(name), {"kernel_profiling": "on"})
    (partition,), weight_bytes = ours.provider.partitions, catalog.path(name).stat().st_size
    for feeds in catalog.MODELS[name].feeds():
        ours.session.run(None, feeds)
        assert memory_overhead(partition) <= 1.2
    assert len(plans(ours)) == 2
    assert partition.state.weights.host_bytes < 0.01 * weight_bytes
    assert partition.state.allocator.meter.peak < 1.05 * weight_bytes + 16 * 2**20
