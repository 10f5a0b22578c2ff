"""What it means for a model's output to match a trusted one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armnn_ep.ir.graph import Array

FLOAT32_TOLERANCE = 1e-4
HALF_TOLERANCE = 1e-2

# Rounding to 8 bits turns a last-bit difference into a whole step, and the steps spread.
QUANTISED_TOLERANCE = 0.14  # of the norm; at the right scale, a cosine similarity of 0.99
SCALE_TOLERANCE = 0.01
FLIPPED_SHARE, FLIPPED_COUNT = 0.05, 3  # either counts as a few elements

MASK_MAGNITUDE, MASK_GAP = 1e3, 10

CHANNEL_SLACK = 10  # times the tolerance; a small probability is relatively less exact
QUANTISED_CHANNEL_TOLERANCE = 0.25
NEGLIGIBLE = 1e-6  # A sigmoid or a float16 is only this exact near zero.
SHORT_CHANNEL = 8  # Fewer elements than this may all be near zero by chance.

# How far rounding alone moves each element, or None if that is unknown. It may be slow.
Noise = Callable[[], Array | None]


@dataclass(frozen=True)
class OutputCheck:
    name: str
    passed: bool
    measure: str
    error: float | None = None  # None if the two cannot be compared; `measure` then says why
    tolerance: float = 0.0
    proves_nothing: str | None = None  # why a match is no evidence, such as "all NaN"


def compare(
    name: str, actual: Any, expected: Any, tolerance: float = FLOAT32_TOLERANCE,
    quantised: bool = False, noise: Noise = lambda: None, by_channel: bool = True,
) -> OutputCheck:  # fmt: skip
    """`quantised` says that floats follow from quantised values, or that integers are such values."""
    if isinstance(expected, list | dict):
        return _compare_collections(name, actual, expected, tolerance, quantised)
    actual, expected = np.asarray(actual), np.asarray(expected)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return OutputCheck(
            name,
            False,
            f"{actual.dtype}{list(actual.shape)} instead of {expected.dtype}{list(expected.shape)}",
        )
    if quantised and expected.dtype.kind in "iu" and expected.itemsize <= 2:
        return _compare_levels(name, actual.astype(np.float64), expected.astype(np.float64), noise)
    if expected.dtype.kind != "f":
        differing = int(np.count_nonzero(actual != expected))
        return OutputCheck(name, differing == 0, "elements that differ", differing)

    finite = np.isfinite(expected)
    if (
        not np.array_equal(actual[~finite], expected[~finite], equal_nan=True)
        or not np.isfinite(actual[finite]).all()
    ):
        return OutputCheck(name, False, "NaN or infinity in other places")
    tolerance = max(tolerance, HALF_TOLERANCE) if expected.dtype == np.float16 else tolerance
    a, b = (np.where(finite, each, 0).astype(np.float64) for each in (actual, expected))

    def measure(where: Any) -> OutputCheck:
        if quantised:
            return _compare_quantised(name, a[where].ravel(), b[where].ravel())
        return _compare_floats(name, a[where], b[where], tolerance)

    if not (whole := measure(...)).passed:
        return whole
    difference, tiers = np.abs(a - b), list(_tiers(b))
    for tier in tiers if len(tiers) > 1 else ():
        if not (part := measure(tier)).passed:
            spread = noise()
            if spread is None or difference[tier].max() > _margin(tier.sum()) * spread[tier].max():
                return replace(part, measure=f"{part.measure}, apart from larger values")
    if not by_channel:
        return whole
    limit = QUANTISED_CHANNEL_TOLERANCE if quantised else CHANNEL_SLACK * tolerance
    unmasked = tiers[-1]
    return next(
        _wrong_channels(name, difference * unmasked, np.abs(b) * unmasked, limit, noise), whole
    )


def _margin(count: Any) -> Any:
    """How many times the noise an error may be. Few elements give a poor estimate of it."""
    return np.where(count < SHORT_CHANNEL, 16, 3)


def _tiers(expected: Array) -> Iterator[Array]:
    """Where masks such as -1e4 stand, largest first, and then where the other values do.

    Masks are huge, alike, and far from whatever is smaller. It must not set the scale for the rest.
    """
    magnitude, ceiling = np.abs(expected), np.inf
    huge = magnitude >= MASK_MAGNITUDE
    steps = np.append(np.unique(magnitude[huge])[::-1], magnitude[~huge].max(initial=0))
    for floor in steps[:-1][(steps[:-1] / MASK_GAP >= steps[1:]) & (steps[1:] > 0)]:
        tier = (magnitude >= floor) & (magnitude < ceiling)
        if (
            magnitude[tier].max() / MASK_GAP > floor
        ):  # Ordinary values: the gap below them is chance.
            break
        yield tier
        ceiling = floor
    yield magnitude < ceiling


def _compare_floats(name: str, a: Array, b: Array, tolerance: float) -> OutputCheck:
    error = float(np.abs(a - b).max(initial=0) / max(np.abs(b).max(initial=0), 1e-30))
    return OutputCheck(
        name, error <= tolerance, "largest difference / largest magnitude", error, tolerance
    )


def _compare_quantised(name: str, a: Array, b: Array) -> OutputCheck:
    if _few_steps_apart(a, b):
        flipped = int(np.count_nonzero(a != b))
        return OutputCheck(name, True, "share one step off", flipped / b.size, FLIPPED_SHARE)
    unit = max(np.abs(b).max(initial=0), 1e-30)  # so that squares stay in range
    a, b = a / unit, b / unit
    norm = max(float(np.linalg.norm(b)), 1e-30)
    error, gain = float(np.linalg.norm(a - b) / norm), float(a @ b / norm**2)
    if error > QUANTISED_TOLERANCE or not b.any():
        passed = error <= QUANTISED_TOLERANCE
        return OutputCheck(name, passed, "norm of difference / norm", error, QUANTISED_TOLERANCE)
    # Flipped steps point every way, so little of their error lies along the output itself.
    across = float(np.linalg.norm(a - gain * b) / norm)
    limit = SCALE_TOLERANCE + across * max(0.25, 3 / b.size**0.5) if b.size > 2 else error
    if abs(gain - 1) > limit + 1e-9:
        return OutputCheck(name, False, "error of scale", abs(gain - 1), limit)
    return OutputCheck(name, True, "norm of difference / norm", error, QUANTISED_TOLERANCE)


def _few_steps_apart(a: Array, b: Array) -> bool:
    """Whether both are multiples of one step, and only a few elements differ, by that step."""
    differences = np.abs(a - b)[a != b]
    if not differences.size or not _few(differences.size, b.size):
        return False
    steps = b / differences.max()
    return bool(
        np.allclose(differences, differences.max(), rtol=1e-3, atol=0)
        and np.allclose(steps, steps.round(), rtol=0, atol=0.02)
        and np.abs(steps).max() > 3.5  # Any value is one step of its own size.
    )


def _few(count: int, size: int) -> bool:
    return count <= max(FLIPPED_SHARE * size, min(FLIPPED_COUNT, (size + 1) // 2))


def _compare_levels(name: str, a: Array, b: Array, noise: Noise) -> OutputCheck:
    """Quantised integers. Only in a deep model can one flipped step grow into many."""
    steps = np.abs(a - b)
    largest, flipped = int(steps.max(initial=0)), int(np.count_nonzero(steps))
    share = flipped / max(steps.size, 1)
    if largest <= 1 and _few(flipped, steps.size):
        return OutputCheck(name, True, "share one step off", share, FLIPPED_SHARE)
    spread = noise()
    if spread is not None and largest <= 2 * spread.max() and steps.mean() <= spread.mean():
        return _compare_quantised(name, a - np.median(b), b - np.median(b))
    if largest > 1:
        return OutputCheck(name, False, "most steps off", largest, 1)
    return OutputCheck(name, False, "share one step off", share, FLIPPED_SHARE)


def _wrong_channels(
    name: str, difference: Array, magnitude: Array, limit: float, noise: Noise
) -> Iterator[OutputCheck]:
    """Judges each slice of each axis at its own scale, since scores may stand beside pixels.

    A slice may also be small because its terms cancel, and then it is rightly inexact.
    """
    for axis, length in enumerate(magnitude.shape if magnitude.size else ()):
        others = tuple(other for other in range(magnitude.ndim) if other != axis)
        error, scale = difference.max(others), magnitude.max(others)
        wrong = (scale > 0) & (error > limit * scale + NEGLIGIBLE)
        if not wrong.any():
            continue
        usual = error <= 4 * error[~wrong].max(initial=0) + limit / 1e3 * scale.max()
        if wrong.mean() <= 0.01:  # Among so many, some are bound to be near zero.
            wrong &= ~usual
        count = (magnitude > 0).sum(others)
        if wrong.any() and (spread := noise()) is not None:
            wrong &= error > _margin(count) * spread.max(others)
        else:
            wrong &= ~(usual & ((count < SHORT_CHANNEL) | (wrong.sum() <= length / 10)))
        if wrong.any():
            index = np.flatnonzero(wrong)[np.argmax(error[wrong] / scale[wrong])]
            measure = f"largest difference / largest magnitude, at {index} on axis {axis}"
            yield OutputCheck(name, False, measure, float(error[index] / scale[index]), limit)


def _compare_collections(
    name: str, actual: Any, expected: Any, tolerance: float, quantised: bool
) -> OutputCheck:
    """Sequences and maps: the worst member speaks for all."""
    if (
        type(actual) is not type(expected)
        or len(actual) != len(expected)
        or (isinstance(expected, dict) and actual.keys() != expected.keys())
    ):
        return OutputCheck(name, False, "other members")
    if not expected:
        return OutputCheck(name, True, "both empty", 0)
    if isinstance(expected, dict):
        actual = [np.array([actual[key] for key in expected])]
        expected = [np.array([*expected.values()])]
    members = (
        compare(name, a, b, tolerance, quantised) for a, b in zip(actual, expected, strict=True)
    )
    return max(members, key=lambda member: (not member.passed, member.error or 0))
