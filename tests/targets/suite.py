"""ONNX's node cases and the random graphs with a target's own kernels. `make soak-targets` runs all."""

import os

import pytest

from conformance.node_cases import cases, judge
from tests.test_random_graphs import SHARES, check_share

ONE_IN = 1 if "ARMNN_EP_SOAK" in os.environ else 11


@pytest.mark.needs_features
@pytest.mark.parametrize("share", range(SHARES))
class Suite:
    """The shares take turns among `devices`. A subclass's fixture `become` impersonates one."""

    devices = ()

    @pytest.fixture(autouse=True)
    def device(self, become, share):
        become(self.devices[share % len(self.devices)])

    def test_random_graphs(self, share):
        check_share(share)

    def test_node_cases(self, share, record_property):
        results = [judge(name) for name in sorted(cases())[share :: SHARES * ONE_IN]]
        assert not [result for result in results if result.outcome == "wrong"]
        eligible = [result.outcome for result in results if result.eligible]
        record_property("passed", eligible.count("passed"))
        record_property("eligible", len(eligible))
        assert eligible.count("passed") > eligible.count("declined")
