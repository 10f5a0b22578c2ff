"""Verdicts and partitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armnn_ep
from armnn_ep.capability.partitions import partition
from armnn_ep.ir.graph import Node, Value
from tests.support import assert_matches, i64, launches, matches, model, plans, rand, untyped


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("s = Cast<to=8>(x) y = Cast<to=1>(s)", "string values stay on the CPU"),
        (
            "s = SequenceConstruct(x) y = ConcatFromSequence<axis=0>(s)",
            "sequence values stay on the CPU",
        ),
        ("y = RandomNormalLike(x)", "a random operator stays on the CPU"),
        ("y = Dropout(x, half, yes)", "training mode stays on the CPU"),
        ("y = com.microsoft.Inverse(x)", "com.microsoft.Inverse is not implemented"),
    ],
)
def test_each_refusal_has_its_reason(body, reason):
    found = armnn_ep.get_capabilities(
        untyped(body, {"x": rand(2, 2)}, half=np.float32(0.5), yes=np.bool_(True))
    )
    assert {(node.supported, node.reason, node.partition) for node in found.nodes} == {
        (False, reason, None)
    }


def test_float64_needs_a_device_that_has_it(pretend):
    feeds = {"x": rand(3, 5, dtype=np.float64), "w": rand(5, 4, dtype=np.float64)}
    ours = matches("t = MatMul(x, w) y = Softmax(t)", feeds)
    assert "double" in launches(ours)[0].source
    pretend(float64=False)
    assert (
        armnn_ep.get_capabilities(untyped("y = Neg(x)", feeds)).refused[0].reason
        == "the device has no float64"
    )


def test_shape_arithmetic_splits_nothing_and_launches_nothing():
    body = """r = Relu(x) s = Shape(r) a = Gather(s, zero) b = Gather(s, one) p = Mul(a, b) q = Div(p, two)
              t = Concat<axis=0>(two, q) y = Reshape(r, t)"""
    ours = matches(
        body,
        *({"x": rand(n, m)} for n, m in [(4, 3), (2, 5), (6, 7)]),
        zero=i64(0),
        one=i64(1),
        two=i64(2),
    )
    assert [len(plan.unmerged().launches) for plan in plans(ours)] == [1]


@pytest.mark.parametrize(
    "body", ["n = NonZero(x) y = Neg(n)", "m = ArgMax<keepdims=0>(x) y = Range(zero, m, one)"]
)
def test_a_size_from_device_data_ends_the_partition(body):
    feeds = [{"x": np.float32(values)} for values in ([0, 1, 5, 0], [0, 0, 0], [1, 0, 2, 9])]
    assert len(matches(body, *feeds, zero=np.int64(0), one=np.int64(1)).provider.partitions) == 2


def test_the_bodies_of_loop_and_scan_are_claimed():
    proto = model("""(float[3] x, int64 n, float[4,3] rows) => (float[3] y, float[3] z) {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[3] v) => (bool d, float[3] w)
            { d = Identity(c) t = Mul(v, x) w = Tanh(t) }>
        z = Scan<num_scan_inputs=1, body = s (float[3] sum, float[3] row)
            => (float[3] next) { next = Add(sum, row) }>(x, rows)
    }""")
    assert_matches(
        proto, {"x": rand(3), "n": np.array(3), "rows": rand(4, 3)}, left_to_cpu=["Loop", "Scan"]
    )


def test_bodies_may_use_one_name_for_different_constants():
    proto = model("""(float[2] x, bool p) => (float[2] y) {
        y = If(p) <then_branch = a () => (float[2] u) <float[2] w = {1, 2}> { u = Mul(x, w) },
                   else_branch = b () => (float[2] v) <float[2] w = {5, 7}> { v = Mul(x, w) }> }""")
    assert_matches(
        proto, *({"x": rand(2), "p": np.array(p)} for p in (True, False)), left_to_cpu=["If"]
    )


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.booleans(), st.sets(st.integers(0, 30), max_size=3)), max_size=25))
def test_partitions_are_convex_acyclic_and_as_few_as_can_be(shape):
    nodes, claimed = [], set()
    for number, (is_claimed, picks) in enumerate(shape):
        inputs = [nodes[pick % number].outputs[0] for pick in picks if number]
        nodes.append(
            Node(
                f"n{number}",
                "Sum",
                "",
                13,
                inputs,
                [Value(f"v{number}", "float32", np.dtype("float32"), None)],
            )
        )
        claimed |= {nodes[-1]} if is_claimed else set()
    groups = partition(nodes, claimed)
    assert sorted(node.name for group in groups for node in group) == sorted(
        node.name for node in claimed
    )

    stage, maker = (
        {node: i for i, group in enumerate(groups) for node in group},
        {n.outputs[0]: n for n in nodes},
    )
    waits_for, stretches = (
        {},
        {},
    )  # the last partition before a node; the most separate claimed stretches on a path to it
    for node in nodes:
        sources = [maker[value] for value in node.inputs]
        waits_for[node] = max(
            (stage.get(source, waits_for[source]) for source in sources), default=-1
        )
        stretches[node] = max(
            (stretches[s] + (node in claimed and s not in claimed) for s in sources),
            default=node in claimed,
        )
        if node in claimed:
            assert all(
                stage[s] <= stage[node] if s in claimed else waits_for[s] < stage[node]
                for s in sources
            )
    assert len(groups) == max(stretches.values(), default=0)


@pytest.mark.parametrize(
    ("body", "constants", "reason"),
    [
        ("y = Conv<kernel_shape=[2,2]>(x, w)", {"w": rand(3, 4, 3, 3)}, "kernel_shape differs"),
        ("y = com.microsoft.BiasGelu(x, b)", {"b": rand(5)}, "broadcast"),
        (
            "y = com.microsoft.MatMulBnb4<K=32, N=4, block_size=32, quant_type=1>(x, b, s)",
            {"b": np.zeros(64, np.uint8), "s": rand(3)},
            "absmax is too short",
        ),
    ],
)
def test_what_constants_rule_out_is_declined(body, constants, reason):
    proto = model(f"(float[n,4,8,32] x) => (y) {{ {body} }}".replace("(y)", "()"), **constants)
    proto.graph.output.add(name="y")
    (node,) = armnn_ep.get_capabilities(proto).refused
    assert reason in node.reason


def test_what_only_some_sizes_rule_out_is_claimed():
    proto = model("(float[n,c,h,v] x) => (float[n,3,a,b] y) { y = Conv(x, w) }", w=rand(3, 4, 7, 7))
    assert not armnn_ep.get_capabilities(proto).refused
