"""What it means for a model's output to match a trusted one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

FLOAT32_TOLERANCE = 1e-4
HALF_TOLERANCE = 1e-2
QUANTISED_TOLERANCE = 1e-2  # of 1 - cosine similarity


@dataclass(frozen=True)
class OutputCheck:
    name: str
    passed: bool
    measure: str
    error: float | None = None  # None if the two cannot be compared; `measure` then says why
    tolerance: float = 0.0


def compare(
    name: str,
    actual: Any,
    expected: Any,
    tolerance: float = FLOAT32_TOLERANCE,
    quantised: bool = False,
) -> OutputCheck:
    if isinstance(expected, list | dict):
        return _compare_collections(name, actual, expected, tolerance, quantised)
    actual, expected = np.asarray(actual), np.asarray(expected)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return OutputCheck(
            name,
            False,
            f"{actual.dtype}{list(actual.shape)} instead of {expected.dtype}{list(expected.shape)}",
        )
    if expected.dtype.kind != "f":
        differing = int(np.count_nonzero(actual != expected))
        return OutputCheck(name, differing == 0, "elements that differ", differing)

    finite = np.isfinite(expected)
    if (
        not np.array_equal(actual[~finite], expected[~finite], equal_nan=True)
        or not np.isfinite(actual[finite]).all()
    ):
        return OutputCheck(name, False, "NaN or infinity in other places")
    a, b = actual[finite].astype(np.float64), expected[finite].astype(np.float64)
    if quantised and a.any() and b.any():
        error = max(0.0, float(1 - a @ b / np.linalg.norm(a) / np.linalg.norm(b)))
        return OutputCheck(
            name, error <= QUANTISED_TOLERANCE, "1 - cosine similarity", error, QUANTISED_TOLERANCE
        )
    tolerance = max(tolerance, HALF_TOLERANCE) if expected.dtype == np.float16 else tolerance
    error = float(np.abs(a - b).max(initial=0) / max(np.abs(b).max(initial=0), 1e-30))
    return OutputCheck(
        name, error <= tolerance, "largest difference / largest magnitude", error, tolerance
    )


def _compare_collections(
    name: str, actual: Any, expected: Any, tolerance: float, quantised: bool
) -> OutputCheck:
    """Sequences and maps: the worst member speaks for all."""
    if len(actual) != len(expected) or (
        isinstance(expected, dict) and actual.keys() != expected.keys()
    ):
        return OutputCheck(name, False, "other members")
    if isinstance(expected, dict):
        return compare(
            name,
            np.array([actual[key] for key in expected]),
            np.array([*expected.values()]),
            tolerance,
            quantised,
        )
    members = [
        compare(name, a, b, tolerance, quantised) for a, b in zip(actual, expected, strict=True)
    ]
    return max(
        members,
        key=lambda m: (not m.passed, m.error or 0),
        default=OutputCheck(name, True, "both empty", 0),
    )
