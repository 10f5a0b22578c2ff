"""`armnn-ep run` puts this folder on PYTHONPATH, so each Python below it starts here."""

import importlib
import importlib.util
import os
import sys
from importlib.machinery import PathFinder

importlib.import_module("armnn_ep_startup")

# This file hides the installation's own, if there is one.
_others = [each for each in sys.path if each != os.path.dirname(__file__)]
if (_spec := PathFinder.find_spec("sitecustomize", _others)) and _spec.loader:
    sys.modules["sitecustomize"] = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules["sitecustomize"])
