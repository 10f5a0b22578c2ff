"""optimum-onnx takes the provider by name.

pip install optimum-onnx
"""

from typing import Any

from optimum.onnxruntime import ORTModelForFeatureExtraction
from transformers import AutoTokenizer

import armnn_ep

MODEL = "Xenova/all-MiniLM-L6-v2"


def run(provider: str = "ArmNNExecutionProvider") -> Any:
    armnn_ep.register()
    model = ORTModelForFeatureExtraction.from_pretrained(
        MODEL, subfolder="onnx", file_name="model.onnx", provider=provider
    )
    tokens = AutoTokenizer.from_pretrained(MODEL)(
        ["A cat sleeps.", "Interest rates rose again."], padding=True, return_tensors="np"
    )
    return model(**tokens).last_hidden_state


if __name__ == "__main__":
    print(run().shape)
