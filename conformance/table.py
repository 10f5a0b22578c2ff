"""Writes docs/operators.md from the operator registry and the recorded results."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import onnx
import onnxruntime

from armnn_ep.ops import OPERATORS
from armnn_ep.ops.registry import NEWEST_OPSET
from conformance.node_cases import DISPUTED, Result

RESULTS = Path(__file__).with_name("results.json")
PAGE = Path(__file__).parents[1] / "docs/operators.md"


def summarise(results: Sequence[Result]) -> dict[str, Any]:
    by_operator: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    for result in results:
        for name in result.operators if result.eligible else ():
            by_operator[name][0] += result.outcome == "passed"
            by_operator[name][1] += 1
    return {
        "versions": {"onnx": onnx.__version__, "onnxruntime": onnxruntime.__version__},
        "totals": {
            kind: dict(Counter(r.outcome for r in results if r.eligible == (kind == "eligible")))
            for kind in ("eligible", "other")
        },
        "declined": dict(
            Counter(r.detail for r in results if r.eligible and r.outcome == "declined")
        ),
        "operators": {name: "{} of {}".format(*counts) for name, counts in by_operator.items()},
    }


def is_outdated(summary: dict[str, Any]) -> bool:
    """Other versions bring other cases, so only results of the same ones can be compared."""
    recorded = json.loads(RESULTS.read_text())
    return bool(
        recorded["versions"] == summary["versions"] and recorded["declined"] != summary["declined"]
    )


def page() -> str:
    text = Path(__file__).with_name("operators.md.jinja").read_text()
    template: jinja2.Template = jinja2.Template(text, trim_blocks=True, keep_trailing_newline=True)
    return template.render(
        operators=sorted(OPERATORS.items()),
        newest=NEWEST_OPSET,
        disputed=DISPUTED,
        **{f"recorded_{k}": v for k, v in json.loads(RESULTS.read_text()).items()},
    )
