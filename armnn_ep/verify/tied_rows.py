"""Puts a list of detections in our order, where their scores are tied. It needs no graph."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from armnn_ep.ir.graph import Array

Outputs = Mapping[str, Any]


def reorderings(actual: Outputs, expected: Outputs, tolerance: float) -> Iterator[Outputs]:
    """The expected outputs, for each way to read their leading axes as batches and detections."""
    names = [
        name
        for name, value in expected.items()
        if isinstance(value, np.ndarray) and value.size and value.dtype.kind != "O"
        if np.shape(actual[name]) == value.shape
    ]
    for shape in sorted({expected[name].shape[:rank] for name in names for rank in (1, 2)} - {()}):
        listed = [name for name in names if expected[name].shape[: len(shape)] == shape]
        a, b = (_table([side[name] for name in listed], shape) for side in (actual, expected))
        unit = np.abs(b).max(axis=(0, 1)) + 1e-30
        for column in np.flatnonzero(_are_scores(b))[:2]:
            orders = [
                _order(*pair, column, tolerance) for pair in zip(a / unit, b / unit, strict=True)
            ]
            rows = (np.array(orders) + shape[-1] * np.arange(len(b))[:, None]).ravel()
            yield dict(expected) | {
                name: expected[name].reshape(rows.size, -1)[rows].reshape(expected[name].shape)
                for name in listed
            }


def _table(outputs: list[Array], shape: tuple[int, ...]) -> Array:
    """Batches of rows, each with all that the outputs say of one detection."""
    batches = shape[0] if len(shape) > 1 else 1
    columns = [output.reshape(batches, shape[-1], -1).astype(np.float64) for output in outputs]
    return np.nan_to_num(np.concatenate(columns, axis=-1), posinf=0, neginf=0)


def _are_scores(table: Array) -> Any:
    """Scores descend, and unlike labels and batch numbers they have fractions."""
    return (np.diff(table, axis=1) <= 0).all(axis=(0, 1)) & (table % 1).any(axis=(0, 1))


def _order(a: Array, b: Array, scores: int, tolerance: float) -> Array:
    """For each of our rows, the nearest row of the others that is tied with the one in its place."""
    order = np.arange(len(b))
    moved = free = np.flatnonzero(np.abs(a - b).max(axis=1) > tolerance)
    for row in moved:
        tied = free[np.abs(b[free, scores] - b[row, scores]) <= tolerance]
        if not tied.size:
            return np.arange(len(b))
        order[row] = tied[np.abs(b[tied] - a[row]).max(axis=1).argmin()]
        free = free[free != order[row]]
    return order
