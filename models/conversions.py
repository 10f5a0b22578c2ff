"""Smaller forms of a model, made with ONNX Runtime's own tools."""

import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx

from models import inputs


def to_float16(source: Path) -> Any:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    return convert_float_to_float16(onnx.load(source), keep_io_types=True)


def to_four_bits(source: Path) -> Any:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(onnx.load(source), block_size=32)
    quantiser.process()
    return quantiser.model.model


def to_qdq(source: Path) -> onnx.ModelProto:
    from onnxruntime.quantization import quant_pre_process, quantize_static

    samples = iter(inputs.images()[:1])
    with tempfile.NamedTemporaryFile(suffix=".onnx") as result:
        quant_pre_process(source, result.name, skip_symbolic_shape=True)  # folds BatchNormalization
        # Seven-bit weights: with eight, the CPU provider's sums saturate on processors without VNNI.
        reader = SimpleNamespace(get_next=lambda: next(samples, None))
        quantize_static(result.name, result.name, reader, per_channel=True, reduce_range=True)
        return onnx.load(result.name)
