"""Random graphs against the CPU provider. `make soak` sets ARMNN_EP_GRAPHS to run many more."""

import os
import random
import tempfile
from collections import Counter

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, Phase, assume, given, seed, settings
from hypothesis import strategies as st
from onnx import helper

import armnn_ep
from armnn_ep.capability import loop_bodies
from armnn_ep.engine.recompile_policy import MAX_SPECIALISED
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ops.registry import OPERATORS
from armnn_ep.targets import all_targets
from armnn_ep.tools.capabilities import capabilities_of
from armnn_ep.tools.sessions import open_observed, open_on_cpu
from tests.random_graphs import HALF, RUNS, RandomGraph, bodies, nested
from tests.random_steps import RARE_STEPS, STEPS, external
from tests.support import ALL_PROFILES, EP

GRAPHS, FIRST_SEED = int(os.getenv("ARMNN_EP_GRAPHS", "36")), int(os.getenv("ARMNN_EP_SEED", "0"))
SHARES = 12
REBUILDS = ("wait", "off", "background")  # The last two run general Plans.
# A profile, if the device is not to be seen as it is, and the option `target`.
KINDS = [
    ("", ""), ("desktop", "generic"), ("mali", "mali"), ("desktop", "amd"), ("", ""), ("mali", "adreno"),
    ("desktop", "intel"), ("rusticl", ""), ("", ""), ("desktop", "nvidia"), ("cpu", "cpu"), ("", "generic"),
]  # fmt: skip
OVERFLOWS = pytest.mark.warns(
    "too large or too small for float16"
)  # only in graphs that ask for it
CONTROL = ("If", "Loop", "Scan")


def drawn(number):
    return RandomGraph(random.Random(number), STEPS, RARE_STEPS)


def check_graph(number, **given):
    """Returns whether it was a test: ONNX Runtime may fold a graph away, or reject it."""
    graph = drawn(number)
    if not graph.outputs:
        return False
    proto = graph.model()
    outline = helper.make_graph(graph.nodes, "g", proto.graph.input, proto.graph.output)
    outline.initializer.extend(t for t in graph.constants if len(t.raw_data) < 10_000)
    excluded = [
        node.name
        for node in nested(graph.nodes)[1:]
        if node.name not in graph.whole and graph.random.random() < 0.08
    ]
    with tempfile.TemporaryDirectory() as folder:
        model = external.saved(proto, folder) if graph.external else proto
        try:
            open_on_cpu(model)
        except ArmNNError as error:  # Shapes are inferred before any provider is asked.
            if not graph.lacking or "ShapeInferenceError" in str(error):
                return False
        # That pass of ONNX Runtime changes a model's values before any provider sees it.
        options = {"exclude": ",".join(excluded), "rebuilds": REBUILDS[number % len(REBUILDS)]}
        options |= given
        ours = open_observed(model, options, {"session.disable_double_qdq_remover": "1"})
        assert_placed(graph, ours, excluded)
        for run, feeds in 2 * list(enumerate(graph.feeds())):
            armnn_ep.wait_for_builds()
            for value, actual in zip(graph.outputs, ours.session.run(None, feeds), strict=True):
                expected = value.arrays[run]
                text = f"graph {number}, run {run}, {value.name}\n{onnx.printer.to_text(outline)}"
                assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), text
                np.testing.assert_allclose(
                    actual, expected, rtol=0, atol=value.tolerance(run), err_msg=text
                )
        assert_few_compilations(graph, ours)
        assert not any(each.routing.counts.on_cpu for each in ours.provider.partitions)
    return bool(ours.provider.partitions)


def assert_few_compilations(graph, ours):
    """One for each set of inputs and a general one, and as many again for each refuted assumption."""
    for partition in ours.provider.partitions:
        lost = ~partition.planner.target.settings.speculations
        assert not lost or "large halves" in kinds_in(graph), lost
        loops = any(node.op_type in ("Loop", "Scan") for node in nested(graph.nodes))
        most = (
            MAX_SPECIALISED + 2 if loops else RUNS + 1
        )  # A body's sizes may change as it goes round.
        assert partition.planner.compilations <= most * (1 + len(lost))


def assert_placed(graph, ours, excluded):
    """What stays on the CPU: the excluded, If, Loop and Scan, and their picks from outer tensors."""
    refused = capabilities_of(ours).refused
    excluded = [*excluded, *(node.name for node in refused if node.reason == loop_bodies.REASON)]
    assert {node.name for node in refused if node.op_type not in CONTROL} <= set(excluded), refused
    # A body that was never offered has no refusals, so ask ONNX Runtime too.
    on_cpu = {
        node.name
        for group in ours.session.get_provider_graph_assignment_info()
        if group.ep_name != EP
        for node in group.get_nodes()
    }
    assert on_cpu & {node.name for node in nested(graph.nodes) if not bodies(node)} <= set(excluded)


def kinds_in(graph):
    nodes = nested(graph.nodes)
    inner = nested([node for outer in graph.nodes for body in bodies(outer) for node in body.node])
    outer_weights = {tensor.name for tensor in graph.constants if external.is_weight(tensor)}
    arrays = [array for value in graph.inputs for array in value.arrays]
    found = {
        "long axes": any(max(array.shape, default=0) >= 10_000 for array in arrays),
        "large halves": any(a.dtype == HALF and abs(a).max(initial=0) > 16 for a in arrays),
        "external data": graph.external and outer_weights,
        "control flow": inner,
        "nesting": any(map(bodies, inner)),
        "external data in a body": graph.external
        and any(outer_weights.intersection(node.input) for node in inner),
    }
    return {kind for kind in found if found[kind]} | {node.op_type for node in nodes}


def test_the_graphs_draw_each_rare_kind_often():
    counts = Counter(kind for number in range(300) for kind in kinds_in(drawn(number)))
    for kind in ("long axes", "large halves", "external data", "control flow"):
        assert 0.08 <= counts[kind] / 300 <= 0.2, kind
    for kind in (*CONTROL, "nesting", "external data in a body"):
        assert counts[kind] >= 4, kind


@pytest.mark.slow
def test_the_graphs_draw_on_every_operator():
    missing = set(OPERATORS) - {("", "SwiGLU")}  # The CPU provider cannot run that one.
    for number in range(3000):
        graph = RandomGraph(random.Random(number), STEPS, rare_steps=[])
        missing -= {(node.domain, node.op_type) for node in graph.nodes}
        if not missing:
            break
    assert not missing


@OVERFLOWS
@pytest.mark.parametrize("share", range(SHARES))
def test_random_graphs(share, pretend, random_schedules):
    profile, target = KINDS[share % len(KINDS)]
    pretend(**ALL_PROFILES.get(profile, {}))
    # A false alarm of the check against the CPU provider is a warning, which fails the test.
    check_share(share, target=target if target in all_targets() else "", use_cpu="if_wrong")


def check_share(share, **options):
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
        assume(check_graph(number * SHARES + share, **options))

    check()
