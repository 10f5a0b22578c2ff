import pytest

from tests.targets.suite import Suite


class TestIntel(Suite):
    devices = "xe", "arc", "battlemage", "xe_rusticl"

    @pytest.fixture
    def become(self, request):
        return request.getfixturevalue
