"""Small ONNX models for the ways accelerator providers tend to go wrong.

``CASES[name]()`` returns ``(model, feeds)``. Run the feeds in order on ONE session and
compare every output (dtype, shape, values) with the CPU provider.
Integer and bool outputs must match exactly. Inputs are seeded, so calls are repeatable.
"""

from collections.abc import Callable

import numpy as np
import onnx
import onnx.numpy_helper
import onnx.parser

Case = tuple[onnx.ModelProto, list[dict[str, np.ndarray]]]
CASES: dict[str, Callable[[], Case]] = {}

I64_MIN, I64_MAX = -(2**63), 2**63 - 1
F32_LOWEST = np.finfo(np.float32).min


def case(fn: Callable[[], Case]) -> Callable[[], Case]:
    CASES[fn.__name__] = fn
    return fn


def _model(graph: str, opset: int = 18, **initializers: np.ndarray) -> onnx.ModelProto:
    ir = 8 if opset <= 18 else 9
    model = onnx.parser.parse_model(f'<ir_version: {ir}, opset_import: ["": {opset}]> g {graph}')
    for name, value in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return model


def _rand(seed: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def _ramp(*shape: int) -> np.ndarray:
    return np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)


def _f32(value) -> np.ndarray:
    return np.array(value, np.float32)


def _i64(value) -> np.ndarray:
    return np.array(value, np.int64)


# Windows: pooling, convolution, resizing


@case
def avgpool_ceil_divisor():
    """Declared padding counts in the divisor only on request; ceil_mode's overhang never does."""
    window = "kernel_shape=[3,3], strides=[2,2], pads=[1,0,1,1], ceil_mode=1"
    model = _model(
        f"""(float[1,2,6,7] x) => (float[1,2,4,4] counted, float[1,2,4,4] skipped) {{
        counted = AveragePool<{window}, count_include_pad=1>(x)
        skipped = AveragePool<{window}, count_include_pad=0>(x)
    }}""",
        opset=19,
    )
    return model, [{"x": _ramp(1, 2, 6, 7)}]


@case
def conv_odd_channels():
    """Channel counts and widths that fill no whole vector still give every output element."""
    model = _model(
        """(float[2,3,9,11] x) => (float[2,7,9,11] dense, float[2,14,4,5] grouped) {
        dense = Conv<pads=[1,1,1,1]>(x, w, b)
        grouped = Conv<group=7, strides=[2,2], dilations=[2,1], pads=[2,0,1,1]>(dense, v)
    }""",
        w=_rand(0, 7, 3, 3, 3) / 4,
        b=_rand(1, 7),
        v=_rand(2, 14, 1, 3, 3) / 4,
    )
    return model, [{"x": _rand(3, 2, 3, 9, 11)}]


@case
def convtranspose_output_padding():
    """output_padding lengthens the far end with computed values plus bias, in 1-D and 2-D."""
    model = _model(
        """(float[1,2,5] a, float[1,2,3,4] x) => (float[1,3,15] b, float[1,3,6,12] y) {
        b = ConvTranspose<strides=[3], pads=[2,2], output_padding=[2]>(a, v, bias)
        y = ConvTranspose<strides=[2,3], pads=[1,0,1,2], output_padding=[1,2]>(x, w, bias)
    }""",
        v=_rand(0, 2, 3, 5),
        w=_rand(1, 2, 3, 3, 3),
        bias=_f32([1, -2, 3]),
    )
    return model, [{"a": _rand(2, 1, 2, 5), "x": _rand(3, 1, 2, 3, 4)}]


@case
def resize_nearest_ties():
    """Each nearest_mode picks its own neighbour when the source position is exactly halfway."""
    modes = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    outputs = ", ".join(f"float[1,1,4,3] {m}" for m in modes)
    nodes = "\n".join(f'{m} = Resize<nearest_mode="{m}">(x, "", scales)' for m in modes)
    model = _model(
        f"(float[1,1,8,6] x) => ({outputs}) {{ {nodes} }}", scales=_f32([1, 1, 0.5, 0.5])
    )
    return model, [{"x": _ramp(1, 1, 8, 6)}]


@case
def resize_linear_modes():
    """Each coordinate mode samples its own grid, also when an output side has length one."""
    modes = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    outputs = ", ".join(f"float[1,2,?,?] {m}" for m in modes)
    nodes = "\n".join(
        f'{m} = Resize<mode="linear", coordinate_transformation_mode="{m}">(x, "", "", sizes)'
        for m in modes
    )
    model = _model(f"(float[1,2,4,5] x, int64[4] sizes) => ({outputs}) {{ {nodes} }}")
    x = _rand(0, 1, 2, 4, 5)
    return model, [{"x": x, "sizes": _i64([1, 2, h, w])} for h, w in [(7, 8), (3, 2), (1, 9)]]


