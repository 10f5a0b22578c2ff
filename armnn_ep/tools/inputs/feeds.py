"""Inputs for a model: checked if given, and made up validly from its signature if not."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from armnn_ep.engine.shapes import check_names, is_fixed, size_name, size_of
from armnn_ep.ir.errors import InvalidInput, some
from armnn_ep.ir.graph import Array, DType, Node
from armnn_ep.tools.inputs.media import Media
from armnn_ep.tools.inputs.sounds import RATE
from armnn_ep.tools.sessions import Feeds, Observed

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}
_KEEP_VALUES = {
    "Reshape",
    "Cast",
    "Squeeze",
    "Unsqueeze",
    "Flatten",
    "Transpose",
    "Identity",
    "Slice",
    "Expand",
}


GivenFeeds: TypeAlias = Mapping[Any, Any]  # by name, by position, or media by their class


def complete_feeds(
    observed: Observed, feeds: GivenFeeds | None, dims: Mapping[str, int] | None, seed: int = 0
) -> Feeds:
    inputs, dims = {each.name: each for each in observed.session.get_inputs()}, dims or {}
    optional = {each.name for each in observed.session.get_overridable_initializers()}
    positions: dict[Any, str] = dict(enumerate(inputs))
    for kind in (key for key in feeds or {} if isinstance(key, type)):
        positions[kind] = _input_for(kind, inputs, dims)
    given = {str(positions.get(key, key)): value for key, value in (feeds or {}).items()}
    if len(given) < len(feeds or {}):
        raise InvalidInput("an input is given twice, by name and by position")
    if unknown := sorted(given.keys() - inputs.keys() - optional):
        raise InvalidInput(
            f"the model has no input {unknown[0]!r}. Its inputs are {', '.join(inputs)}"
        )
    check_names(dims, inputs.values())
    if bad := [size for size in dims.values() if not isinstance(size, Integral) or size < 0]:
        raise InvalidInput(f"a size is a whole number, not {bad[0]!r}")

    sizes = dict(dims)
    for name in given.keys() & inputs.keys():
        if isinstance(given[name], Media):
            open_sizes = _known_sizes(inputs[name], dims)
            given[name] = given[name].fitted(name, open_sizes, _element_type(inputs[name]))
        given[name] = _as_fed(inputs[name], given[name])
        for axis, size in enumerate(getattr(given[name], "shape", ())[: len(inputs[name].shape)]):
            sizes[size_name(inputs[name], axis)] = size
    random = np.random.default_rng(seed)
    try:
        generated = {
            name: _generate(each, sizes, observed, random)
            for name, each in inputs.items()
            if name not in given
        }
    except (MemoryError, ValueError) as error:
        raise InvalidInput(f"cannot generate inputs of these sizes: {error}") from None
    return Feeds(generated | given, _advice([*inputs.values()], generated))


def _advice(inputs: Sequence[Any], generated: Mapping[str, Array]) -> str:
    """For when the model cannot run on them."""
    if not generated:
        return ""
    made_up = some([f"{name} {list(array.shape)}" for name, array in generated.items()])
    values = [value for value in inputs if value.name in generated]
    names = {
        size_name(v, n): None for v in values for n, s in enumerate(v.shape) if not is_fixed(s)
    }
    sizes = f", or set {some([*names])} with --dim NAME=SIZE" if names else ""
    return f"These inputs were made up: {made_up}. Give real ones with -i{sizes}."


def _input_for(kind: type[Media], inputs: Mapping[str, Any], dims: Mapping[str, int]) -> str:
    for name, value in inputs.items():
        if kind.suits(_known_sizes(value, dims), _element_type(value)):
            return name
    shapes = ", ".join(f"{name} {value.shape}" for name, value in inputs.items())
    raise InvalidInput(f"no input of the model has a {kind.noun}'s shape. Its inputs are {shapes}")


def _known_sizes(value: Any, dims: Mapping[str, int]) -> list[int | None]:
    return [
        size if is_fixed(size) else dims.get(size_name(value, axis))
        for axis, size in enumerate(value.shape)
    ]


def _element_type(value: Any) -> DType | None:
    match = re.fullmatch(
        r"tensor\((float|double|float16|bool|string|u?int(?:8|16|32|64))\)", value.type
    )
    return np.dtype(_DTYPES.get(match[1], match[1])) if match else None


def _as_fed(value: Any, data: Any) -> Any:
    """Converts numbers of the right kind to the input's type, since NumPy defaults to 64 bits."""
    dtype = _element_type(value)
    if dtype is None:
        return data
    try:
        array = np.asarray(data)
    except ValueError:
        raise InvalidInput(f"the input {value.name!r} is not a rectangular array") from None
    if dtype.kind == "O":
        return array
    if array.dtype.kind not in "biuf" or (
        dtype.kind != "f" and not np.array_equal(array.astype(dtype), array)
    ):
        raise InvalidInput(
            f"the input {value.name!r} must be {dtype}, and these {array.dtype} values do not fit that"
        )
    fits = len(value.shape) == array.ndim and all(
        a == b for a, b in zip(value.shape, array.shape, strict=True) if is_fixed(a)
    )
    if value.shape and not fits:
        raise InvalidInput(
            f"the input {value.name!r} must have the shape {value.shape}, not {list(array.shape)}"
        )
    return array.astype(dtype, order="C", copy=False)


def _generate(
    value: Any, sizes: dict[str, int], observed: Observed, random: "np.random.Generator"
) -> Array:
    dtype = _element_type(value)
    if dtype is None:
        raise InvalidInput(
            f"cannot generate {value.name!r} of type {value.type}; give it as an input"
        )
    shape = [size_of(value, axis, sizes) for axis in range(len(value.shape))]
    if dtype.kind == "O":
        return np.full(shape, "1", dtype)
    if value.name in ("sr", "sample_rate", "sampling_rate") and dtype.itemsize > 1:
        return np.full(shape, RATE, dtype)
    if "mask" in value.name:
        return np.ones(shape, dtype)
    if dtype.kind == "f":
        return np.asarray(random.standard_normal(shape), dtype)
    if "position" in value.name and shape:
        return np.broadcast_to(np.arange(shape[-1], dtype=dtype), shape).copy()
    if dtype.kind == "b":
        return np.asarray(
            random.random(shape) < 0.5 if np.prod(shape) > 1 else np.zeros(shape), dtype
        )
    rows = _table_rows(value.name, observed) or (
        np.iinfo(dtype).max if dtype.itemsize == 1 else None
    )
    return np.asarray(random.integers(rows, size=shape) if rows else np.ones(shape), dtype)


def _table_rows(name: str, observed: Observed) -> int | None:
    """The smallest table that this input indexes, if any."""
    readers: dict[str, list[Node]] = defaultdict(list)
    nodes = [node for partition in observed.provider.partitions for node in partition.graph.nodes]
    for node in nodes + [node for node, _ in observed.provider.refusals.values()]:
        for value in filter(None, node.inputs):
            readers[value.name].append(node)
    found, names = [], [name]
    for name in names:
        for node in readers[name]:
            table, indices = node.inputs[0], node.input(1)
            if (
                node.op_type == "Gather"
                and table
                and table.shape
                and indices
                and indices.name == name
            ):
                found.append(table.shape[node.attributes.get("axis", 0)])
            elif node.op_type in _KEEP_VALUES and table and table.name == name:
                names += [value.name for value in node.outputs if value]
    return min((rows for rows in found if isinstance(rows, int)), default=None)
