"""A large LSTM and a GRU, for the kernels of their steps."""

import numpy as np
import onnx
import onnx.parser

from models.inputs import Feeds, noise

_GRAPH = """<ir_version: 10, opset_import: ["": 21]> g (float[steps,batch,80] x) => (y) {
  a = LSTM<hidden_size=512>(x, w, r)  b = Squeeze(a, one)  y = GRU<hidden_size=256>(b, v, s) }"""
_SHAPES = {"w": (1, 2048, 80), "r": (1, 2048, 512), "v": (1, 768, 512), "s": (1, 768, 256)}


def model() -> onnx.ModelProto:
    result = onnx.parser.parse_model(_GRAPH)
    weights = {name: noise(*shape) / 32 for name, shape in _SHAPES.items()} | {"one": np.array([1])}
    result.graph.initializer.extend(onnx.numpy_helper.from_array(v, n) for n, v in weights.items())
    return result


def feeds() -> list[Feeds]:
    return [{"x": noise(20, batch, 80)} for batch in (1, 8)]
