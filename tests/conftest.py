import dataclasses
import functools
import inspect
import os
import random
import re
import tempfile
import zlib

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ARMNN_EP_USE_CPU"] = "never"  # Otherwise a broken kernel would pass any comparison.
os.environ["ARMNN_EP_CACHE_DIR"] = (CACHE := tempfile.TemporaryDirectory()).name

import pytest

import armnn_ep
from armnn_ep.autotune.fallbacks import REFUSED
from armnn_ep.compiler import compile_plan
from armnn_ep.engine import (
    background_tuner,
    build_log,
    compile_worker,
    kernel_library,
    planner,
    session_state,
)
from armnn_ep.engine.storage.plan_cache import PlanCache
from armnn_ep.ir.plans.schedule import Choice, Problem
from armnn_ep.ir.plans.settings import Settings, Switch
from armnn_ep.kernels import gemm, selection
from armnn_ep.kernels.selection import Selection
from armnn_ep.kernels.templates import program_source
from armnn_ep.kernels.writing import syntax
from armnn_ep.runtime.devices import select_device
from armnn_ep.runtime.workers import pool
from armnn_ep.targets import all_targets, described_device
from conformance.strict import noting_warnings
from tests.compiler.verifier import verify
from tests.support import PROFILES

pool.SEATS += f"-{os.getpid()}"  # Tests must not depend on what other processes hold.


@pytest.fixture(scope="session", autouse=True)
def registered():
    armnn_ep.register()


@pytest.fixture(autouse=True)
def warnings_are_fatal(request):
    """A refused kernel, a failed speculation or a lost worker gives way to what passes the test.

    A test names those that it expects with the marks `warns` and `falls_back`, or reads `caplog`.
    """
    with noting_warnings() as messages:
        yield
    expected = [pattern for mark in request.node.iter_markers("warns") for pattern in mark.args]
    if request.node.get_closest_marker("falls_back"):
        expected.append(REFUSED)
    if "caplog" in inspect.signature(request.function).parameters:
        expected.append(f"^(?!{REFUSED})")
    assert not [text for text in messages if not any(re.search(each, text) for each in expected)]


@pytest.fixture(autouse=True)
def passes_are_verified(monkeypatch):
    def verified(graph, samples, target, trace):
        def both(name, ir):
            verify(ir, target)
            trace(name, ir)

        return compile_plan(graph, samples, target, both)

    monkeypatch.setattr(compile_worker, "compile_plan", verified)


@pytest.fixture(autouse=True)
def plans_are_compiled(request, monkeypatch):
    """Tests change the compiler in ways that a cached Plan's key knows nothing of."""
    if not any(map(request.node.get_closest_marker, ("caches_plans", "as_users_run"))):
        monkeypatch.setattr(PlanCache, "plans", lambda *_: [])
        monkeypatch.setattr(PlanCache, "keep", lambda *_, **__: None)


@pytest.fixture(autouse=True)
def costs_stay_guessed(request, monkeypatch):
    """Timing a CPU that pretends to be a GPU would make the choice of kernels a matter of chance."""
    if not request.node.get_closest_marker("as_users_run"):
        monkeypatch.setattr(background_tuner, "BUSY", 1e9)


@pytest.fixture(autouse=True)
def builds_are_quiet(monkeypatch):
    """Otherwise what a test finds in the log would depend on the machine's speed."""
    monkeypatch.setattr(build_log, "PATIENCE", 3600)


@pytest.fixture
def force(monkeypatch, passes_are_verified):
    """Gives every GEMM one family and schedule."""
    monkeypatch.setattr(planner, "failing_families", lambda *_: set())  # It would be forced too.
    monkeypatch.setattr(compile_worker, "compile_plan", compile_plan)  # It need not fit the device.
    problem = Problem("forced", "float32", (1,), 1)
    return lambda family, schedule: monkeypatch.setattr(
        gemm, "choose_schedule", lambda *_: Selection(Choice(problem, schedule), family, tuple)
    )


@pytest.fixture
def draw_schedules(monkeypatch):
    """Has a function pick from each kernel's whole search space."""

    def use(pick):
        def select(problem, options, _):
            schedule, form = pick(list(options()))
            return Selection(Choice(problem, schedule), form, options)

        monkeypatch.setattr(selection, "select", select)

    return use


@pytest.fixture
def random_schedules(draw_schedules, monkeypatch, request):
    """Whatever the tuner might keep. A third of the kernels stay untuned, and half of the tests' switches."""
    draw = random.Random(request.node.name + os.getenv("ARMNN_EP_SEED", ""))
    draw_schedules(lambda options: options[0] if draw.random() < 1 / 3 else draw.choice(options))
    flipped = Switch(draw.choice([0, draw.randrange(2 ** len(Switch))]))
    monkeypatch.setattr(session_state, "Settings", functools.partial(Settings, flipped=flipped))


@pytest.fixture
def miscompile(monkeypatch):
    """Has the driver replace a pattern in the kernels whose names start so. It needs a cold cache."""

    def plant(start, pattern, replacement):
        def changed(launch):
            source = re.sub(pattern, replacement, launch.source)
            return (
                dataclasses.replace(launch, source=source)
                if launch.name.startswith(start)
                else launch
            )

        monkeypatch.setattr(
            kernel_library, "program_source", lambda all: program_source(list(map(changed, all)))
        )

    return plant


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
