"""Bad data gets an error that names the node, and the session goes on."""

import pytest

from tests.support import (
    assert_close,
    assert_matches,
    i64,
    launches,
    model,
    on_cpu,
    on_opencl,
    rand,
    untyped,
)

TABLE = rand(4, 3)
CASES = {
    "gather": (
        "y = Gather(x, i)",
        {"x": TABLE, "i": i64(3, -4)},
        {"i": i64(1, 4)},
        "index is out of range",
    ),
    "gather far": (
        "y = Gather(x, i)",
        {"x": TABLE, "i": i64(0, 1)},
        {"i": i64(1, -(2**62))},
        "index is out of range",
    ),
    "gather of one row": (
        "y = Gather(x, i)",
        {"x": TABLE[:1], "i": i64(0, -1)},
        {"i": i64(0, 1)},
        "index is out of range",
    ),
    "gather of nothing": (
        "y = Gather(x, i)",
        {"x": TABLE, "i": i64(0, 0)},
        {"x": TABLE[:0]},
        "index is out of range",
    ),
    "gather elements": (
        "y = GatherElements(x, i)",
        {"x": TABLE, "i": i64(0, 1, 2)[None]},
        {"i": i64(0, 2**32, 2)[None]},
        "index is out of range",
    ),
    "gather nd": (
        "y = GatherND(x, i)",
        {"x": TABLE, "i": i64(3, 2)[None]},
        {"i": i64(2, 3)[None]},
        "index is out of range",
    ),
    "scatter": (
        "y = ScatterND(x, i, u)",
        {"x": TABLE, "i": i64(3)[None], "u": rand(1, 3)},
        {"i": i64(4)[None]},
        "index is out of range",
    ),
    "scatter add": (
        'y = ScatterElements<reduction="add">(x, i, u)',
        {"x": rand(4), "i": i64(3, 3), "u": rand(2)},
        {"i": i64(0, -5)},
        "index is out of range",
    ),
    "division": (
        "y = Div(a, b)",
        {"a": i64(7, -7), "b": i64(2, 2)},
        {"b": i64(1, 0)},
        "integer division by zero",
    ),
    "modulo": (
        "y = Mod(a, b)",
        {"a": i64(7, -7), "b": i64(2, 3)},
        {"b": i64(0, 1)},
        "integer division by zero",
    ),
    "broadcast": (
        "y = Add(a, b)",
        {"a": rand(3), "b": rand(3)},
        {"b": rand(4)},
        r"do not broadcast \(input shapes: \[3\], \[4\]\)",
    ),
    "matmul": (
        "y = MatMul(a, b)",
        {"a": rand(2, 3), "b": rand(3, 2)},
        {"b": rand(4, 2)},
        "inner sizes 3 and 4 differ",
    ),
    "reshape": (
        "y = Reshape(x, s)",
        {"x": TABLE, "s": i64(2, 6)},
        {"s": i64(2, 7)},
        "does not fit the shape",
    ),
    "conv": (
        "y = Conv(x, w)",
        {"x": rand(1, 2, 5), "w": rand(3, 2, 2)},
        {"x": rand(1, 3, 5)},
        "channel counts",
    ),
    "top k": ("y, i = TopK(x, k)", {"x": rand(5), "k": i64(2)}, {"k": i64(6)}, "within the axis"),
    "negative size": ("y = ConstantOfShape(s)", {"s": i64(2, 3)}, {"s": i64(2, -3)}, "negative"),
    "absurd size": (
        "y = ConstantOfShape(s)",
        {"s": i64(2, 3)},
        {"s": i64(2**16, 2**15)},
        r"over 2\^31 - 1 elements",
    ),
    "size that wraps": (
        "y = Expand(x, s)",
        {"x": rand(1), "s": i64(2, 3)},
        {"s": i64(2**32, 2**32)},
        r"over 2\^31 - 1 elements",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_bad_input_names_the_node(name):
    body, good, bad, message = CASES[name]
    proto = untyped(f"[culprit] {body}", good)
    ours = assert_matches(proto, good)
    with pytest.raises(Exception, match=f"node 'culprit': .*{message}"):
        ours.session.run(None, good | bad)
    assert_close(ours.session.run(None, good)[0], on_cpu(proto).run(None, good)[0])


def test_the_lowest_integer_over_minus_one_wraps_around():
    """Against NumPy, because it kills the CPU provider."""
    feeds = {"a": i64(-(2**63), 6), "b": i64(-1, -1)}
    quotient, remainder = on_opencl(
        untyped("y = Div(a, b) r = Mod(a, b)", feeds, "y r")
    ).session.run(None, feeds)
    assert (quotient.tolist(), remainder.tolist()) == ([-(2**63), -6], [0, 0])


@pytest.mark.warns("wrote kernels")
def test_no_text_of_a_model_reaches_a_kernel_or_a_file_name(tmp_path):
    hostile = '../../evil*/ \n#error "{{ 1 / 0 }} %s'
    proto = model(
        "(float[4,3] x, int64[2] i) => (float[2,3] y) { g = Gather(x, i) y = Mul(g, w) }", w=rand(3)
    )
    proto.graph.node[0].name = proto.graph.node[0].output[0] = proto.graph.node[1].input[0] = (
        hostile
    )
    proto.graph.initializer[0].name = proto.graph.node[1].input[1] = hostile + "w"
    ours = assert_matches(proto, {"x": TABLE, "i": i64(1, 2)}, debug="on", cache_dir=tmp_path)
    assert not any("evil" in launch.source for launch in launches(ours))
    assert not any("evil" in str(path) for path in tmp_path.parent.rglob("*"))
