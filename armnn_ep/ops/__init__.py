"""ONNX operators as primitives, a folder per subject. Every module here registers its own."""

import importlib
import pkgutil

from armnn_ep.ops.registry import OPERATORS, define, lookup

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

__all__ = ["OPERATORS", "define", "lookup"]
