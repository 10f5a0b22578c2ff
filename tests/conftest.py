import dataclasses
import os
import tempfile

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ARMNN_EP_CACHE_DIR"] = (CACHE := tempfile.TemporaryDirectory()).name
# Otherwise PoCL compiles each kernel twice: once to launch it, and once for the cached binary.
os.environ["POCL_WORK_GROUP_SPECIALIZATION"] = "0"

import pytest

import armnn_ep
from armnn_ep.runtime.devices import select_device

# What the compiler is told about the device, so that every schedule runs on any one.
PROFILES = {
    "cpu": {"kind": "cpu", "vector_width": 8},
    "desktop": {"kind": "gpu", "dedicated_local_memory": True, "max_work_group": 256, "local_memory": 32768, "compute_units": 8},
    "mali": {
        "kind": "gpu", "dedicated_local_memory": False, "max_work_group": 64, "local_memory": 32768, "compute_units": 4,
        "float64": False, "max_argument_bytes": 1024, "max_buffer": 2**24,
    },
}  # fmt: skip


@pytest.fixture(scope="session", autouse=True)
def registered():
    armnn_ep.register()


@pytest.fixture
def pretend(monkeypatch):
    def change(**fields):
        device = select_device(os.getenv("ARMNN_EP_DEVICE"))
        monkeypatch.setattr(device, "info", dataclasses.replace(device.info, **fields))

    return change


@pytest.fixture(params=PROFILES)
def every_schedule(request, pretend):
    pretend(**PROFILES[request.param])
