"""Smaller forms of a model, made with ONNX Runtime's own tools."""

import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx
import onnxruntime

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


def to_fused_int8(source: Path) -> onnx.ModelProto:
    """A BERT through the transformer optimiser, the dynamic quantiser and the session's fusions."""
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    with tempfile.TemporaryDirectory() as folder:
        quantised, options = Path(folder, "quantised.onnx"), onnxruntime.SessionOptions()
        optimize_model(str(source), "bert", opt_level=0).save_model_to_file(str(quantised))
        float_default = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        quantize_dynamic(quantised, quantised, reduce_range=True, extra_options=float_default)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(Path(folder, "fused.onnx"))
        onnxruntime.InferenceSession(quantised, options, providers=["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)
