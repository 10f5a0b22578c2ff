import pytest

import armnn_ep
from armnn_ep.tools.sessions import open_observed


@pytest.fixture
def start(tmp_path):
    """Opens a session as a user's program would, on one cache for the whole test."""

    def start(proto, use_cpu, config=None, **options):
        given = {"use_cpu": use_cpu, "rebuilds": "", "cache_dir": tmp_path} | options
        return open_observed(proto, given, config)

    yield start
    armnn_ep.wait_for_builds()
