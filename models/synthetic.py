"""Networks whose sizes depend on their data, with random weights."""

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper


def mixture_of_experts(width: int = 64, experts: int = 8) -> onnx.ModelProto:
    """Each token goes to two experts. As in PyTorch's exports, a NonZero finds each one's tokens."""
    random = np.random.default_rng(0)
    constants = {
        "gate": random.standard_normal((width, experts), np.float32),
        "two": np.array([2]),
        "one": np.array([1]),
        "first": np.array(0),
        "zero": np.array(0, np.float32),
    }
    body = "logits = MatMul(x, gate) scores, chosen = TopK(logits, two) sum0 = Mul(x, zero)"
    for n in range(experts):
        constants[f"number{n}"] = np.array(n)
        constants[f"w{n}"] = random.standard_normal((width, width), np.float32) / width
        body += f"""
            hit{n} = Equal(chosen, number{n})  places{n} = NonZero(hit{n})
            tokens{n} = Gather(places{n}, first)  given{n} = Gather(x, tokens{n})
            made{n} = MatMul(given{n}, w{n})  rows{n} = Unsqueeze(tokens{n}, one)
            sum{n + 1} = ScatterND<reduction="add">(sum{n}, rows{n}, made{n})"""
    kind = f"float[tokens,{width}]"
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21]> g ({kind} x) => ({kind} sum{experts}) {{{body}}}'
    )
    model.graph.initializer.extend(numpy_helper.from_array(v, n) for n, v in constants.items())
    return model