# Indexing and shapes


@case
def slice_backwards_and_far_ends():
    """Slice clamps 64-bit bounds before narrowing them and walks backwards on negative steps."""
    model = _model(
        """(float[5,7] x) => (float[5,7] flip, float[5,2] back, float[4,7] tail,
                                        float[5,4] wide, float[5,0] nothing) {
        flip = Slice(x, minus1, lowest, one, minus1)
        back = Slice(x, highest, one, one, minus3)
        tail = Slice(x, one, highest, zero)
        wide = Slice(x, zero, beyond32, minus1, two)
        nothing = Slice(x, one, two, one, minus1)
    }""",
        minus3=_i64([-3]),
        minus1=_i64([-1]),
        zero=_i64([0]),
        one=_i64([1]),
        two=_i64([2]),
        lowest=_i64([I64_MIN]),
        highest=_i64([I64_MAX]),
        beyond32=_i64([2**32 + 1]),
    )
    return model, [{"x": _ramp(5, 7)}]


@case
def scalars_keep_rank_zero():
    """Rank-0 inputs and outputs stay rank 0, and a scalar index removes its axis."""
    model = _model(
        """(float[3,4] x, float s, int64 i)
                   => (float[4] row, float cell, float total, float[1] boxed) {
        row = Gather(x, i)
        cell = Gather(row, i)
        sum = ReduceSum<keepdims=0>(x)
        total = Mul(sum, s)
        boxed = Add(cell, one)
    }""",
        one=_f32([1]),
    )
    return model, [{"x": _ramp(3, 4), "s": _f32(s), "i": _i64(i)} for s, i in [(0.5, 1), (-3, 2)]]


@case
def empty_concat_and_split():
    """Zero-length pieces pass through Concat and Split, as with a cache that starts empty."""
    model = _model("""(float[2,P,3] past, float[2,1,3] new, int64[2] parts)
                   => (float[2,?,3] joined, float[2,?,3] head, float[2,?,3] rest) {
        joined = Concat<axis=1>(past, new)
        t = Neg(joined)
        head, rest = Split<axis=1>(t, parts)
    }""")
    return model, [
        {"past": _rand(p, 2, p, 3), "new": _rand(9, 2, 1, 3), "parts": _i64(parts)}
        for p, parts in [(0, [0, 1]), (2, [3, 0]), (2, [1, 2]), (0, [1, 0])]
    ]


@case
def reduce_without_axes():
    """No axes means all axes, unless noop_with_empty_axes leaves just the elementwise part."""
    model = _model(
        """(float[2,3] x) => (float[1,1] all, float[2,3] same, float[2,3] squares) {
        all = ReduceSum(x, none)
        same = ReduceSum<noop_with_empty_axes=1>(x, none)
        squares = ReduceSumSquare<noop_with_empty_axes=1>(x)
    }""",
        none=_i64([]),
    )
    return model, [{"x": _rand(0, 2, 3)}]


@case
def broadcast_rank_six():
    """Operands of different ranks broadcast against each other on alternating axes."""
    model = _model("""(float[2,1,3,1,2,1] a, float[3,1,2,1,5] b, bool[3,1,1,5] c)
                   => (float[2,3,3,2,2,5] diff, float[2,3,3,2,2,5] picked) {
        diff = Sub(b, a)
        picked = Where(c, a, b)
    }""")
    return model, [
        {
            "a": _rand(0, 2, 1, 3, 1, 2, 1),
            "b": _rand(1, 3, 1, 2, 1, 5),
            "c": _rand(2, 3, 1, 1, 5) > 0,
        }
    ]


@case
def gemm_constant_weights():
    """Gemm keeps its constant weights across runs and honours transposes, scales and bias axis."""
    model = _model(
        """(float[5,3] x) => (float[3,3] y, float[5,5] z) {
        y = Gemm<transA=1, transB=1, alpha=0.5, beta=-2.0>(x, w, column)
        z = Gemm(x, w)
    }""",
        w=_rand(0, 3, 5),
        column=_f32([[1], [2], [4]]),
    )
    return model, [{"x": _rand(seed, 5, 3)} for seed in (1, 2)]


# Numerics


@case
def softmax_masked_rows():
    """A row fully masked by a finite value sums to one; -inf beside a live score gives zero."""
    model = _model("""(float[5,300] x, float[5,300] mask) => (float[5,300] y) {
        t = Add(x, mask)
        y = Softmax(t)
    }""")
    mask = np.zeros((5, 300), np.float32)
    mask[0], mask[1], mask[2, :-2], mask[3, 1:], mask[4] = F32_LOWEST, -1e4, -np.inf, -np.inf, 200
    return model, [{"x": _rand(0, 5, 300), "mask": mask}]


