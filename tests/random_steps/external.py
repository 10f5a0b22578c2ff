"""Weights in a file beside the model."""

import copy
from pathlib import Path

import onnx
from onnx.external_data_helper import set_external_data

from tests.random_graphs import bodies, nested


def project(g):
    """So that there is a weight to put there."""
    x = g.some(g.random.randint(1, 3))
    g.node("MatMul", g.projected(x, 8), g.weights(8, g.random.choice([3, 16, 600])))
    g.external = True


def is_weight(tensor):
    """ONNX Runtime infers shapes from axes, sizes and scales, which must stay in the model."""
    return tensor.data_type != onnx.TensorProto.INT64 and len(tensor.raw_data) > 24


def saved(proto, folder):
    proto, path = copy.deepcopy(proto), Path(folder, "model.onnx")
    inner = [body for node in nested(proto.graph.node) for body in bodies(node)]
    for graph in (proto.graph, *inner):
        for tensor in filter(is_weight, graph.initializer):
            set_external_data(tensor, "weights.bin")
    onnx.save(proto, path)
    return path


WAYS = [project]
