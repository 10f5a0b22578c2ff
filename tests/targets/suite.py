"""ONNX's node cases and the random graphs with a target's own kernels. `make soak-targets` runs all."""

import json
import os

import pytest

from conformance.node_cases import MIN_PASSED, cases, judge
from conformance.table import RESULTS
from tests.test_random_graphs import OVERFLOWS, SHARES, check_share

RECORDED = json.loads(RESULTS.read_bytes())
ONE_IN = 1 if "ARMNN_EP_SOAK" in os.environ else 11


@pytest.mark.needs_features
@pytest.mark.parametrize("share", range(SHARES))
class Suite:
    """The shares take turns among `devices`. A subclass's fixture `become` impersonates one."""

    devices = ()

    @pytest.fixture(autouse=True)
    def device(self, become, share, random_schedules):
        become(self.devices[share % len(self.devices)])

    @OVERFLOWS
    def test_random_graphs(self, share):
        check_share(share)

    def test_node_cases(self, share, record_property):
        results = [judge(name) for name in sorted(cases())[share :: SHARES * ONE_IN]]
        assert not [result for result in results if result.outcome == "wrong"]
        eligible = [result for result in results if result.eligible]
        record_property("passed", sum(result.outcome == "passed" for result in eligible))
        record_property("eligible", len(eligible))
        # A sample is too small to show the README's share. So it may decline only for the reasons on
        # record, from which that share is worked out, and for float64 within what that share has to spare.
        others = [
            r.detail
            for r in eligible
            if r.outcome != "passed" and r.detail not in RECORDED["declined"]
        ]
        assert all("no float64" in reason for reason in others), others
        totals = RECORDED["totals"]["eligible"]
        assert totals["passed"] - len(others) >= MIN_PASSED * sum(totals.values())
