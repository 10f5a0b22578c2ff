"""The ways in which a random graph grows. Together they draw on every operator."""

from tests.random_steps import (
    control_flow,
    disguises,
    elementwise,
    external,
    fused,
    images,
    indexing,
    large_halves,
    layers,
    long_axes,
    qlinear,
    quantised,
    sequences,
    transformers,
)
from tests.random_steps.drawing import STEPS

# Each kind's chance to be in a graph, and its steps. These are never drawn inside a body.
RARE_STEPS = [
    (0.15, long_axes.WAYS),
    (0.15, large_halves.WAYS),
    (0.08, external.WAYS),
    (0.14, control_flow.WAYS),
]

__all__ = [
    "RARE_STEPS",
    "STEPS",
    "disguises",
    "elementwise",
    "fused",
    "images",
    "indexing",
    "layers",
    "qlinear",
    "quantised",
    "sequences",
    "transformers",
]
