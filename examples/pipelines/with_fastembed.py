"""fastembed takes the provider by name.

pip install fastembed
"""

from typing import Any

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

import armnn_ep

MODEL = "Xenova/all-MiniLM-L6-v2"
TextEmbedding.add_custom_model(
    MODEL, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=MODEL), dim=384
)


def run(provider: str = "ArmNNExecutionProvider") -> Any:
    armnn_ep.register()
    return list(
        TextEmbedding(MODEL, providers=[provider]).embed(
            ["A cat sleeps.", "Interest rates rose again."]
        )
    )


if __name__ == "__main__":
    print([vector[:4] for vector in run()])
