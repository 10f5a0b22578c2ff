"""A FastAPI service whose code names only the CPU provider. It serves MODEL, which has one input.

pip install onnxruntime-ep-armnn fastapi gunicorn uvicorn-worker a2wsgi
export ARMNN_EP_PREFER=1 MODEL=model.onnx
gunicorn --preload -w 2 -k uvicorn_worker.UvicornWorker service:app
gunicorn --preload -w 2 service:wsgi   # for sync or gevent workers
"""

import os
from functools import cache
from typing import Any

import numpy as np
import onnxruntime
from a2wsgi import ASGIMiddleware
from fastapi import FastAPI

# With --preload this happens before the fork. Do not run the session here: that would start OpenCL.
session = onnxruntime.InferenceSession(os.environ["MODEL"], providers=["CPUExecutionProvider"])
app = FastAPI()


@app.post("/run")
def run(rows: list[list[float]]) -> Any:
    return session.run(None, {session.get_inputs()[0].name: np.array(rows, "float32")})[0].tolist()


@app.get("/health")
def health() -> dict[str, Any]:
    import armnn_ep

    counts = armnn_ep.run_counts()
    return {"process": os.getpid(), "provider": session.get_providers()[0], **vars(counts)}


@cache
def _adapter() -> Any:
    return ASGIMiddleware(app)  # type: ignore[arg-type]


def wsgi(environment: Any, respond: Any) -> Any:
    """The adapter has a thread, so each worker makes its own."""
    return _adapter()(environment, respond)
