import dataclasses
import math
import os
import tempfile
import zlib

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ARMNN_EP_CACHE_DIR"] = (CACHE := tempfile.TemporaryDirectory()).name

import pytest

import armnn_ep
from armnn_ep.engine import calibration, notices, planner
from armnn_ep.engine.fallbacks import REFUSED
from armnn_ep.engine.plan_cache import PlanCache
from armnn_ep.kernels import gemm, syntax
from armnn_ep.kernels.gemm.selection import Choice
from armnn_ep.runtime.devices import select_device
from armnn_ep.targets import all_targets, described_device
from tests.support import PROFILES


@pytest.fixture(scope="session", autouse=True)
def registered():
    armnn_ep.register()


@pytest.fixture(autouse=True)
def fallbacks_are_fatal(request, caplog):
    """A kernel that does not build would otherwise give way to one that passes the test."""
    yield
    messages = [
        record.getMessage() for when in ("setup", "call") for record in caplog.get_records(when)
    ]
    if not request.node.get_closest_marker("falls_back"):
        assert not [message for message in messages if message.startswith(REFUSED)]


@pytest.fixture(autouse=True)
def plans_are_compiled(request, monkeypatch):
    """Tests change the compiler in ways that a cached Plan's key knows nothing of."""
    if not request.node.get_closest_marker("caches_plans"):
        monkeypatch.setattr(PlanCache, "drafts", lambda *_: [])
        monkeypatch.setattr(PlanCache, "keep", lambda *_: None)


@pytest.fixture(autouse=True)
def costs_stay_guessed(monkeypatch):
    """Timing a CPU that pretends to be a GPU would make the choice of kernels a matter of chance."""
    monkeypatch.setattr(calibration, "LEAST_WORK", math.inf)


@pytest.fixture(autouse=True)
def builds_are_quiet(monkeypatch):
    """Otherwise what a test finds in the log would depend on the machine's speed."""
    monkeypatch.setattr(notices, "PATIENCE", 3600)


@pytest.fixture
def force(monkeypatch):
    """Gives every GEMM one family and schedule."""
    monkeypatch.setattr(planner, "failing_families", lambda *_: set())  # It would be forced too.
    return lambda *choice: monkeypatch.setattr(
        gemm, "choose_schedule", lambda *_: Choice("forced float32 1 in 1", *choice)
    )


@pytest.fixture
def pretend(monkeypatch):
    def change(**fields):
        device = select_device(os.getenv("ARMNN_EP_DEVICE"))
        if device.info.kind == "cpu":  # Its maker's number would pick the target for their GPUs.
            fields = {"vendor_id": 0} | fields
        monkeypatch.setattr(device, "info", dataclasses.replace(device.info, **fields))
        if fields.get("exact_division") is False:  # Both are within OpenCL's bounds.
            monkeypatch.setitem(syntax._FLOATS, "divide", "{0} * (1 / {1})")
            monkeypatch.setitem(syntax._FLOATS, "sqrt", "sqrt({0}) * 0.9999999f")

    return change


@pytest.fixture
def impersonate(pretend):
    """Takes a described device's limits and extensions, but stays small and keeps its driver."""

    def change(name, **fields):
        described = dataclasses.asdict(described_device(name)[0])
        for own in ("index", "driver", "global_memory", "max_buffer", "unified_memory"):
            del described[own]
        real = select_device(os.getenv("ARMNN_EP_DEVICE")).info
        limits = ("max_work_group", "local_memory", "max_argument_bytes")
        pretend(**described | {n: min(described[n], getattr(real, n)) for n in limits} | fields)

    return change


@pytest.fixture
def half_activations(monkeypatch):
    """Has even a CPU store them as float16."""
    monkeypatch.setattr(all_targets()["cpu"], "half_activations_pay", True)


@pytest.fixture(params=PROFILES)
def every_schedule(request, pretend):
    pretend(**PROFILES[request.param])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Builds take most of the suite's time. So a case gets one profile, and its others are slow."""
    for item in items:
        if hasattr(item, "callspec") and (profile := item.callspec.params.get("every_schedule")):
            case = item.originalname + item.callspec.id.replace(profile, "")
            if profile != list(PROFILES)[zlib.crc32(case.encode()) % len(PROFILES)]:
                item.add_marker(pytest.mark.slow)
