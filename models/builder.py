"""Writes convolutional networks as ONNX from published weights, so that no PyTorch is needed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

Weights = Mapping[str, np.ndarray[Any, Any]]


class Builder:
    """Emits the nodes that PyTorch's exporter would."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: dict[str, onnx.TensorProto] = {}

    def node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op_type}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(op_type, list(inputs), [name], name, **attributes))
        return name

    def constant(self, name: str, value: Any = None) -> str:
        array = self.weights[name] if value is None else np.array(value, np.float32)
        self._initializers[name] = numpy_helper.from_array(array, name)
        return name

    def conv_norm(self, x: str, conv: str, norm: str, stride: int = 1, group: int = 1) -> str:
        pad = self.weights[f"{conv}.weight"].shape[-1] // 2
        x = self.node(
            "Conv",
            x,
            self.constant(f"{conv}.weight"),
            strides=[stride] * 2,
            pads=[pad] * 4,
            group=group,
        )
        statistics = (
            self.constant(f"{norm}.{part}")
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        return self.node("BatchNormalization", x, *statistics)

    def classifier(self, x: str, linear: str) -> onnx.ModelProto:
        x = self.node("Flatten", self.node("GlobalAveragePool", x))
        self.node(
            "Gemm", x, self.constant(f"{linear}.weight"), self.constant(f"{linear}.bias"), transB=1
        )
        self._nodes[-1].output[0] = "logits"
        graph = helper.make_graph(
            self._nodes,
            "classifier",
            [
                helper.make_tensor_value_info(
                    "pixel_values", onnx.TensorProto.FLOAT, ["batch", 3, "height", "width"]
                )
            ],
            [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", 1000])],
            list(self._initializers.values()),
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def resnet50(weights: Weights) -> onnx.ModelProto:
    """From the weights of microsoft/resnet-50."""
    net = Builder(weights)

    def layer(x: str, name: str, stride: int = 1) -> str:
        return net.conv_norm(
            x, f"resnet.{name}.convolution", f"resnet.{name}.normalization", stride
        )

    x = net.node("Relu", layer("pixel_values", "embedder.embedder", 2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            name, stride = f"encoder.stages.{stage}.layers.{block}", 2 if stage and not block else 1
            y = net.node("Relu", layer(x, f"{name}.layer.0"))
            y = net.node("Relu", layer(y, f"{name}.layer.1", stride))
            y = layer(y, f"{name}.layer.2")
            x = net.node(
                "Relu", net.node("Add", y, x if block else layer(x, f"{name}.shortcut", stride))
            )
    return net.classifier(x, "classifier.1")


def mobilenet_v2(weights: Weights) -> onnx.ModelProto:
    """From the weights of timm/mobilenetv2_100.ra_in1k."""
    net = Builder(weights)

    def relu6(x: str) -> str:
        return net.node("Clip", x, net.constant("zero", 0), net.constant("six", 6))

    x = relu6(net.conv_norm("pixel_values", "conv_stem", "bn1", 2))
    x = relu6(net.conv_norm(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1", group=32))
    x = net.conv_norm(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2")
    for stage, (blocks, stride) in enumerate(((2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1)), 1):
        for block in range(blocks):
            name = f"blocks.{stage}.{block}"
            channels = len(weights[f"{name}.conv_dw.weight"])
            y = relu6(net.conv_norm(x, f"{name}.conv_pw", f"{name}.bn1"))
            y = relu6(
                net.conv_norm(y, f"{name}.conv_dw", f"{name}.bn2", 1 if block else stride, channels)
            )
            y = net.conv_norm(y, f"{name}.conv_pwl", f"{name}.bn3")
            x = net.node("Add", y, x) if block else y
    return net.classifier(relu6(net.conv_norm(x, "conv_head", "bn2")), "classifier")
