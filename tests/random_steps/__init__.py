"""The ways in which a random graph grows. Together they draw on every operator."""

from tests.random_steps import (
    elementwise,
    images,
    indexing,
    layers,
    quantised,
    sequences,
    transformers,
)
from tests.random_steps.drawing import STEPS

__all__ = [
    "STEPS",
    "elementwise",
    "images",
    "indexing",
    "layers",
    "quantised",
    "sequences",
    "transformers",
]
