# A service on an Intel, AMD or Mali GPU. This file was never built: only its steps were tested, on a CPU driver.
# Put it beside the wheel, your model.onnx, service.py, and a warm.py that runs the model at your usual sizes.
#
#   docker build -t service .
#   docker run --device /dev/dri --group-add "$(stat -c %g /dev/dri/renderD128)" -p 8000:8000 service
FROM debian:13-slim

# Mesa's driver serves all three makers. docs/drivers.md names their own drivers, which can be faster.
RUN apt-get update && apt-get install -y --no-install-recommends mesa-opencl-icd python3-venv && rm -rf /var/lib/apt/lists/*
ENV RUSTICL_ENABLE=iris,radeonsi,panfrost

COPY *.whl /tmp/
RUN python3 -m venv /opt/env && /opt/env/bin/pip install --no-cache-dir /tmp/*.whl fastapi gunicorn uvicorn-worker a2wsgi
ENV PATH=/opt/env/bin:$PATH ARMNN_EP_CACHE_DIR=/opt/cache ARMNN_EP_PREFER="device=gpu" MODEL=model.onnx
WORKDIR /app
COPY model.onnx service.py warm.py ./

# This fills the cache only if the build sees the GPU. docs/deploying.md says what to do if it does not.
RUN armnn-ep run --warm warm.py && mkdir -p "$ARMNN_EP_CACHE_DIR" && chmod -R a+rX,go-w "$ARMNN_EP_CACHE_DIR"

# Gunicorn and the driver keep files in its home.
RUN useradd --create-home service
USER service
CMD ["gunicorn", "--preload", "-w", "2", "-b", "0.0.0.0:8000", "-k", "uvicorn_worker.UvicornWorker", "service:app"]