@case
def activations_saturate():
    """Activations built on exp stay finite and reach their limits for large inputs."""
    model = _model(
        """(float[N] x) => (float[N] tanh, float[N] gelu, float[N] gelu_erf,
                                      float[N] sigmoid, float[N] softplus) {
        tanh = Tanh(x)
        gelu = Gelu<approximate="tanh">(x)
        gelu_erf = Gelu(x)
        sigmoid = Sigmoid(x)
        softplus = Softplus(x)
    }""",
        opset=20,
    )
    x = _f32([0, 1e-3, 1, 6, 11, 17, 50, 95, 700, 3e4])
    return model, [{"x": np.concatenate([x, -x])}]


@case
def fp16_long_sums():
    """Half-precision sums that pass 65504 or 2048 on the way still give the right result."""
    model = _model(
        """(float16[1,2,64,64] x, float16[2,4096] a, float16[4096,3] b)
                   => (float16[1,2,1,1] pooled, float16[1,2] mean, float16[2,3] dot) {
        pooled = GlobalAveragePool(x)
        mean = ReduceMean<keepdims=0>(x, axes)
        dot = MatMul(a, b)
    }""",
        axes=_i64([2, 3]),
    )
    feed = {
        "x": 40 + _rand(0, 1, 2, 64, 64),
        "a": 1 + _rand(1, 2, 4096) / 32,
        "b": 0.9 + _rand(2, 4096, 3) / 32,
    }
    return model, [{name: value.astype(np.float16) for name, value in feed.items()}]


@case
def norm_large_mean():
    """A small spread around a large mean, or no spread at all, normalises without cancellation."""
    model = _model(
        "(float[1,3,32] x) => (float[1,3,32] y) { y = LayerNormalization(x, gain) }",
        gain=np.ones(32, np.float32),
    )
    half = np.round(4 * _rand(0, 1, 3, 16)) / 4  # Quarters keep the sums exact in any order.
    spread = np.concatenate([half, -half], axis=-1) * _f32([[1], [1], [0]])
    return model, [{"x": spread + _f32([[3000], [-9000], [5000]])}]


@case
def int64_beyond_32_bits():
    """int64 arithmetic and comparisons keep all 64 bits, with no detour via int32 or floats."""
    # ORT 1.30's CPU provider gets `top` wrong for 2**31 against 1; 1.32 is right.
    model = _model(
        """(int64[5] a, int64[5] b) => (int64[5] sum, int64[5] triple, int64[5] top,
                                                  bool[5] equal, bool[5] less) {
        sum = Add(a, b)
        triple = Mul(a, three)
        top = Max(a, b)
        equal = Equal(a, b)
        less = Less(a, b)
    }""",
        three=_i64(3),
    )
    return model, [
        {
            "a": _i64([2**31, 2**32 + 7, -(2**40), 2**53 + 1, -5]),
            "b": _i64([1, 7, 2**33, 2**53, -5]),
        }
    ]


@case
def round_half_to_even():
    """Round and QuantizeLinear send halves to even, before adding the zero point and clamping."""
    model = _model(
        """(float[N] x) => (float[N] rounded, int8[N] signed, uint8[N] unsigned) {
        rounded = Round(x)
        signed = QuantizeLinear(x, unit, odd_i8)
        unsigned = QuantizeLinear(x, unit, odd_u8)
    }""",
        unit=_f32(1),
        odd_i8=np.array(-3, np.int8),
        odd_u8=np.array(101, np.uint8),
    )
    x = _f32([0.5, 1.5, 2.5, 3.5, np.nextafter(_f32(0.5), _f32(0)), 126.5, 400.5, 2**23 + 1])
    return model, [{"x": np.concatenate([x, -x])}]


@case
def cast_chains():
    """Casts truncate to int, map any non-zero to true, and still lose bits on a round trip."""
    model = _model("""(float[8] x, int64[4] n) => (int32[8] whole, float[8] whole_f, bool[8] flag,
                                                  float[8] flag_f, bool[4] n_flag, int8[4] n_low) {
        whole = Cast<to=6>(x)
        t = Cast<to=7>(x)
        whole_f = Cast<to=1>(t)
        flag = Cast<to=9>(x)
        flag_f = Cast<to=1>(flag)
        n_flag = Cast<to=9>(n)
        n_low = Cast<to=3>(n)
    }""")
    return model, [
        {
            "x": _f32([0, -0.0, 0.25, -0.75, 1.5, -2.9, 256, 1e6 + 0.5]),
            "n": _i64([0, 200, 512, 2**32]),
        }
    ]


