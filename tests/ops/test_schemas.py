"""Our definitions of ONNX Runtime's own operators, against the schemas of the installed release."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import armnn_ep
from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.graph import Node, Value
from armnn_ep.ops import OPERATORS, define, schemas
from armnn_ep.ops.registry import operator
from armnn_ep.ops.schemas import Schema
from conformance.table import PAGE, RESULTS
from tests.support import rand, untyped

OWN = {
    f"{domain}.{name}".lstrip("."): installed
    for (domain, name, version), installed in schemas.installed_schemas().items()
    if (domain, name) in OPERATORS and not onnx.defs.has(name, version, domain)
}
REQUIRED = {
    "num_heads": 2, "kv_num_heads": 1, "K": 32, "N": 4, "block_size": 16, "quant_type": 1,
    "activation": 0, "groups": 2, "axis": 0, "axes": [0], "keepdims": 1, "kernel_shape": [2],
    "opset": 13,
}  # fmt: skip
VALUE = Value("v", "float32", np.dtype("float32"), None)
every_operator = pytest.mark.parametrize("installed", OWN.values(), ids=OWN)


def schema_of(installed):
    return OPERATORS[installed.domain, installed.name].schema


def node_of(installed, inputs=(VALUE,), outputs=(VALUE,), **attributes):
    required = {name: REQUIRED[name] for name, a in installed.attributes.items() if a.required}
    return Node(
        "", installed.name, installed.domain, installed.since_version,
        list(inputs), list(outputs), required | attributes,
    )  # fmt: skip


def test_each_has_a_schema_and_no_other_does():
    own = {(installed.domain, installed.name) for installed in OWN.values()}
    assert {key for key, found in OPERATORS.items() if found.schema} == own
    with pytest.raises(AssertionError, match="need a schema"):
        operator("New", domain="com.microsoft")


@every_operator
@pytest.mark.parametrize("side", ["inputs", "outputs"])
def test_inputs_and_outputs_are_implemented_in_order_or_declined(installed, side):
    ours = getattr(schema_of(installed), side).split()
    theirs = [
        parameter.name + "..." * (parameter.option.name == "Variadic")
        for parameter in getattr(installed, side)
    ]
    assert ours == theirs[: len(ours)]
    define(node_of(installed, **{side: [VALUE, *[None] * len(theirs)]}))
    for position in range(len(ours), len(theirs) + ("..." not in theirs[-1])):
        name = [*theirs, position][position]
        with pytest.raises(Unsupported, match=f"{side[:-1]} {name} is not implemented"):
            define(node_of(installed, **{side: [VALUE, *[None] * (position - 1), VALUE]}))


@every_operator
def test_attributes_are_implemented_or_declined(installed):
    schema = schema_of(installed)
    define(node_of(installed, **schema.only))
    accepted = {*schema.attributes.split(), *schema.inert.split()}
    for name in {*installed.attributes, "from_a_later_release"} - accepted:
        with pytest.raises(Unsupported, match=f"{name}=7 is not implemented"):
            define(node_of(installed, **{name: 7}))


@pytest.mark.skipif(
    json.loads(RESULTS.read_text())["versions"]["onnxruntime"] != onnxruntime.__version__,
    reason="the table describes another release",
)
@every_operator
def test_the_table_names_all_that_is_declined(installed):
    schema = schema_of(installed)
    declined = [
        *installed.inputs[len(schema.inputs.split()) :],
        *installed.outputs[len(schema.outputs.split()) :],
    ]
    names = {parameter.name for parameter in declined}
    names |= set(installed.attributes) - {*schema.attributes.split(), *schema.inert.split()}
    rows = [row for row in PAGE.read_text().splitlines() if row.startswith(f"| {installed.name} |")]
    assert not {name for name in names if f"`{name}" not in " ".join(rows)}


def test_a_new_attribute_is_accepted_only_at_its_default():
    """As if the definition were older than `causal`, which ONNX Runtime adds to every node."""
    installed, older = (
        OWN["com.microsoft.GroupQueryAttention"],
        Schema("query", "output", " ".join(REQUIRED)),
    )
    older.check(node_of(installed, causal=1, k_quant_type="NONE"))
    with pytest.raises(Unsupported, match="causal=0"):
        older.check(node_of(installed, causal=0))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y = SimplifiedLayerNormalization<offset=1.0>(x, x)", "offset=1.0"),
        ("y = com.microsoft.Attention<num_heads=1, do_rotary=1>(x, w, b)", "do_rotary=1"),
        (
            "y = com.microsoft.MultiHeadAttention<num_heads=1>(x, x, x, , , , , , n)",
            "input past_sequence_length",
        ),
    ],
)
def test_the_reason_reaches_the_user(body, reason):
    proto = untyped(body, {"x": rand(1, 2, 4)}, w=rand(4, 12), b=rand(12), n=np.int32([1]))
    assert armnn_ep.get_capabilities(proto).refused[0].reason == f"{reason} is not implemented"
