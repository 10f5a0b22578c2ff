"""ONNX operators as primitives, a file per family. Every module here registers its own."""

import importlib
import pkgutil

from armnn_ep.ops.registry import OPERATORS, define, lookup

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["OPERATORS", "define", "lookup"]
