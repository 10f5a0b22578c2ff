"""ONNX's own node tests, each judged against its expected values and the CPU provider."""

import functools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import DTYPES
from armnn_ep.plugin.observer import Observer
from armnn_ep.tools.capabilities import capabilities_of
from armnn_ep.tools.sessions import Observed, open_observed, open_on_cpu, run
from conformance.strict import noting_warnings

MIN_PASSED = 0.97  # of the eligible cases, as the README says
ELIGIBLE_TYPES = DTYPES.keys() - {onnx.TensorProto.DOUBLE}

# These give a shape, a constant or an input as it is, which takes no kernel.
NO_KERNEL = {"Shape", "Size", "Constant", "Identity"}

# Cases whose expected values can be at fault. Where the CPU provider fails one, its result counts.
DISPUTED = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "its divisor counts the overhang of ceil_mode, which is not padding"
    ),
    **dict.fromkeys(
        (
            "test_maxunpool_export_with_output_shape",
            "test_resize_downsample_scales_linear_align_corners",
            "test_resize_downsample_scales_cubic_align_corners",
        ),
        "onnx 1.24 changed its expected values to that",
    ),
}

Outcome = Literal["passed", "declined", "wrong", "unloadable"]


@dataclass(frozen=True)
class Result:
    name: str
    operators: tuple[str, ...]
    eligible: bool  # The CPU provider passes it, and it has only plain inputs and outputs.
    outcome: Outcome
    detail: str = ""


@functools.cache
def cases() -> dict[str, Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some overflow on purpose.
        return {case.name: case for case in load_model_tests(kind="node")}


def judge(name: str, options: dict[str, str] | None = None) -> Result:
    case = cases()[name]
    graph = case.model.graph
    inputs, outputs = ([_value(v) for v in side] for side in case.data_sets[0])
    feeds = {value.name: data for value, data in zip(graph.input, inputs, strict=False)}
    operators = tuple(sorted({node.op_type for node in graph.node}))
    model, on_cpu = _run_on_cpu(case.model, feeds)
    cpu_passes = on_cpu is not None and not _difference(on_cpu, outputs, case)
    plain = all(
        v.type.tensor_type.elem_type in ELIGIBLE_TYPES for v in (*graph.input, *graph.output)
    )
    result = functools.partial(
        Result, name, operators, cpu_passes and plain and model is case.model
    )

    if model is not case.model and not cpu_passes:
        return result("unloadable", "it needs an opset that ONNX Runtime does not load")
    if name in DISPUTED and on_cpu is not None and not cpu_passes:
        outputs = on_cpu
    try:
        capabilities = capabilities_of(open_observed(model, options, seen=Observer(compile=False)))
    except ArmNNError as error:
        return result("unloadable" if on_cpu is None else "wrong", str(error))
    refusals = [f"{node.op_type}: {node.reason}" for node in capabilities.refused]
    if refusals and not cpu_passes:
        return result("declined", refusals[0])
    try:
        with noting_warnings() as warnings:
            ours = open_observed(model, options)
            difference = _difference(run(ours.session, feeds), outputs, case) or " ".join(warnings)
    except ArmNNError as error:
        return result("wrong", str(error))
    if difference:
        return result("wrong", difference)
    if refusals:
        return result("declined", refusals[0])
    if not _launched(ours) and not _needs_no_kernel(operators, feeds, outputs):
        return result("declined", "ONNX Runtime folded it before any provider saw it")
    return result("passed")


def _run_on_cpu(
    model: onnx.ModelProto, feeds: dict[str, Any]
) -> tuple[onnx.ModelProto, list[Any] | None]:
    """A case whose opset ONNX Runtime refuses is tried again, stamped with the one before."""
    older = onnx.ModelProto()
    older.CopyFrom(model)
    for opset in older.opset_import:
        opset.version -= opset.domain == "" and opset.version == onnx.defs.onnx_opset_version()
    for candidate in (model, older):
        try:
            return candidate, run(open_on_cpu(candidate), feeds)
        except ArmNNError as error:
            if "opset" not in str(error).lower():
                return candidate, None
    return model, None


def _value(data: Any) -> Any:
    if isinstance(data, onnx.TensorProto):
        return onnx.numpy_helper.to_array(data)
    return np.asarray(data) if isinstance(data, np.generic) else data


def _difference(actual: Sequence[Any], expected: Sequence[Any], case: Any) -> str:
    for a, b in zip(actual, expected, strict=True):
        if isinstance(b, list):
            if len(a) != len(b) or _difference(a, b, case):
                return "the sequences differ"
        elif b is not None:
            if b.dtype.kind not in "OU" and (a.dtype, a.shape) != (b.dtype, b.shape):
                return f"{a.dtype}{list(a.shape)} instead of {b.dtype}{list(b.shape)}"
            if b.dtype.kind != "f":
                close = np.array_equal(a, b)
            else:
                rtol, atol = (2e-3, 2e-3) if b.dtype == np.float16 else (1e-4, 1e-5)
                near = functools.partial(np.isclose, a, b, equal_nan=True)
                close = bool(near(rtol, atol).all() or near(case.rtol, case.atol).all())
            if not close:
                return f"got {a.ravel()[:8]} instead of {b.ravel()[:8]}"
    return ""


def _launched(ours: Observed) -> bool:
    return any(
        e.plan.launches for partition in ours.provider.partitions for e in partition.executables
    )


def _needs_no_kernel(
    operators: Sequence[str], feeds: dict[str, Any], outputs: Sequence[Any]
) -> bool:
    def is_input(output: Any) -> bool:
        return any(
            np.shape(fed) == output.shape and np.asarray(fed).tobytes() == output.tobytes()
            for fed in feeds.values()
        )

    return set(operators) <= NO_KERNEL or all(
        output.size == 0 or is_input(output) for output in outputs
    )
