"""Small models with random weights, so that nothing is downloaded."""

import math
import re

import numpy as np
import onnx
import onnx.parser

# Each is inputs and nodes in ONNX's text. A name such as w8x4 stands for weights of that shape, in
# the first input's type, and i8x4 for int8 ones. Outputs are the names that start with y.
_IMAGE, _ROWS = "float[2,8,19,23] x", "float[37,300] x"
OPERATORS = {
    "Exp,Erf,Tanh,Sigmoid": (_ROWS, "y = Exp(x) y1 = Erf(x) y2 = Tanh(x) y3 = Sigmoid(x)"),
    "Sin,Log,Sqrt,Pow,Div": (
        _ROWS,
        "a = Abs(x) y = Sin(x) y1 = Log(a) y2 = Sqrt(a) y3 = Pow(a, w300) y4 = Div(x, w300)",
    ),
    "Cast,Mod,Where": (
        _ROWS,
        "k = Constant<value_float=1e12>() m = Mul(x, k) c = Cast<to=7>(m) n = Constant<value_int=97>() "
        "y = Mod(c, n) g = Greater(x, w300) y1 = Where(g, c, y) y2 = Cast<to=10>(x)",
    ),
    "Softmax": (_ROWS, "y = Softmax(x) y1 = Softmax<axis=0>(x)"),
    "LayerNormalization": (_ROWS, "y = LayerNormalization(x, w300, w300)"),
    "InstanceNormalization": (_IMAGE, "y = InstanceNormalization(x, w8, w8)"),
    "ReduceMean,ReduceMax,ArgMax": (
        "float[3,100000] x",
        "a = Abs(x) y = ReduceMean(a) y1 = ReduceMax(x) y2 = ArgMax<axis=1>(x)",
    ),
    "Conv": (
        "float[1,128,64,64] x, float[4,64,64,192] z",  # large enough for Winograd and sliding windows
        "y = Conv<pads=[1,1,1,1]>(x, w128x128x3x3) t = Transpose<perm=[0,3,1,2]>(z) "
        "d = Conv<group=192, pads=[1,1,1,1]>(t, w192x1x3x3) y1 = Transpose<perm=[0,2,3,1]>(d)",
    ),
    "ConvTranspose": (_IMAGE, "y = ConvTranspose<strides=[2,2]>(x, w8x6x3x3)"),
    "MaxPool,AveragePool": (
        _IMAGE,
        "y = MaxPool<kernel_shape=[3,3], strides=[2,2]>(x) y1 = AveragePool<kernel_shape=[2,3]>(x)",
    ),
    "Resize": (
        _IMAGE,
        's = Constant<value_floats=[1.0,1.0,2.0,2.0]>() y = Resize<mode="linear">(x, , s)',
    ),
    "Transpose,Concat,Pad": (
        _IMAGE,
        "y = Transpose<perm=[0,2,3,1]>(x) y1 = Concat<axis=1>(x, x) "
        'p = Constant<value_ints=[0,0,1,2,0,0,2,1]>() y2 = Pad<mode="reflect">(x, p)',
    ),
    "Gather": ("int64[5,7] x, float[50,24] table", "y = Gather(table, x)"),
    "ScatterElements": (
        "float[40,30] x",
        "i = ArgMax<axis=1>(x) u = ReduceMax<keepdims=1>(x) s = Shape(i) e = Expand(u, s) "
        'y = ScatterElements<axis=1, reduction="add">(x, i, e)',
    ),
    "CumSum": (_ROWS, "a = Constant<value_int=1>() y = CumSum(x, a)"),
    "TopK": (_ROWS, "k = Constant<value_ints=[10]>() y, y1 = TopK(x, k)"),
    "NonZero": (_ROWS, "r = Relu(x) y = NonZero(r)"),
    "NonMaxSuppression": (
        "float[1,200,4] x, float[1,2,200] scores",
        "n = Constant<value_ints=[20]>() t = Constant<value_floats=[0.4]>() "
        "y = NonMaxSuppression(x, scores, n, t)",
    ),
    "LSTM": ("float[9,2,16] x", "y = LSTM<hidden_size=24>(x, w1x96x16, w1x96x24)"),
    "DynamicQuantizeLinear": (_ROWS, "y = Softmax(x) y1, y2, y3 = DynamicQuantizeLinear(y)"),
}


