"""ONNX Runtime's own operators, as far as its CPU provider has them. `n` is as in `cases.py`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.operators.inputs import (
    SIGNED,
    UNSIGNED,
    Case,
    Fixed,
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


def _fused() -> Iterator[Case]:
    yield from each("Gelu QuickGelu", lambda n: [tokens(n)])
    yield from each("BiasGelu FastGelu", lambda n: [tokens(n), weights(768)])
    yield from each(
        "FusedMatMul<alpha=0.5> TransposeMatMul", lambda n: [tokens(n), weights(768, 768)]
    )
    yield Case('FusedGemm<activation="Relu">', lambda n: [real(n * 384, 768), weights(768, 768)])
    yield Case(
        'FusedConv<activation="Relu",pads=[1,1,1,1]>', lambda n: [image(n), weights(64, 64, 3, 3)]
    )
    yield from each(
        "SkipLayerNormalization SkipSimplifiedLayerNormalization",
        lambda n: [tokens(n), tokens(n), weights(768)],
    )
    yield Case(
        "EmbedLayerNormalization",
        lambda n: [_ids(n), None, weights(8000, 768), weights(512, 768), None, *[weights(768)] * 2],
        outputs=2,
    )


def _ids(n: int) -> Any:
    return whole(8000, n, 384, dtype="int32")


def _cached_token(n: int) -> list[Any]:
    past = [real(1, 4, n * 512, 64) for _ in range(2)]
    lengths = np.array([n * 512], np.int32), np.array(n * 512 + 1, np.int32)
    return [real(1, 1, 24 * 64), None, None, *past, *lengths]


def _attention() -> Iterator[Case]:
    yield Case("Attention<num_heads=12>", lambda n: [tokens(n), weights(768, 2304), weights(2304)])
    yield Case("MultiHeadAttention<num_heads=12>", lambda n: [tokens(n) for _ in range(3)])
    yield Case("GroupQueryAttention<num_heads=16,kv_num_heads=4>", _cached_token, outputs=3)
    yield Case(
        "RotaryEmbedding",
        lambda n: [real(n, 12, 384, 64), whole(384, n, 384), weights(384, 32), weights(384, 32)],
    )


def _four_bits(rows: int, n: int) -> list[Any]:
    return [real(n * rows, 2048), Fixed(levels(2048, 64, 16)), weights(2048 * 64)]


def _bitsandbytes(rows: int, n: int) -> list[Any]:
    return [real(n * rows, 2048), Fixed(levels(2048 * 1024)), weights(2048 * 32)]


def _experts(rows: int, n: int) -> list[Any]:
    routed = real(n * rows, 512), real(n * rows, 8)
    return [*routed, weights(8, 2048, 512), None, weights(8, 512, 1024)]


def _quantised_experts(rows: int, n: int) -> list[Any]:
    first, second = (
        [Fixed(levels(8, a, b // 2)), weights(8, a)] for a, b in ((2048, 512), (512, 1024))
    )
    return [real(n * rows, 512), real(n * rows, 8), *first, None, *second]


def _packed_weights() -> Iterator[Case]:
    gated = '<k=2,activation_type="swiglu",swiglu_fusion=1>'
    for rows, note in ((1, "of a token"), (64, "of a prompt")):
        for operator, inputs in (
            ("MatMulNBits<K=2048,N=2048,bits=4,block_size=32>", _four_bits),
            ("MatMulBnb4<K=2048,N=2048,block_size=64,quant_type=1>", _bitsandbytes),
            ("MoE" + gated, _experts),
            ("QMoE" + gated, _quantised_experts),
        ):
            yield Case(operator, partial(inputs, rows), note)
    yield Case(
        "GatherBlockQuantized<block_size=32>",
        lambda n: [Fixed(levels(8000, 384)), whole(8000, n * 384), weights(8000, 24)],
    )


def _quantised() -> Iterator[Case]:
    def pixels(n: int) -> list[Any]:
        return [levels(n, 64, 56, 56), *UNSIGNED]

    matrix, scale, zero = kernel(768, 768), *SIGNED
    yield Case("QuantizeLinear", lambda n: [tokens(n), *UNSIGNED])
    yield Case("DequantizeLinear", pixels)
    yield from each("QLinearAdd QLinearMul", lambda n: [*pixels(n), *pixels(n), *UNSIGNED])
    yield from each(
        """QLinearAveragePool<kernel_shape=[2,2],strides=[2,2]> QLinearGlobalAveragePool
        QLinearLeakyRelu QLinearSigmoid QLinearSoftmax<opset=13>""",
        lambda n: [*pixels(n), *UNSIGNED],
    )
    yield Case("QLinearConcat<axis=1>", lambda n: [*UNSIGNED, *pixels(n), *pixels(n)])
    yield Case("QLinearWhere", lambda n: [truth(n, 64, 56, 56), *pixels(n), *pixels(n), *UNSIGNED])
    yield Case(
        "QLinearConv<channels_last=1>",
        lambda n: [levels(n, 56, 56, 64), *UNSIGNED, kernel(64, 64, 3, 3), *SIGNED, *UNSIGNED],
    )
    yield Case("NhwcMaxPool<kernel_shape=[3,3],strides=[2,2]>", lambda n: [levels(n, 112, 112, 64)])
    yield Case("QGemm", lambda n: [levels(n * 384, 768), *UNSIGNED, matrix, *SIGNED])
    yield Case("DynamicQuantizeMatMul", lambda n: [tokens(n), matrix, *SIGNED])
    yield Case("MatMulIntegerToFloat", lambda n: [levels(n, 384, 768), matrix, scale, scale])
    yield Case(
        "QAttention<num_heads=12>",
        lambda n: [levels(n, 384, 768), kernel(768, 2304), weights(2304), *[floats(1e-3)] * 2],
    )
    tables = [kernel(8000, 768), kernel(512, 768), None, kernel(768), kernel(768), None]
    parameters = [each for value in (scale, zero) for each in (value, value, None, value, value)]
    yield Case(
        "QEmbedLayerNormalization", lambda n: [_ids(n), None, *tables, *parameters], outputs=2
    )
    recurrent = [kernel(1, 80, 1024), kernel(1, 256, 1024), *[None] * 5]
    yield Case(
        "DynamicQuantizeLSTM<hidden_size=256>",
        lambda n: [unit(n * 100, 1, 80), *recurrent, *[floats([1e-4]), fixed([0], "int8")] * 2],
    )


def cases() -> Iterator[Case]:
    for kind in (_fused, _attention, _packed_weights, _quantised):
        yield from (replace(case, operator=f"com.microsoft.{case.operator}") for case in kind())
