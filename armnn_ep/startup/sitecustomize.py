"""`armnn-ep run` puts this folder on PYTHONPATH, so each Python below it starts here, however old."""

import os
import sys

if sys.hexversion >= 0x030B0000:  # 3.11, the oldest that the package runs on
    __import__("armnn_ep_startup")

# This file hides the installation's own, if there is one.
sys.path[:] = [each for each in sys.path if each != os.path.dirname(__file__)]
_ours = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError:
    sys.modules["sitecustomize"] = _ours
