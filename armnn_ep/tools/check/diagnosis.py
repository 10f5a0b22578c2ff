"""Finds the first node whose output departs from the CPU provider's, and a small model that shows it."""

import bisect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from armnn_ep.tools.model_files import declared, read_model, reads
from armnn_ep.tools.sessions import Model, ProviderOptions, open_observed, open_on_cpu, run

Matches = Callable[[str, Any, Any], bool]


class Diagnosis:
    def __init__(
        self, model: Model, feeds: Mapping[str, Any], options: ProviderOptions, matches: Matches
    ) -> None:
        self._model = read_model(model)
        self._options, self._matches, self._nodes = options, matches, list(self._model.graph.node)
        self._values = dict(feeds)
        self._made = [name for node in self._nodes for name in node.output if name]
        self._values |= zip(
            self._made,
            run(open_on_cpu(self._part(self._nodes, self._made)), self._feeds(self._nodes)),
            strict=True,
        )
        self.position = self._first_departure()

    @property
    def node(self) -> str:
        node = self._nodes[self.position]
        return f"{node.op_type} node {node.name or node.output[0]!r}"

    def write_reproducer(self, folder: Path) -> None:
        """The fewest nodes up to the culprit that still fail, with inputs, as an ONNX test case."""
        end, length = self.position + 1, 1
        outputs = [name for name in self._nodes[self.position].output if name]
        while length < end and not self._reproduces(self._nodes[end - length : end], outputs):
            length *= 2
        nodes = self._nodes[max(end - length, 0) : end]
        (data := folder / "test_data_set_0").mkdir(parents=True)
        onnx.save(self._part(nodes, outputs), folder / "model.onnx")
        for side, names in (("input", self._feeds(nodes)), ("output", outputs)):
            for number, name in enumerate(names):
                value = self._values[name]
                write = (
                    numpy_helper.from_list if isinstance(value, list) else numpy_helper.from_array
                )
                (data / f"{side}_{number}.pb").write_bytes(write(value, name).SerializeToString())

    def _reproduces(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> bool:
        """Whether these nodes alone show the mismatch, from inputs that are all tensors and so fit in files."""
        tensors = all(isinstance(value, np.ndarray) for value in self._feeds(nodes).values())
        return tensors and bool(self._departing(nodes, outputs))

    def _first_departure(self) -> int:
        if departing := self._departing(self._nodes, self._made):
            return next(
                position for position, node in enumerate(self._nodes) if departing[0] in node.output
            )

        # Exposing every value changes what is fused, which hid the fault. So cut the model instead.
        def fails_up_to(position: int) -> bool:
            head, later = (
                self._nodes[: position + 1],
                {name for node in self._nodes[position + 1 :] for name in reads(node)},
            )
            later |= {output.name for output in self._model.graph.output}
            cut = [name for node in head for name in node.output if name in later]
            return bool(cut and self._departing(head, cut))

        return bisect.bisect_left(range(len(self._nodes) - 1), True, key=fails_up_to)

    def _departing(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[str]:
        actual = run(
            open_observed(self._part(nodes, outputs), self._options).session, self._feeds(nodes)
        )
        return [
            name
            for name, value in zip(outputs, actual, strict=True)
            if not self._matches(name, value, self._values[name])
        ]

    def _feeds(self, nodes: Sequence[onnx.NodeProto]) -> dict[str, Any]:
        made = {name for node in nodes for name in node.output}
        return {
            name: self._values[name]
            for node in nodes
            for name in reads(node)
            if name not in made and name in self._values
        }

    def _part(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> onnx.ModelProto:
        feeds, read = self._feeds(nodes), {name for node in nodes for name in reads(node)}
        known = {value.name: value for value in self._model.graph.input}
        inputs = [known.get(name) or declared(name, data) for name, data in feeds.items()]
        constants = [
            tensor for tensor in self._model.graph.initializer if tensor.name in read - feeds.keys()
        ]
        graph = onnx.helper.make_graph(
            nodes, "part", inputs, [onnx.ValueInfoProto(name=name) for name in outputs], constants
        )
        return onnx.helper.make_model(
            graph,
            opset_imports=self._model.opset_import,
            functions=self._model.functions,
            ir_version=max(self._model.ir_version, 4),
        )
