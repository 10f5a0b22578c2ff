import pytest

from tests.targets.suite import Suite


class TestAmd(Suite):
    devices = "amd-rdna2", "amd-rdna3", "amd-rdna4", "amd-rdna2-rusticl"

    @pytest.fixture
    def become(self, radeon):
        return radeon