# Graph structure and partitioning


@case
def intermediate_is_output():
    """A value that is a graph output or has a second reader survives fusion with its consumer."""
    model = _model(
        """(float[1,2,4,4] x) => (float[1,2,4,4] conv, float[1,2,4,4] sum,
                                            float[1,1,1,1] total, float[1,4,4,4] both) {
        conv = Conv<pads=[1,1,1,1]>(x, w)
        relu = Relu(conv)
        sum = Add(relu, x)
        total = ReduceMean(sum)
        product = MatMul(x, sum)
        gate = Sigmoid(product)
        both = Concat<axis=1>(gate, product)
    }""",
        w=_rand(0, 2, 2, 3, 3),
    )
    return model, [{"x": _rand(1, 1, 2, 4, 4)}]


@case
def partition_cycle():
    """Nodes on both sides of a CPU-only detour (strings here) must not merge into one partition."""
    model = _model("""(float[2,3] x) => (float[2,3] y) {
        a = Floor(x)
        n = Cast<to=7>(a)
        text = Cast<to=8>(n)
        back = Cast<to=7>(text)
        b = Cast<to=1>(back)
        c = Mul(a, x)
        y = Add(b, c)
    }""")
    return model, [{"x": 5 * _rand(0, 2, 3)}]


@case
def many_inputs():
    """Nodes with more operands than a kernel can take as arguments still run."""
    names = [f"x{i}" for i in range(150)]
    inputs, operands = ", ".join(f"float[1,2] {n}" for n in names), ", ".join(names)
    model = _model(f"""({inputs}) => (float[150,2] joined, float[1,2] sum) {{
        joined = Concat<axis=0>({operands})
        sum = Sum({operands})
    }}""")
    return model, [{n: _f32([[i, -2 * i - 1]]) for i, n in enumerate(names)}]


@case
def odd_names():
    """Names that are keywords, not identifiers, or alike once cleaned up stay distinct values."""
    model = _model(
        """(float[3] a, float[3] b) => (float[3] f, float[3] h) {
        c = Sub(a, b)
        d = Mul(c, w)
        e = Neg(d)
        f = Add(e, a)
        h = Div(c, w)
    }""",
        w=_f32([2, 4, 8]),
    )
    names = {
        "a": "enc/in:0",
        "b": "enc_in_0",
        "c": "kernel",
        "d": "17",
        "e": "float",
        "f": "größe (输出)",
        "h": "head.0-out",
        "w": "onnx::Mul_3",
    }
    graph = model.graph
    for value in [*graph.input, *graph.output, *graph.initializer]:
        value.name = names[value.name]
    for node in graph.node:
        node.input[:] = [names[n] for n in node.input]
        node.output[:] = [names[n] for n in node.output]
    return model, [{names["a"]: _rand(0, 3), names["b"]: _rand(1, 3)}]


@case
def if_reads_outer_scope():
    """Both branches, also nested, see the enclosing graph's inputs, results and constants."""
    model = _model(
        """(float[3] x, bool p, bool q) => (float[3] y) {
        t = Neg(x)
        r = If(p) <
            then_branch = outer_then () => (float[3] a) { a = Mul(t, w) },
            else_branch = outer_else () => (float[3] b) {
                u = Add(t, w)
                b = If(q) <
                    then_branch = inner_then () => (float[3] c) { c = Mul(u, x) },
                    else_branch = inner_else () => (float[3] d) { d = Mul(w, x) }>
            }>
        y = Sub(r, x)
    }""",
        w=_f32([2, -3, 5]),
    )
    choices = [(True, True), (False, True), (False, False), (True, False)]
    return model, [
        {"x": _rand(i, 3), "p": np.array(p), "q": np.array(q)} for i, (p, q) in enumerate(choices)
    ]


# State carried between runs


@case
def shapes_change_between_runs():
    """An empty first batch, equal sizes in new shapes, growth and return all give fresh results."""
    model = _model(
        """(float[N,2,H,W] x) => (float[N,3,W,H] y, float[N,3,1,1] mean) {
        t = Conv<pads=[1,1,1,1]>(x, w)
        y = Transpose<perm=[0,1,3,2]>(t)
        mean = ReduceMean(t, axes)
    }""",
        w=_rand(0, 3, 2, 3, 3),
        axes=_i64([2, 3]),
    )
    shapes = [(0, 4, 6), (1, 4, 6), (1, 6, 4), (2, 3, 4), (3, 9, 9), (1, 1, 1), (1, 4, 6)]
    return model, [{"x": _rand(i, n, 2, h, w)} for i, (n, h, w) in enumerate(shapes)]
