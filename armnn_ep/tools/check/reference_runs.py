"""More evidence about outputs that differ from the CPU provider's. It is slow, and may be lacking."""

import contextlib
import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from armnn_ep.ir.graph import Array
from armnn_ep.tools.check.interpreter import Interpreter, Values
from armnn_ep.tools.check.ties import follow_choice, indices_of, scores_of
from armnn_ep.tools.model_files import read_model, reads
from armnn_ep.tools.sessions import Model, ProviderOptions, open_observed, run
from armnn_ep.verify.taint import SELECTORS, Taint

NOISE_SAMPLES = 3
# Relative errors: float16's rounding, and that of a float32 sum of some length.
HALF_ROUNDING, FLOAT32_ROUNDING = 2.0**-11, 2.0**-21
QUANTISED_ROUNDING = 2.0**-16  # more, since a few samples must meet a rare flip
MAX_SETTINGS = 8  # A constant this small may be no weight, but a Resize's scales or the like.
QUANTISED_TIE = 0.05  # a few steps


class ReferenceRuns:
    def __init__(
        self, model: Model, options: ProviderOptions, feeds: Mapping[str, Any], taint: Taint
    ) -> None:
        self._model, self._options, self._feeds = model, options, feeds
        self._taint, self._tolerance = taint, taint.tolerance

    def with_our_ties(self) -> Values | None:
        # Here and below: any model may be beyond the interpreter, and then the mismatch stands.
        with contextlib.suppress(Exception):
            return self._following_us(TensorProto.FLOAT) if self._choices else None
        return None

    def in_float64(self) -> Values | None:
        with contextlib.suppress(Exception):
            return self._following_us(TensorProto.DOUBLE)
        return None

    def noise(self, name: str, shape: tuple[int, ...]) -> Array | None:
        """How far each element of an output moves when every node rounds a little differently."""
        if not self._samples or self._samples[0][name].shape != shape:
            return None
        plain, *disturbed = (sample[name] for sample in self._samples)
        with np.errstate(invalid="ignore"):
            moves = [np.abs(d - plain.astype(float)) for d in disturbed if d.shape == shape]
        return np.nan_to_num(np.max(moves, axis=0), posinf=0) if moves else None

    @functools.cached_property
    def _interpreter(self) -> Interpreter:
        return Interpreter(read_model(self._model), self._feeds)

    @functools.cached_property
    def _choices(self) -> Values:
        """Our indices at each node that selects by score."""
        graph = self._interpreter.graph
        names = [indices_of(node) for node in graph.node if node.op_type in SELECTORS]
        if not names:
            return {}
        exposed = onnx.ModelProto()
        exposed.CopyFrom(self._interpreter.model)
        outputs = dict.fromkeys([output.name for output in graph.output] + names)
        exposed.graph.output.extend(
            onnx.ValueInfoProto(name=name) for name in [*outputs][len(graph.output) :]
        )
        results = run(open_observed(exposed, self._options).session, self._feeds)
        return {name: value for name, value in zip(outputs, results, strict=True) if name in names}

    def _following_us(self, float_type: int) -> Values:
        def visit(node: onnx.NodeProto, values: Values) -> None:
            if node.op_type in SELECTORS and scores_of(node) in values:
                quantised = indices_of(node) in self._taint.quantised
                if quantised or values[scores_of(node)].dtype.kind == "f":
                    follow_choice(
                        node,
                        values,
                        self._choices[indices_of(node)],
                        QUANTISED_TIE if quantised else self._tolerance,
                        lambda changed: self._interpreter.run_node(node, changed, float_type),
                    )

        return self._interpreter.run(self._feeds, float_type, visit)

    @functools.cached_property
    def _samples(self) -> list[Values]:
        """An undisturbed run, and then the disturbed ones."""
        size = QUANTISED_ROUNDING if self._taint.quantised else FLOAT32_ROUNDING
        size = HALF_ROUNDING if self._taint.relaxed else size
        samples = []
        with contextlib.suppress(Exception):
            samples.append(self._interpreter.run(self._feeds, TensorProto.FLOAT, lambda *_: None))
            for seed in range(NOISE_SAMPLES):
                samples.append(self._disturbed_run(size, np.random.default_rng(seed)))
        return samples

    def _disturbed_run(self, size: float, random: np.random.Generator) -> Values:
        data = set(self._feeds)  # Sizes and constants are the same on every provider.

        def visit(node: onnx.NodeProto, values: Values) -> None:
            if node.op_type not in ("Shape", "Size") and not data.isdisjoint(reads(node)):
                data.update(node.output)
                for name in filter(None, node.output):
                    values[name] = _disturbed(values[name], size, random)

        weights = {
            tensor.name: numpy_helper.to_array(tensor)
            for tensor in self._interpreter.graph.initializer
            if tensor.data_type == TensorProto.FLOAT and math.prod(tensor.dims) > MAX_SETTINGS
        }
        feeds = {k: _disturbed(v, size, random) for k, v in (weights | dict(self._feeds)).items()}
        return self._interpreter.run(feeds, TensorProto.FLOAT, visit)


def _disturbed(value: Any, size: float, random: np.random.Generator) -> Any:
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return value
    with np.errstate(all="ignore"):
        exact = np.frexp(value)[0] / HALF_ROUNDING % 1 == 0  # Counts and labels are never rounded.
        moved = value * (1 + size * random.standard_normal(value.shape, np.float32))
    return np.where(exact, value, moved)
