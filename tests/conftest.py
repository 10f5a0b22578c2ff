import dataclasses
import os
import tempfile

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ARMNN_EP_CACHE_DIR"] = (CACHE := tempfile.TemporaryDirectory()).name
# Otherwise PoCL compiles each kernel twice: once to launch it, and once for the cached binary.
os.environ["POCL_WORK_GROUP_SPECIALIZATION"] = "0"

import pytest

import armnn_ep
from armnn_ep.kernels import matmul, syntax
from armnn_ep.runtime.devices import select_device
from tests.support import PROFILES
from tests.targets.nvidia.emulation import emulate_ptx


@pytest.fixture(scope="session", autouse=True)
def registered():
    armnn_ep.register()


@pytest.fixture
def pretend(monkeypatch):
    def change(**fields):
        device = select_device(os.getenv("ARMNN_EP_DEVICE"))
        monkeypatch.setattr(device, "info", dataclasses.replace(device.info, **fields))
        if fields.get("exact_division") is False:  # Both are within OpenCL's bounds.
            monkeypatch.setitem(syntax._FLOATS, "divide", "{0} * (1 / {1})")
            monkeypatch.setitem(syntax._FLOATS, "sqrt", "sqrt({0}) * 0.9999999f")

    return change


@pytest.fixture(params=PROFILES)
def every_schedule(request, pretend):
    pretend(**PROFILES[request.param])


@pytest.fixture
def force(monkeypatch):
    return lambda schedule: monkeypatch.setattr(
        matmul, "choose_schedule", lambda *_: ("forced", schedule)
    )


@pytest.fixture
def tensor_cores(pretend, monkeypatch):
    """The real ones if the device has them."""
    if not select_device(None).info.tensor_cores:
        emulate_ptx(pretend, monkeypatch)


@pytest.fixture
def warpgroups(pretend, monkeypatch):
    if not select_device(None).info.warpgroups:
        emulate_ptx(pretend, monkeypatch)
        pretend(warpgroups=True, tensor_maps=True, max_work_group=512)
