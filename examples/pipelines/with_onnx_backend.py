"""ONNX's own test runner drives the provider. Run this file with pytest.

pip install pytest
"""

import onnx.backend.test

from armnn_ep.tools.backend import Backend

runner = onnx.backend.test.BackendTest(Backend, __name__)
runner.include(r"^test_(matmul_[234]d|softmax_axis_1|basic_conv_with_padding|lstm_defaults)_cpu$")
OnnxBackendNodeModelTest = runner.test_cases["OnnxBackendNodeModelTest"]
