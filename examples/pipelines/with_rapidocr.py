"""rapidocr reads text from an image, with sessions that we give it."""

from typing import Any

import numpy as np
import onnxruntime as ort
import rapidocr
from PIL import Image, ImageDraw, ImageFont

import armnn_ep


def run(provider: str = "ArmNNExecutionProvider") -> Any:
    armnn_ep.register()
    engine = rapidocr.RapidOCR()
    for stage in (engine.text_det, engine.text_cls, engine.text_rec):
        stage.session.session = ort.InferenceSession(
            stage.session.session._model_path, providers=[provider]
        )

    image = Image.new("RGB", (480, 160), "white")
    ImageDraw.Draw(image).multiline_text(
        (20, 20), "OpenCL reads this\nInvoice 2048", "black", ImageFont.load_default(40), spacing=24
    )
    return engine(np.array(image))


if __name__ == "__main__":
    print(run().txts)
