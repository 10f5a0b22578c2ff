"""The provider's options."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

from armnn_ep.ir.errors import ArmNNError


@dataclass(frozen=True)
class Options:
    device: str | None = None
    exclude: frozenset[str] = frozenset()

    @staticmethod
    def parse(given: Mapping[str, str]) -> "Options":
        valid = [field.name for field in dataclasses.fields(Options)]
        if unknown := sorted(given.keys() - valid):
            raise ArmNNError(f"unknown option {unknown[0]!r}. The options are {', '.join(valid)}")
        excluded = (name.strip() for name in given.get("exclude", "").split(","))
        return Options(given.get("device", "").strip() or None, frozenset(filter(None, excluded)))
