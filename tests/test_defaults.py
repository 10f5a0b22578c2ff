"""Every default, as users have them: cached Plans, and builds and tuning in the background."""

import pytest

import armnn_ep
from armnn_ep.tools.check.checking import check_session
from armnn_ep.tools.sessions import open_observed, open_on_cpu
from models import catalog
from tests.support import ALL_PROFILES, assert_matches, rand, untyped
from tests.test_random_graphs import OVERFLOWS, SHARES, check_share

pytestmark = pytest.mark.as_users_run
DEFAULTS = {"rebuilds": ""}  # The tools that open these sessions would wait.


@pytest.fixture(params=ALL_PROFILES)
def kind(request, pretend):
    pretend(**ALL_PROFILES[request.param] | {"max_buffer": 2**28})
    return list(ALL_PROFILES).index(request.param)


@pytest.mark.slow
def test_a_large_gemm_from_cold_and_warm(kind, tmp_path):
    small, large = {"x": rand(128, 512)}, {"x": rand(2000, 512)}
    proto = untyped("y = MatMul(x, w)", small, w=rand(512, 512) / 64)
    compilations = []
    for _ in range(2):
        ours = assert_matches(proto, small, large, cache_dir=tmp_path, **DEFAULTS)
        armnn_ep.wait_for_builds()
        compilations.append(ours.provider.partitions[0].planner.compilations)
    assert compilations[0] >= 2 and compilations[1] == 0


@OVERFLOWS
def test_random_graphs(kind):
    check_share(SHARES + kind, **DEFAULTS)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["minilm", "mobilenetv2"])
def test_real_models(name, kind):
    path, whole = catalog.path(name), {"session.disable_cpu_ep_fallback": "1"}
    ours, cpu = open_observed(path, DEFAULTS, whole), open_on_cpu(path)
    for feeds in 2 * catalog.MODELS[name].feeds()[:2]:
        report = check_session(ours, cpu, feeds)
        assert report.passed and report.opencl_share == 1, report
        armnn_ep.wait_for_builds()
