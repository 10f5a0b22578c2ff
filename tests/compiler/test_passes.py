"""What each pass does. `ARMNN_EP_SNAPSHOTS=write` renews the snapshots; read their diff."""

import dataclasses
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest

from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.guards import holds
from armnn_ep.ir.plans.example import NeedsData
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.ir.plans.speculations import Speculation
from armnn_ep.targets.generic import Generic
from tests.compiler.passes import GPU, compiled
from tests.random_graphs import RandomGraph
from tests.random_steps import STEPS
from tests.support import i64, ints, model, rand, untyped

LAYERS = model(
    """(float[N,8,6,6] x) => (float[N,4,6,6] y) {
      c = Conv<pads=[1,1,1,1]>(x, w) r = Relu(c) d = Conv(r, v) y = Softmax<axis=1>(d) }""",
    w=rand(16, 8, 3, 3),
    v=rand(4, 16, 1, 1),
)
ATTENTION = model(
    """(float[L,16] x) => (float[L,8] y) { q = MatMul(x, a) k = MatMul(x, b) v = MatMul(x, c)
      t = Transpose(k) d = MatMul(q, t) s = Mul(d, scale) p = Softmax(s) y = MatMul(p, v) }""",
    scale=np.float32(0.25),
    **{name: rand(16, 8, seed=seed) for seed, name in enumerate("abc")},
)
ROUNDING = model(
    "(float[4] x) => (float[4] y) { p = Mul(x, x) s = Add(p, x) q = Div(s, x) y = Floor(q) }"
)
HALVES = model("(float16[4] x) => (float16[4] y, float16[4] z) { y = Exp(x) z = Log(y) }")
IMAGE, TOKENS, FOUR = {"x": rand(2, 8, 6, 6)}, {"x": rand(9, 16)}, {"x": rand(4)}
INEXACT = Generic(dataclasses.replace(GPU, exact_division=False), Settings())
QUANTISED = model(
    """(uint8[L,16] x) => (float[L,8] y) {
      a = DequantizeLinear(x, scale, zero) b = DequantizeLinear(w, scales) y = MatMul(a, b) }""",
    scale=np.float32(0.5),
    zero=np.uint8(3),
    w=ints(-9, 9, 16, 8, dtype=np.int8),
    scales=rand(8),
)
FOUR_BITS = model(
    """(float[L,64] x) => (float[L,64] y) {
      y = com.microsoft.MatMulNBits<K=64, N=64, bits=4, block_size=32>(x, w, scales) }""",
    w=ints(0, 256, 64, 2, 16, dtype=np.uint8),
    scales=rand(64, 2),
)
GATED = model(
    """(float[1,64] x) => (float[1,64] y) { n = RMSNormalization(x, gain)
      a = com.microsoft.MatMulNBits<K=64, N=64, bits=4, block_size=32>(n, v, scales) g = Relu(a)
      b = com.microsoft.MatMulNBits<K=64, N=64, bits=4, block_size=32>(n, w, others) y = Mul(g, b) }""",
    opset=23,
    gain=rand(64),
    **{name: ints(0, 256, 64, 2, 16, dtype=np.uint8, seed=n) for n, name in enumerate("vw")},
    **{name: rand(64, 2, seed=n) for n, name in enumerate(("scales", "others"))},
)
SIBLINGS = model("(float[4] x) => (float[4] y, float[4] z) { y = Exp(x) z = Log(x) }")
SLICES = model(
    "(float[16,4] x) => (float[4,4] a, float[4,4] b, float[4,4] c, float[4,4] d)"
    "{ a, b, c, d = Split<num_outputs=4>(x) }"
)
SWISH = model(
    """(int8[N] x) => (int8[N] y) { a = DequantizeLinear(x, scale, zero) s = Sigmoid(a)
      m = Mul(a, s) y = QuantizeLinear(m, scale, zero) }""",
    scale=np.float32(0.125),
    zero=np.int8(3),
)
TIED = model(
    "(int64[L] ids) => (float[L,128] y) { x = Gather(w, ids) y = Gemm<transB=1>(x, w) }",
    w=rand(128, 16),
)
SIMILARITIES = model("(float[L,8] x) => (float[L,L] y) { y = Gemm<transB=1>(x, x) }")
WITHOUT_LOCAL_MEMORY = Generic(dataclasses.replace(GPU, dedicated_local_memory=False), Settings())
SMALL_BUFFERS = Generic(dataclasses.replace(GPU, max_buffer=8192), Settings())


class WithDotProducts(Generic):
    int8_operands = np.dtype("int8"), np.dtype("int8")


