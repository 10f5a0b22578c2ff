"""Our declarations against ONNX Runtime's headers, which its wheel lacks.

`make abi` fetches them, and sets ONNXRUNTIME_INCLUDE to the folder with onnxruntime_c_api.h.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

from armnn_ep.ir.plans.plan import Op
from armnn_ep.plugin import api
from tests.support import ROOT

OURS = (ROOT / "armnn_ep/runtime/native/abi.h").read_text()


def members(struct):
    """Each one's name and, for a function, its parameters."""
    header = Path(os.environ["ONNXRUNTIME_INCLUDE"], "onnxruntime_c_api.h")
    text = subprocess.run(
        ["cc", "-E", "-P", header], capture_output=True, text=True, check=True
    ).stdout
    body = re.sub(
        r"__attribute__\(\(.*?\)\)+",
        "",
        re.search(rf"struct {struct} \{{(.*?)\n\}}", text, re.DOTALL)[1],
    )
    functions = (
        re.search(r"\(\s*\*\s*(\w+)\)\((.*)\)|(\w+)\s*$", line, re.DOTALL)
        for line in body.split(";")[:-1]
    )
    return [(found[1] or found[3], found[2]) for found in functions]


def letter(parameter):
    return (
        "p"
        if "*" in parameter
        else "n"
        if "size_t" in parameter
        else ""
        if parameter.strip() == "void"
        else "i"
    )


@pytest.mark.abi
@pytest.mark.parametrize(
    ("struct", "table"),
    [
        ("OrtApi", api.ORT_API),
        ("OrtEpApi", api.EP_API),
        ("OrtModelEditorApi", api.MODEL_EDITOR_API),
    ],
)
def test_functions_called_from_python(struct, table):
    theirs = members(struct)
    for name, (slot, signature) in table.items():
        assert (theirs[slot][0], "".join(map(letter, theirs[slot][1].split(",")))) == (
            name,
            signature[2:],
        )


@pytest.mark.abi
def test_functions_and_structures_in_c():
    for name, table, slot in re.findall(r"#define (\w+)\s+(EP_API|API)\((\d+)", OURS):
        assert members("OrtApi" if table == "API" else "OrtEpApi")[int(slot)][0] == name
    for body, struct in re.findall(r"typedef struct \{\n  uint32_t(.*?)\} (\w+);", OURS, re.DOTALL):
        named = re.findall(r"(\w+)[,;]", body)
        assert [name for name, _ in members(struct)][: len(named)] == named


def test_the_interpreter_numbers_its_operations_as_plans_do():
    code = (ROOT / "armnn_ep/runtime/native/size_program.c").read_text()
    assert re.findall(r"\w+", re.search(r"LITERAL,[^}]*", code)[0]) == [
        op.name for op in sorted(Op)
    ]
