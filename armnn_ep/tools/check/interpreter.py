"""Runs a model on the CPU one node at a time, in a chosen float type, for a second opinion."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from armnn_ep.plugin.cpu.spare_session import PlainSession
from armnn_ep.tools.model_files import declared, graphs, reads, tensors
from armnn_ep.tools.sessions import CPU, run

Values = dict[str, Any]
# Sees a node that has just run and the values so far, and may replace the node's outputs there.
Visit = Callable[[onnx.NodeProto, Values], None]

_FLOATS = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)
_LONG_SUM = 10_000


class Interpreter:
    """Runs each node in the chosen float type, or in float32 if nothing can run it in float64."""

    def __init__(self, model: onnx.ModelProto, feeds: Mapping[str, Any]) -> None:
        """Takes the model over, and replaces each If by the branch that these inputs take."""
        self.model = onnx.inliner.inline_local_functions(model) if model.functions else model
        self.graph = self.model.graph
        if any(node.op_type == "If" for node in self.graph.node):
            taken = list(self._taken(self.graph.node, dict(feeds)))
            self.graph.ClearField("node")
            self.graph.node.extend(taken)

    def run(self, feeds: Mapping[str, Any], float_type: int, visit: Visit) -> Values:
        """The model's outputs, by name."""
        values, outputs = dict(feeds), [output.name for output in self.graph.output]
        values |= {
            tensor.name: numpy_helper.to_array(tensor)
            for tensor in self.graph.initializer
            if tensor.name in outputs
        }
        last_reader = {name: n for n, node in enumerate(self.graph.node) for name in reads(node)}
        for position, node in enumerate(self.graph.node):
            values |= self.run_node(node, values, float_type)
            visit(node, values)
            for name in reads(node):
                if last_reader[name] == position and name not in outputs:
                    values.pop(name, None)
        return {name: values[name] for name in outputs}

    def run_node(self, node: onnx.NodeProto, values: Values, float_type: int) -> Values:
        if float_type == TensorProto.DOUBLE:
            model, feeds = self._alone(node, values, float_type)
            with contextlib.suppress(Exception):  # The CPU provider lacks many float64 kernels.
                return _on_cpu(model, feeds)
            if _sums_many(model.graph, feeds):
                with contextlib.suppress(Exception):
                    return _in_numpy(model, feeds)
        return _on_cpu(*self._alone(node, values, TensorProto.FLOAT))

    def _taken(self, nodes: Iterable[onnx.NodeProto], values: Values) -> Iterator[onnx.NodeProto]:
        for node in nodes:
            if node.op_type != "If":
                values |= self.run_node(node, values, TensorProto.FLOAT)
                yield node
                continue
            read = helper.make_node("Identity", node.input, node.output[:1])
            condition = self.run_node(read, values, TensorProto.FLOAT)[node.output[0]]
            branch = helper.get_node_attr_value(node, "then_branch" if condition else "else_branch")
            _prefix_names(branch, f"{node.output[0]}/")  # Two branches may use one name.
            self.graph.initializer.extend(branch.initializer)
            ends = [
                helper.make_node("Identity", [inner.name], [outer])
                for inner, outer in zip(branch.output, node.output, strict=True)
            ]
            yield from self._taken([*branch.node, *ends], values)

    def _alone(
        self, node: onnx.NodeProto, values: Values, float_type: int
    ) -> tuple[onnx.ModelProto, Values]:
        names, dtype = set(reads(node)), helper.tensor_dtype_to_np_dtype(float_type)
        feeds = {name: _converted(values[name], dtype) for name in names & values.keys()}
        graph = helper.make_graph(
            [node],
            "node",
            [declared(name, value) for name, value in feeds.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
            [t for t in self.graph.initializer if t.name in names and t.name not in feeds],
        )
        _retype(graph, float_type)
        if float_type == TensorProto.DOUBLE and self._stashes(node):
            _set_attribute(graph.node[0], "stash_type", float_type)
        version = max(self.model.ir_version, 4)
        opsets = self.model.opset_import
        return helper.make_model(graph, opset_imports=opsets, ir_version=version), feeds

    def _stashes(self, node: onnx.NodeProto) -> bool:
        """Whether it takes its statistics in float32 unless told otherwise."""
        opset = next((each.version for each in self.model.opset_import if not each.domain), 0)
        return node.op_type in ("GroupNormalization", "RMSNormalization") and opset >= 21


def _set_attribute(node: onnx.NodeProto, name: str, value: int) -> None:
    others = [attribute for attribute in node.attribute if attribute.name != name]
    node.ClearField("attribute")
    node.attribute.extend([*others, helper.make_attribute(name, value)])


def _prefix_names(branch: onnx.GraphProto, prefix: str) -> None:
    own = {name for node in branch.node for name in node.output if name}
    own |= {tensor.name for tensor in branch.initializer}
    for graph in graphs(branch):
        for names in (side for node in graph.node for side in (node.input, node.output)):
            names[:] = [prefix * (name in own) + name for name in names]
        for value in (*graph.initializer, *graph.input, *graph.output):
            value.name = prefix * (value.name in own) + value.name


def _converted(value: Any, dtype: Any) -> Any:
    if isinstance(value, list):
        return [_converted(member, dtype) for member in value]
    is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    return value.astype(dtype, copy=False) if is_float else value


def _retype(graph: onnx.GraphProto, float_type: int) -> None:
    dtype = helper.tensor_dtype_to_np_dtype(float_type)
    for tensor in tensors(graph):
        if tensor.data_type in _FLOATS and tensor.data_type != float_type:
            array = numpy_helper.to_array(tensor).astype(dtype)
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    for each in graphs(graph):
        each.ClearField("value_info")
        for kind in _tensor_types(each):
            if kind.elem_type in _FLOATS:
                kind.elem_type = float_type
        for attribute in (a for node in each.node for a in node.attribute):
            if attribute.name in ("to", "dtype") and attribute.i in _FLOATS:
                attribute.i = float_type
            elif attribute.name == "accuracy_level":  # It lets MatMulNBits round its input.
                attribute.i = 0


def _tensor_types(graph: onnx.GraphProto) -> Iterator[onnx.TypeProto.Tensor]:
    for value in (*graph.input, *graph.output):
        yield value.type.tensor_type
        yield value.type.sequence_type.elem_type.tensor_type


def _sums_many(graph: onnx.GraphProto, feeds: Values) -> bool:
    """Whether float64 is worth ONNX's reference operators, some of which loop in Python."""
    (node,) = graph.node
    if node.op_type == "Conv":
        shapes = {t.name: t.dims for t in graph.initializer} | {
            n: v.shape for n, v in feeds.items()
        }
        return bool(math.prod(shapes[node.input[1]][1:]) >= _LONG_SUM)
    return (
        node.op_type.startswith(("Global", "Reduce"))
        or node.op_type.endswith(("Normalization", "Softmax", "Loss"))
        or node.op_type in ("Loop", "Scan")
        or any(a.name == "kernel_shape" and math.prod(a.ints) >= _LONG_SUM for a in node.attribute)
    )


def _on_cpu(model: onnx.ModelProto, feeds: Values) -> Values:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1  # Starting threads takes longer than most nodes.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = PlainSession(model.SerializeToString(), options, providers=[CPU], enable_fallback=0)
    return dict(zip((o.name for o in model.graph.output), run(session, feeds), strict=True))


def _in_numpy(model: onnx.ModelProto, feeds: Values) -> Values:
    from onnx.reference import ReferenceEvaluator

    with np.errstate(all="ignore"):
        results = ReferenceEvaluator(model).run(None, feeds)
    return dict(zip((o.name for o in model.graph.output), map(np.asarray, results), strict=True))
