"""The `shapes` option: Plans for a session's partitions before its first run.

A provider cannot run its session. So each partition gets made-up inputs, and passes its outputs on
to the next ones, whose sizes may depend on them.
"""

import contextlib
import functools
import logging
from collections.abc import Callable, Sequence

import numpy as np

from armnn_ep.engine import shapes
from armnn_ep.engine.partition import Partition
from armnn_ep.ir.errors import ArmNNError, InvalidInput
from armnn_ep.ir.graph import Array, Node, Value

DEEPEST = 50  # nodes of other providers in a row, through which a size is followed


class WarmUp:
    def __init__(self, wanted: shapes.Shapes, is_for_any_model: bool) -> None:
        """If it `is_for_any_model`, names that this one lacks are ignored."""
        self._is_for_any_model = is_for_any_model
        self._first_inputs: dict[str, Value] = {}  # of the node that makes each value
        self._want(wanted)

    def _want(self, wanted: shapes.Shapes) -> None:
        self._wanted = wanted
        self._cases = [_Case(sizes, self._first_inputs) for sizes in shapes.cases(wanted) if sizes]

    @property
    def has_cases(self) -> bool:
        return bool(self._cases)

    def learn(self, nodes: Sequence[Node], model_inputs: Sequence[Value]) -> None:
        """Of the model, or of a body, which has no model inputs."""
        if model_inputs and self._is_for_any_model:
            names = shapes.open_names(model_inputs)
            self._want({name: spans for name, spans in self._wanted.items() if name in names})
        elif model_inputs:
            shapes.check_names(self._wanted, model_inputs)
        for node in nodes:
            if first := node.input(0):
                like = Value(first.name, first.type_name, first.dtype, first.shape)
                self._first_inputs |= {value.name: like for value in node.outputs if value}

    def prepare(self, partition: Partition) -> None:
        problems = []
        for case in self._cases:
            try:
                case.prepare(partition)
            except (ArmNNError, MemoryError) as error:
                problems.append(f"at {case.given}, {error}")
        if problems:
            logging.getLogger("armnn_ep").log(
                logging.WARNING if len(problems) == len(self._cases) else logging.INFO,
                "armnn_ep: a partition is not prepared for the option shapes: %s.",
                problems[0],
            )
        is_foreseen = self._wanted.keys() >= set(shapes.open_names(partition.graph.inputs))
        if self._cases and (shapes.has_ranges(self._wanted) or not is_foreseen):
            partition.generalise()

    def finish(self) -> None:
        """Lets go of the made-up tensors."""
        for case in self._cases:
            case.outputs.clear()


class _Case:
    def __init__(self, sizes: dict[str, int], first_inputs: dict[str, Value]) -> None:
        self.given, self._sizes, self._first_inputs = sizes, dict(sizes), first_inputs
        # A partition runs only if another reads its outputs.
        self.outputs: dict[str, tuple[Callable[[], list[Array]], int]] = {}

    def prepare(self, partition: Partition) -> None:
        run = functools.cache(partition.prepare_for(list(map(self._array, partition.graph.inputs))))
        self.outputs |= {value.name: (run, n) for n, value in enumerate(partition.graph.outputs)}

    def _array(self, value: Value) -> Array:
        computed = self._computed(value)
        # One is a valid index, length, mask and scale.
        return np.ones(self._shape(value), value.dtype) if computed is None else computed

    def _computed(self, value: Value) -> Array | None:
        if value.name in self.outputs:
            run, position = self.outputs[value.name]
            with contextlib.suppress(ArmNNError):
                return run()[position]
        return None

    def _shape(self, value: Value, depth: int = 0) -> tuple[int, ...]:
        """What another provider makes is taken to be like its first input, where nothing says more."""
        if (computed := self._computed(value)) is not None:
            return tuple(computed.shape)
        first = self._first_inputs.get(value.name)
        is_open = value.shape is None or set(shapes.open_names([value])) - self._sizes.keys()
        like = self._shape(first, depth + 1) if first and is_open and depth < DEEPEST else None
        if value.shape is None and like is None:
            raise InvalidInput(f"the rank of {value.name!r} is unknown")
        if value.shape is None:
            return like or ()
        for axis, size in enumerate(like if like and len(like) == len(value.shape) else ()):
            self._sizes.setdefault(shapes.size_name(value, axis), size)
        return tuple(shapes.size_of(value, axis, self._sizes) for axis in range(len(value.shape)))
