"""Ultralytics names its own providers, so `prefer()` puts this one before them.

pip install ultralytics
yolo export model=yolo11n.pt format=onnx
python with_ultralytics.py yolo11n.onnx photo.jpg
"""

import sys
from typing import Any

from ultralytics import YOLO

import armnn_ep


def run(model: str, picture: str) -> Any:
    armnn_ep.prefer()
    (result,) = YOLO(model, task="detect")(picture)
    return result


if __name__ == "__main__":
    for found in run(*sys.argv[1:]).summary():
        print(found)
