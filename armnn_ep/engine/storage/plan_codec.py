"""Plans as what JSON can hold: a record is an object whose one key is its type's name."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from armnn_ep.ir.graph import Array
from armnn_ep.ir.plans import plan

_RECORDS = {
    name: kind
    for name, kind in vars(plan).items()
    if dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")
}


def encode(item: Any, keep_array: Callable[[Array], str]) -> Any:
    if isinstance(item, np.ndarray):
        return {"array": keep_array(item)}
    if type(item).__name__ in _RECORDS:
        fields = item if isinstance(item, tuple) else vars(item).values()
        return {type(item).__name__: [encode(field, keep_array) for field in fields]}
    return [encode(part, keep_array) for part in item] if isinstance(item, list | tuple) else item


def decode(item: Any, find_array: Callable[[str], Array], sequence: type = tuple) -> Any:
    def decoded(part: Any) -> Any:
        if type(part) is list:
            return sequence([decoded(p) if type(p) in (list, dict) else p for p in part])
        if type(part) is not dict:
            return part
        ((kind, content),) = part.items()
        return find_array(content) if kind == "array" else _RECORDS[kind](*decoded(content))

    return decoded(item)
