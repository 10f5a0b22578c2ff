"""What a case is made of, and the model and feeds for it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx.parser

from armnn_ep.ir.graph import Array

SCALES = 1, 10

_random = np.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    operator: str  # perhaps with attributes, in ONNX's text format
    inputs: Callable[[int], list[Any]]  # arrays to feed, `Fixed` ones, and None for those left out
    note: str = ""
    outputs: int = 1
    opset: int = 21


@dataclass(frozen=True)
class Fixed:
    """A weight, or another constant of the model."""

    array: Array


def real(*shape: int) -> Array:
    return _random.standard_normal(shape, np.float32)


def unit(*shape: int) -> Array:
    return _random.random(shape, np.float32)


def whole(end: int, *shape: int, dtype: str = "int64") -> Array:
    return _random.integers(0, end, shape).astype(dtype)


def truth(*shape: int) -> Array:
    return unit(*shape) < 0.5


def weights(*shape: int) -> Fixed:
    return Fixed(real(*shape) / 30)


def fixed(value: Any, dtype: str = "int64") -> Fixed:
    return Fixed(np.array(value, dtype))


def floats(value: Any) -> Fixed:
    return fixed(value, "float32")


def levels(*shape: int) -> Array:
    return whole(255, *shape, dtype="uint8")


def kernel(*shape: int) -> Fixed:
    """Quantised weights."""
    return Fixed(whole(100, *shape, dtype="int8"))


# A scale and a zero point.
UNSIGNED, SIGNED = (floats(0.02), fixed(128, "uint8")), (floats(0.01), fixed(0, "int8"))


def image(n: int, channels: int = 64, side: int = 56) -> Array:
    return real(n, channels, side, side)


def tokens(n: int) -> Array:
    return real(n, 384, 768)


def boxes(count: int, extent: float = 640) -> Array:
    corners = unit(count, 2) * extent * 0.8
    return np.concatenate([corners, corners + (unit(count, 2) + 0.1) * extent * 0.18], 1)


def each(names: str, inputs: Callable[[int], list[Any]], **more: Any) -> Iterator[Case]:
    return (Case(name, inputs, **more) for name in names.split())


def build(case: Case) -> tuple[onnx.ModelProto, list[dict[str, Array]]]:
    """One model, in which only the axes that grow are symbolic, and its feeds for each scale."""
    small, large = map(case.inputs, SCALES)
    names = ["" if value is None else f"x{n}" for n, value in enumerate(small)]
    outputs = [f"y{n}" for n in range(case.outputs)]
    arguments = ", ".join(name or '""' for name in names)
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {case.opset}, "com.microsoft": 1]> g () => ()'
        f"{{ {', '.join(outputs)} = {case.operator}({arguments}) }}"
    )
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    feeds: list[dict[str, Array]] = [{}, {}]
    for name, a, b in zip(names, small, large, strict=True):
        if isinstance(a, Fixed):
            model.graph.initializer.append(onnx.numpy_helper.from_array(a.array, name))
        elif name:
            feeds[0][name], feeds[1][name] = a, b
            shape = [m if m == n else None for m, n in zip(a.shape, b.shape, strict=True)]
            code = onnx.helper.np_dtype_to_tensor_dtype(a.dtype)
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, code, shape))
    return model, feeds
