"""sentence-transformers takes the provider by name, with its ONNX back end.

pip install sentence-transformers optimum-onnx
"""

from typing import Any

from sentence_transformers import SentenceTransformer

import armnn_ep


def run(provider: str = "ArmNNExecutionProvider") -> Any:
    armnn_ep.register()
    model = SentenceTransformer(
        "Xenova/all-MiniLM-L6-v2",
        backend="onnx",
        model_kwargs={"provider": provider, "file_name": "onnx/model.onnx"},
    )
    return model.encode(["A cat sleeps.", "Interest rates rose again."])


if __name__ == "__main__":
    print(run()[:, :4])
