"""rapidocr reads text from an image, with sessions that we give it.

pip install 'rapidocr==3.10.*'
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import rapidocr
from PIL import Image, ImageDraw, ImageFont

import armnn_ep

MODELS = {
    "Det": "PP-OCRv6_det_small",
    "Cls": "ch_ppocr_mobile_v2.0_cls_mobile",
    "Rec": "PP-OCRv6_rec_small",
}


def run(provider: str = "ArmNNExecutionProvider") -> Any:
    armnn_ep.register()
    engine = rapidocr.RapidOCR()
    for stage, name in MODELS.items():
        path, settings = (
            Path(rapidocr.__file__).with_name("models") / f"{name}.onnx",
            engine.cfg[stage],
        )
        settings._set_flag("allow_objects", True)  # Otherwise its settings hold only plain values.
        settings.session = ort.InferenceSession(path, providers=[provider])

    image = Image.new("RGB", (480, 160), "white")
    ImageDraw.Draw(image).multiline_text(
        (20, 20), "OpenCL reads this\nInvoice 2048", "black", ImageFont.load_default(40), spacing=24
    )
    return engine(np.array(image))


if __name__ == "__main__":
    print(run().txts)