RUSTICL = Generic(dataclasses.replace(GPU, platform="rusticl"), Settings())
CASES = {
    "lower": (LAYERS, IMAGE, {}),
    "copy_float16_outputs": (HALVES, FOUR, {"speculations": Speculation.FINITE}),
    "fuse_attention": (ATTENTION, TOKENS, {}),
    "tabulate_int8": (SWISH, FOUR, {}),
    "multiply_int8": (QUANTISED, TOKENS, {"target": WithDotProducts(GPU, Settings())}),
    "split_weights": (TIED, {"ids": i64(1, 2)}, {"target": SMALL_BUFFERS}),
    "transpose_inputs": (SIMILARITIES, {"x": rand(40, 8)}, {"target": WITHOUT_LOCAL_MEMORY}),
    "fuse": (LAYERS, IMAGE, {}),
    "guard_workload": (LAYERS, IMAGE, {}),
    "choose_storage": (LAYERS, IMAGE, {"half": True}),
    "round_exactly": (ROUNDING, FOUR, {"target": INEXACT}),
    "choose_layouts": (LAYERS, IMAGE, {}),
    "bufferise": (LAYERS, IMAGE, {}),
    "unpack_weights": (FOUR_BITS, {"x": rand(2**17, 64)}, {}),
    "fuse_matrix_vectors": (GATED, {"x": rand(1, 64)}, {}),
    "fuse_horizontally": (ATTENTION, TOKENS, {}),
    "generalise_kernels": (SLICES, {"x": rand(16, 4)}, {}),
    "generate_kernels": (ATTENTION, TOKENS, {}),
    "share_launches": (SIBLINGS, FOUR, {}),
    "count_finished_items": (ROUNDING, FOUR, {"target": RUSTICL}),
    "assemble": (ROUNDING, FOUR, {}),
}


@pytest.mark.parametrize("name", CASES)
def test_snapshot(name):
    proto, feeds, settings = CASES[name]
    texts = compiled(proto, feeds, **settings).text
    assert list(texts) == list(CASES)
    text = re.sub(r"_[0-9a-f]{16}", "", texts[name])
    file = Path(__file__).with_name("snapshots") / f"{name}.txt"
    if os.getenv("ARMNN_EP_SNAPSHOTS") == "write":
        file.write_text(text)
    assert text == file.read_text()
    assert list(texts.values()).index(texts[name]) == list(texts).index(name), "it did nothing"


@pytest.mark.parametrize(
    ("body", "outputs", "reason"),
    [
        ("a = Exp(x) y = Sin(a) z = Cos(a)", "y z", "several kernels read it"),
        ("a = Exp(x) y = MatMul(a, x)", "y", "an inner loop reads it"),
        ("m = ReduceMax(x, axis) t = Transpose(m) y = Add(m, t)", "y", "no one reader can do"),
        ("a = MatMul(x, x) y = ReduceMax(a, axis)", "y", "ReduceMax node 'y' is not element-wise"),
        ("r = Slice(x, zero, axis) a = Exp(r) y = Add(x, a)", "y", "is broadcast"),
    ],
)
def test_fusion_says_why_it_stores_a_tensor(body, outputs, reason):
    feeds = {"x": rand(40, 40)}
    proto = untyped(body, feeds, outputs, dynamic=False, axis=i64(1), zero=i64(0))
    first, *others = compiled(proto, feeds).ir["fuse"].fusions
    assert reason in first.reason
    assert {fusion.reason for fusion in others} == {"it is an output"}


def test_only_lowering_may_branch_on_a_size():
    (x,) = compiled(LAYERS, IMAGE).ir["lower"].inputs
    with pytest.raises(AssertionError, match="must return its conditions"):
        holds(x.shape[0] < 5)


@pytest.mark.slow
def test_every_level_of_any_graph_prints_and_no_pass_changes_its_input():
    printed = 0
    for number in range(40):
        graph = RandomGraph(random.Random(number), STEPS, rare_steps=[])
        try:
            texts = compiled(graph.model(), next(iter(graph.feeds()))).text
        except (
            NeedsData,
            InvalidInput,
            KeyError,
            ValueError,
        ):  # It takes a run, or is not one partition.
            continue
        printed += 1
        assert not re.search(r"object at 0x", "".join(texts.values()))
    assert printed >= 15


def test_a_name_from_the_model_stays_on_its_line():
    proto = untyped("y = Relu(x)", FOUR)
    proto.graph.node[0].name = "a\nguard 0\n*/"
    result = compiled(proto, FOUR)
    assert "\nguard 0" not in "".join(result.text.values()) and "guard" not in result.source


@pytest.mark.slow
@pytest.mark.parametrize("rank", [1, 3, 6, 8])
def test_arguments_with_their_sizes_stay_within_the_devices_limit(rank):
    feeds = {f"x{n}": rand(*[2] * rank) for n in range(70)}
    plan = compiled(untyped(f"y = Sum({', '.join(feeds)})", feeds), feeds).plan
    sizes = [sum(getattr(a, "bytes", 8) for a in launch.arguments) for launch in plan.launches]
    assert 512 < max(sizes) <= 1024


def test_a_window_counts_as_work():
    feeds = {"x": rand(1, 4, 40, 40)}
    proto = untyped("y = Conv<group=4>(x, w)", feeds, dynamic=False, w=rand(4, 1, 11, 11))
    (kernel,) = compiled(proto, feeds).ir["generate_kernels"].kernels
    assert kernel.operations == 2 * 4 * 30 * 30 * 11 * 11
