"""The FastAPI example under gunicorn, through a stream of requests and a SIGTERM."""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from tests.deployment.test_platform import MODEL
from tests.support import EP, ROOT, assert_close, on_cpu, rand

pytestmark = pytest.mark.slow
WORKERS = {"sync": "wsgi", "gevent": "wsgi", "uvicorn_worker.UvicornWorker": "app"}


@pytest.mark.parametrize("kind", WORKERS)
def test_preloaded_workers_move_to_the_device_and_end_cleanly(kind, tmp_path):
    onnx.save(MODEL, tmp_path / "model.onnx")
    listener, reference = socket.create_server(("127.0.0.1", 0)), on_cpu(MODEL)
    variables = {
        "MODEL": str(tmp_path / "model.onnx"), "ARMNN_EP_CACHE_DIR": str(tmp_path / "cache"),
        "ARMNN_EP_PREFER": "use_cpu=while_building", "HOME": str(tmp_path),
    }  # fmt: skip
    command = [sys.executable, "-m", "gunicorn", "--preload", "-w2", "-k", kind]
    command += [f"-bfd://{listener.fileno()}", f"examples.deployment.service:{WORKERS[kind]}"]

    def ask(path, body=None):
        client = http.client.HTTPConnection(*listener.getsockname(), timeout=120)
        text, headers = body and json.dumps(body), {"Content-Type": "application/json"}
        client.request("POST" if body else "GET", path, text, headers)
        return json.load(client.getresponse())

    def request(number):
        x = rand(1 + number % 5, 64, seed=number)
        assert_close(np.float32(ask("/run", x.tolist())), reference.run(None, {"x": x})[0])
        return ask("/health")

    with listener, (tmp_path / "log").open("w") as log, ThreadPoolExecutor(4) as clients:
        server = subprocess.Popen(
            command, cwd=ROOT, env=os.environ | variables, pass_fds=[listener.fileno()], stderr=log
        )
        try:
            on_device, end = set(), time.monotonic() + 300
            while len(on_device) < 2 and time.monotonic() < end:
                answers = list(clients.map(request, range(20)))
                assert {each["provider"] for each in answers} == {EP}
                on_device |= {each["process"] for each in answers if each["on_device"]}
                time.sleep(0.2)
        finally:
            server.terminate()
            status = server.wait(60)
    text = (tmp_path / "log").read_text()
    assert (len(on_device), status) == (2, 0) and text.count("Booting worker") == 2, text
    assert not any(word in text for word in ("Traceback", "SIGABRT", "SIGSEGV", "SIGKILL")), text