def operators(name: str) -> onnx.ModelProto:
    return _model(*OPERATORS[name])


def attention(dtype: str, queries: int) -> onnx.ModelProto:
    inputs = f"{dtype}[2,4,{queries},64] q, {dtype}[2,4,64,150] k, {dtype}[2,4,150,64] v"
    scale = "e = Constant<value_float=0.125>() c = CastLike(e, q) "
    return _model(inputs, scale + "s = MatMul(q, k) t = Mul(s, c) p = Softmax(t) y = MatMul(p, v)")


def convolutional_network() -> onnx.ModelProto:
    """Dense and depthwise layers at 224 by 224, as in a small detector's backbone."""
    nodes, before = ["a0 = Identity(x)"], 3
    for n, width in enumerate((32, 64, 128, 256), 1):
        nodes += [
            f"c{n} = Conv<strides=[2,2], pads=[1,1,1,1]>(a{n - 1}, w{width}x{before}x3x3, w{width})",
            f"r{n} = Relu(c{n}) d{n} = Conv<group={width}, pads=[1,1,1,1]>(r{n}, w{width}x1x3x3)",
            f"h{n} = HardSwish(d{n}) p{n} = Conv(h{n}, w{width}x{width}x1x1) a{n} = Add(p{n}, r{n})",
        ]
        before = width
    nodes += ["g = GlobalAveragePool(a4) f = Flatten(g) y = MatMul(f, w256x1000)"]
    return _model("float[1,3,224,224] x", " ".join(nodes))


def transformer() -> onnx.ModelProto:
    """Two encoder layers of MiniLM's width, on 128 tokens."""
    layer = """
        qkv# = MatMul(x#, w384x1152) heads# = Reshape(qkv#, split)
        q#, k#, v# = Split<axis=2, num_outputs=3>(heads#)
        qt# = Transpose<perm=[0,2,1,3]>(q#) kt# = Transpose<perm=[0,2,3,1]>(k#)
        vt# = Transpose<perm=[0,2,1,3]>(v#) s# = MatMul(qt#, kt#) t# = Mul(s#, scale)
        p# = Softmax(t#) a# = MatMul(p#, vt#) at# = Transpose<perm=[0,2,1,3]>(a#)
        j# = Reshape(at#, joined) o# = MatMul(j#, w384x384) r# = Add(o#, x#)
        n# = LayerNormalization(r#, ones) u# = MatMul(n#, w384x1536) g# = Gelu(u#)
        d# = MatMul(g#, w1536x384) e# = Add(d#, n#) OUT = LayerNormalization(e#, ones)"""
    constants = (
        "split = Constant<value_ints=[1,128,18,64]>() joined = Constant<value_ints=[1,128,384]>() "
        "scale = Constant<value_float=0.125>() one = Constant<value_float=1.0>() "
        "width = Constant<value_ints=[384]>() ones = Expand(one, width)"
    )
    layers = (layer.replace("#", n).replace("OUT", out) for n, out in [("0", "x1"), ("1", "y")])
    return _model("float[1,128,384] x0", constants + "".join(layers))


def _model(inputs: str, nodes: str) -> onnx.ModelProto:
    header = '<ir_version: 10, opset_import: ["": 21]>'
    model = onnx.parser.parse_model(f"{header} sample ({inputs}) => () {{ {nodes} }}")
    graph, random = model.graph, np.random.default_rng(0)
    results = (name for node in graph.node for name in node.output)
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in results if name[0] == "y")
    for name in dict.fromkeys(re.findall(r"\b[wi]\d[\dx]*\b", nodes)):
        shape = [int(size) for size in name[1:].split("x")]
        if name[0] == "i":  # Without VNNI, the CPU provider's sums of larger ones saturate.
            array = random.integers(-63, 64, shape).astype(np.int8)
        else:
            terms = shape[0] if len(shape) == 2 else math.prod(shape[1:])
            dtype = "float16" if inputs.startswith("float16") else "float32"
            array = (random.standard_normal(shape) / math.sqrt(terms)).astype(dtype)
        graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model
