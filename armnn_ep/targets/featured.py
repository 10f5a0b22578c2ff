"""A target with optional features, which it gives up one by one if the driver refuses a kernel."""

from dataclasses import dataclass, field, replace
from enum import Flag
from typing import Self

from armnn_ep.targets.generic import Generic


@dataclass(frozen=True)
class Featured(Generic):
    features: Flag = field(kw_only=True)  # Their order is that in which they are given up.

    def without_a_feature(self) -> Self | None:
        if first := next(iter(self.features), None):
            return replace(self, features=self.features & ~first)
        return super().without_a_feature()
