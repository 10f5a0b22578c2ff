"""An operator at a size that real models use. `n` is 1 for that size, and 10 for ten times the work."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.operators import microsoft
from benchmarks.operators.inputs import (
    SIGNED,
    UNSIGNED,
    Case,
    Fixed,
    boxes,
    each,
    fixed,
    floats,
    image,
    kernel,
    levels,
    real,
    tokens,
    truth,
    unit,
    weights,
    whole,
)


def _elementwise() -> Iterator[Case]:
    yield from each(
        """Abs Acos Asin Asinh Atan Atanh Cast<to=6> Ceil Celu Cos Cosh Dropout Elu Erf Exp Floor Gelu
        HardSigmoid HardSwish Identity IsInf IsNaN Log Mish Neg Reciprocal Relu Round Selu
        Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh ThresholdedRelu""",
        lambda n: [unit(n, 384, 768)],
    )
    yield from each(
        """Add CastLike Div Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod<fmod=1> Mul
        PRelu Pow Sub Sum""",
        lambda n: [unit(n, 384, 768), tokens(n)],
    )
    yield from each("And Or Xor", lambda n: [truth(n, 384, 768), truth(n, 384, 768)])
    yield from each(
        'BitShift<direction="LEFT"> BitwiseAnd BitwiseOr BitwiseXor',
        lambda n: [whole(30, n, 384, 768, dtype="uint32") for _ in range(2)],
    )
    yield Case("Acosh", lambda n: [unit(n, 384, 768) + 1])
    yield Case("BitCast<to=6>", lambda n: [tokens(n)], opset=26)
    yield Case("BitwiseNot", lambda n: [whole(99, n, 384, 768)])
    yield Case("Clip", lambda n: [tokens(n), floats(0), floats(6)])
    yield Case("Equal", lambda n: [whole(4, n, 384, 768), whole(4, n, 384, 768)])
    yield Case("LeakyRelu", lambda n: [tokens(n)])
    yield Case("Not", lambda n: [truth(n, 384, 768)])
    yield Case("Swish", lambda n: [tokens(n)], opset=24)
    yield Case("Where", lambda n: [truth(n, 384, 768), tokens(n), tokens(n)])


def _views() -> Iterator[Case]:
    yield from each(
        "DepthToSpace<blocksize=2> Flatten SpaceToDepth<blocksize=2> Transpose<perm=[0,2,3,1]> Trilu",
        lambda n: [image(n)],
    )
    yield Case("CenterCropPad<axes=[2,3]>", lambda n: [image(n), fixed([48, 64])])
    yield Case("Concat<axis=1>", lambda n: [image(n), image(n)])
    yield Case("ConstantOfShape", lambda n: [np.array([n, 384, 768])])
    yield Case("Expand", lambda n: [real(n, 1, 768), fixed([1, 384, 1])])
    yield Case("EyeLike", lambda n: [real(n * 512, 512)])
    yield Case("OneHot", lambda n: [whole(1000, n * 384), fixed(1000), floats([0, 1])])
    for mode in ("constant", "reflect"):
        yield Case(f'Pad<mode="{mode}">', lambda n: [image(n), fixed([0, 0, 1, 1] * 2)], mode)
    yield Case("Range", lambda n: [fixed(0), np.array(n * 100_000), fixed(1)])
    yield from each("Shape Size", lambda n: [image(n)])
    yield Case("Reshape", lambda n: [image(n), fixed([0, 64, -1])])
    yield Case("ReverseSequence", lambda n: [real(384, n * 4, 256), whole(384, n * 4) + 1])
    yield Case("Slice", lambda n: [image(n), *map(fixed, ([0], [56], [3], [2]))])
    yield Case("Split<axis=2,num_outputs=3>", lambda n: [tokens(n)], outputs=3)
    yield Case("Squeeze", lambda n: [real(n * 384, 1, 768), fixed([1])])
    yield Case("Tile", lambda n: [image(n), fixed([1, 1, 2, 2])])
    yield Case("Transpose<perm=[0,2,1]>", lambda n: [tokens(n)], "of matrices")
    yield Case("Unsqueeze", lambda n: [tokens(n), fixed([1])])


def _reductions() -> Iterator[Case]:
    names = """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
        ReduceProd ReduceSum ReduceSumSquare"""
    yield from each(names, lambda n: [unit(n, 384, 768) * 0.1 + 0.95, fixed([2])])
    yield from each("ReduceMax ReduceSum", lambda n: [tokens(n), fixed([1])], note="of columns")
    yield from each("ReduceMax ReduceSum", lambda n: [tokens(n)], note="of all")
    yield from each("ArgMax<axis=1> ArgMin<axis=1> Softmax<axis=1>", lambda n: [image(n, 21, 128)])
    yield from each("ArgMax<axis=1> Softmax", lambda n: [real(1, n * 50_000)], note="of one row")
    yield from each(
        "Hardmax LogSoftmax LpNormalization Softmax", lambda n: [tokens(n)], note="of rows"
    )
    yield Case("CumSum", lambda n: [real(1, n * 4000), fixed(1)], "of one row")
    yield Case("CumSum", lambda n: [tokens(n), fixed(1)], "of columns")
    yield Case("CumSum", lambda n: [tokens(n), fixed(2)], "of rows")
    yield Case("CumProd", lambda n: [unit(n, 384, 768) * 0.1 + 0.95, fixed(2)], opset=26)
    yield from each(
        "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
        lambda n: [real(n * 256, 1000), whole(1000, n * 256)],
    )


def _normalisations() -> Iterator[Case]:
    yield Case("BatchNormalization", lambda n: [image(n), *[Fixed(unit(64))] * 4])
    yield from each(
        "GroupNormalization<num_groups=32> InstanceNormalization",
        lambda n: [image(n), weights(64), weights(64)],
    )
    yield from each("LRN<size=5> MeanVarianceNormalization", lambda n: [image(n)])
    yield from each(
        "LayerNormalization RMSNormalization SimplifiedLayerNormalization",
        lambda n: [tokens(n), weights(768)],
        opset=23,
    )


def _images() -> Iterator[Case]:
    for side in (3, 9, 31):
        window = f"<kernel_shape={[side] * 2},pads={[side // 2] * 4}>"
        for name in ("AveragePool", "MaxPool"):
            yield Case(name + window, lambda n: [image(n, 64, 40)], f"{side}x{side}")
    halving = "<kernel_shape=[2,2],strides=[2,2]>"
    for name in ("AveragePool", "LpPool", "MaxPool"):
        yield Case(name + halving, lambda n: [image(n)], "2x2")
    yield Case("MaxPool" + halving, lambda n: [image(n)], "with indices", outputs=2)
    yield Case(
        "MaxUnpool" + halving,
        lambda n: [image(n), np.arange(n * 64 * 56 * 56).reshape(n, 64, 56, 56) * 4],
    )
    yield from each("GlobalAveragePool GlobalLpPool GlobalMaxPool", lambda n: [image(n, 2048, 7)])
    yield Case(
        "Col2Im<pads=[1,1,1,1]>",
        lambda n: [real(n, 288, 56 * 56), fixed([56, 56]), fixed([3, 3])],
        "3x3",
    )
    yield Case(
        "Col2Im<strides=[16,16]>",
        lambda n: [real(n, 768, 196), fixed([224, 224]), fixed([16, 16])],
        "patches",
    )
    padded = "<pads=[1,1,1,1]>"
    yield Case("Conv" + padded, lambda n: [image(n), weights(64, 64, 3, 3)])
    yield Case(
        "Conv<group=64,pads=[3,3,3,3]>", lambda n: [image(n), weights(64, 1, 7, 7)], "depthwise"
    )
    yield Case(
        "Conv<strides=[256]>", lambda n: [real(1, 1, n * 80_000), weights(514, 1, 512)], "of audio"
    )
    yield Case("ConvTranspose<strides=[2,2]>", lambda n: [image(n), weights(64, 32, 4, 4)])
    yield Case(
        "ConvTranspose<strides=[2,2],group=64>",
        lambda n: [image(n), weights(64, 1, 4, 4)],
        "depthwise",
    )
    yield Case(
        "DeformConv" + padded,
        lambda n: [image(n, 64, 28), weights(64, 64, 3, 3), image(n, 18, 28)],
        opset=22,
    )
    for mode in ("nearest", "linear", "cubic"):
        yield Case(
            f'Resize<mode="{mode}">', lambda n: [image(n, 16), None, floats([1, 1, 2, 2])], mode
        )
    yield Case(
        'Resize<mode="linear",antialias=1>',
        lambda n: [image(n, 3, 896), None, floats([1, 1, 0.25, 0.25])],
        "antialiased",
    )
    yield Case("Upsample", lambda n: [image(n, 16), floats([1, 1, 2, 2])], opset=9)
    yield Case("AffineGrid", lambda n: [real(n, 2, 3), np.array([n, 3, 256, 256])])
    yield Case("GridSample", lambda n: [image(n), unit(n, 56, 56, 2) * 2 - 1])
    yield Case(
        "RoiAlign<output_height=7,output_width=7,sampling_ratio=2>",
        lambda n: [image(1), boxes(n * 100, 56), whole(1, n * 100)],
    )
    yield Case(
        "MaxRoiPool<pooled_shape=[7,7]>",
        lambda n: [image(1), np.pad(boxes(n * 100, 56), [(0, 0), (1, 0)])],
    )


def _detections(least: float, n: int) -> list[Any]:
    limits = fixed([100]), floats([0.5]), floats([least])
    return [boxes(n * 8400).reshape(n, -1, 4), unit(n, 80, 8400), *limits]


def _indexing() -> Iterator[Case]:
    yield Case("Gather", lambda n: [weights(8000, 768), whole(8000, n * 384)])
    yield Case("GatherElements<axis=2>", lambda n: [tokens(n), whole(768, n, 384, 768)])
    yield Case("GatherND", lambda n: [real(128, 128, 64), whole(128, n * 4000, 2)])
    yield Case("Compress<axis=0>", lambda n: [real(n * 8400, 84), truth(n * 8400)])
    yield Case("NonZero", lambda n: [truth(n, 512, 512)])
    yield Case("Unique", lambda n: [whole(5000, n * 20_000)], outputs=4)
    yield Case(
        "ScatterND",
        lambda n: [real(n * 8000, 64), np.arange(n * 4000)[:, None] * 2, real(n * 4000, 64)],
    )
    adds = '<reduction="add">'
    yield Case(
        "ScatterND" + adds,
        lambda n: [real(n * 2000, 16), whole(n * 2000, n * 20_000, 1), real(n * 20_000, 16)],
        "add",
    )
    yield Case(
        "ScatterND" + adds,
        lambda n: [real(8), whole(8, n * 20_000, 1), real(n * 20_000)],
        "a histogram",
    )
    for name, note, opset in (
        ("Scatter", "", 9),
        ("ScatterElements", "", 21),
        ("ScatterElements" + adds, "add", 21),
    ):
        yield Case(
            name,
            lambda n: [real(2000, 16), whole(2000, n * 20_000, 16), real(n * 20_000, 16)],
            note,
            opset=opset,
        )
    yield Case(
        "TensorScatter",
        lambda n: [real(n, 8, 1024, 64), real(n, 8, 1, 64), whole(1024, n)],
        opset=24,
    )
    yield Case("TopK", lambda n: [real(1, n * 150_000), fixed([50])], "50 of a vocabulary", 2)
    yield Case("TopK", lambda n: [real(n * 512, 64), fixed([8])], "8 of 64 experts", 2)
    yield Case("TopK", lambda n: [real(n * 90, 3234), fixed([300])], "300 of 3,234 boxes", 2)
    yield Case("TopK", lambda n: [real(n * 20_000), np.array([n * 20_000])], "of all", 2)
    yield Case("NonMaxSuppression", partial(_detections, 0.99), "of 80 classes")
    yield Case("NonMaxSuppression", partial(_detections, 0.5), "where half pass")
    yield Case(
        "NonMaxSuppression",
        lambda n: [boxes(n * 1500)[None], unit(1, 1, n * 1500), fixed([2**62]), floats([0.5])],
        "with no limit",
    )


def _audio(frame: int, n: int) -> list[Any]:
    return [real(1, n * 48_000, 1), fixed(frame // 4), weights(frame)]


def _signals() -> Iterator[Case]:
    yield Case("DFT", lambda n: [real(n, 65_536, 1)], "of 65,536")
    yield Case("DFT", lambda n: [real(1, n * 16_000, 1)], "of any length")
    for frame in (400, 2048):
        yield Case("STFT", partial(_audio, frame), f"of {frame}")
    yield from each("BlackmanWindow HammingWindow HannWindow", lambda n: [np.array(n * 2048)])
    yield Case(
        "MelWeightMatrix",
        lambda n: [fixed(80), np.array(n * 400), fixed(16_000), floats(0), floats(8000)],
    )


def _sequence(gates: int, size: int, n: int) -> list[Any]:
    return [real(n * 100, 1, 80), weights(1, gates * size, 80), weights(1, gates * size, size)]


def _layers() -> Iterator[Case]:
    yield Case("MatMul", lambda n: [tokens(n), weights(768, 768)])
    yield Case("Gemm<transB=1>", lambda n: [real(n, 2048), weights(1000, 2048)])
    yield Case('Einsum<equation="bqd,bkd->bqk">', lambda n: [tokens(n), tokens(n)])
    yield Case("Det", lambda n: [real(n * 1000, 4, 4)])
    yield Case("Attention", lambda n: [real(n, 12, 384, 64) for _ in range(3)], opset=23)
    yield Case(
        "RotaryEmbedding",
        lambda n: [real(n, 12, 384, 64), real(n, 384, 32), real(n, 384, 32)],
        opset=23,
    )
    for name, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        for size in (64, 128, 256, 512):
            yield Case(f"{name}<hidden_size={size}>", partial(_sequence, gates, size), f"of {size}")


def _quantised() -> Iterator[Case]:
    yield Case("QuantizeLinear", lambda n: [tokens(n), *UNSIGNED])
    yield Case("DequantizeLinear", lambda n: [levels(n, 384, 768), *UNSIGNED])
    yield Case("DynamicQuantizeLinear", lambda n: [tokens(n)], outputs=3)
    yield Case("MatMulInteger", lambda n: [levels(n, 384, 768), kernel(768, 768)])
    yield Case("ConvInteger", lambda n: [levels(n, 64, 56, 56), Fixed(levels(64, 64, 3, 3))])
    yield Case(
        "QLinearMatMul",
        lambda n: [levels(n, 384, 768), *UNSIGNED, kernel(768, 768), *SIGNED, *UNSIGNED],
    )
    yield Case(
        "QLinearConv",
        lambda n: [levels(n, 64, 56, 56), *UNSIGNED, kernel(64, 64, 3, 3), *SIGNED, *UNSIGNED],
    )


_KINDS = (
    _elementwise,
    _views,
    _reductions,
    _normalisations,
    _images,
    _indexing,
    _signals,
    _layers,
    _quantised,
    microsoft.cases,
)
CASES = {
    f"{case.operator.partition('<')[0]} {case.note}".strip(): case
    for kind in _KINDS
    for case in kind()
}
