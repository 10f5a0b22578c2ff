"""Other forms of a model. The smaller ones are made with ONNX Runtime's own tools."""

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


def with_suppression(source: Path) -> onnx.ModelProto:
    """A YOLOv8 that gives the boxes which NonMaxSuppression keeps."""
    model = onnx.load(source)
    tail = onnx.parser.parse_graph("""
        tail () => (float[found,4] kept)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[1] four = {4}, int64[1] end = {1000},
         int64[2] image_and_box = {0, 2}, float[1] overlap = {0.45}, float[1] least = {0.0005}> {
            places = Slice(output0, zero, four, one)
            boxes = Transpose<perm=[0,2,1]>(places)
            scores = Slice(output0, four, end, one)
            chosen = NonMaxSuppression<center_point_box=1>(boxes, scores, four, overlap, least)
            rows = Gather<axis=1>(chosen, image_and_box)
            kept = GatherND(boxes, rows)
        }""")
    model.graph.node.extend(tail.node)
    model.graph.initializer.extend(tail.initializer)
    del model.graph.output[:]
    model.graph.output.extend(tail.output)
    return model
