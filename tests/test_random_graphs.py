"""Random graphs against the CPU provider. `make soak` sets ARMNN_EP_GRAPHS to run many more."""

import os
import random

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, Phase, assume, given, seed, settings
from hypothesis import strategies as st

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ops.registry import OPERATORS
from armnn_ep.tools.capabilities import capabilities_of
from armnn_ep.tools.sessions import open_observed, open_on_cpu
from tests.random_graphs import RandomGraph
from tests.random_steps import STEPS
from tests.support import PROFILES

GRAPHS, FIRST_SEED = int(os.getenv("ARMNN_EP_GRAPHS", "36")), int(os.getenv("ARMNN_EP_SEED", "0"))
SHARES = 12


def check_graph(number):
    """Returns whether it was a test: ONNX Runtime may fold a graph away, or reject it."""
    chance = random.Random(number)
    graph = RandomGraph(chance, STEPS)
    if not graph.outputs:
        return False
    proto = graph.model()
    excluded = [node.name for node in graph.nodes[1:] if chance.random() < 0.08]
    try:
        open_on_cpu(proto)
    except ArmNNError:
        return False
    # That pass of ONNX Runtime changes a model's values before any provider sees it.
    ours = open_observed(
        proto, {"exclude": ",".join(excluded)}, {"session.disable_double_qdq_remover": "1"}
    )
    found = capabilities_of(ours)
    # An excluded LinearAttention is replaced by its function body, which has a Scan.
    has_scan = any(
        node.op_type == "LinearAttention" and node.name in excluded for node in graph.nodes
    )
    refused = {node.name for node in found.refused if not (has_scan and node.op_type == "Scan")}
    assert refused <= set(excluded), found.refused
    for run, feeds in enumerate(graph.feeds()):
        scale = max(
            np.abs(value.arrays[run].astype(float)).max(initial=1)
            for value in graph.values
            if value.dtype.kind == "f"
        )
        for value, actual in zip(graph.outputs, ours.session.run(None, feeds), strict=True):
            expected, text = (
                value.arrays[run],
                f"graph {number}, run {run}, {value.name}\n{onnx.printer.to_text(proto)}",
            )
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), text
            np.testing.assert_allclose(
                actual, expected, rtol=0, atol=0 if value.exact else 1e-5 * scale, err_msg=text
            )
    return bool(found.partitions)


def test_the_graphs_draw_on_every_operator():
    missing = set(OPERATORS) - {("", "SwiGLU")}  # The CPU provider cannot run that one.
    for number in range(3000):
        missing -= {
            (node.domain, node.op_type) for node in RandomGraph(random.Random(number), STEPS).nodes
        }
        if not missing:
            break
    assert not missing


@pytest.mark.parametrize("share", range(SHARES))
def test_random_graphs(share, pretend):
    if share % 4:  # The rest see the device as it is.
        pretend(**PROFILES[("desktop", "mali", "desktop")[share % 4 - 1]])

    @seed(FIRST_SEED * SHARES + share)
    @settings(
        max_examples=-(-GRAPHS // SHARES),
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.integers(0, 2**48))
    def check(number):
        assume(check_graph(number * SHARES + share))

    check()
