"""Kernels that the driver will not build or launch."""

import pytest

from armnn_ep.autotune.fallbacks import REFUSED
from armnn_ep.kernels.gemm import local_tiles
from armnn_ep.runtime.native import ffi, opencl
from armnn_ep.runtime.programs.builder import Program
from tests.support import (
    PROFILES,
    assert_close,
    assert_matches,
    families,
    launches,
    on_opencl,
    python,
)
from tests.test_load import EXPECTED, FEEDS, MODEL

pytestmark = pytest.mark.falls_back


def test_a_kernel_that_does_not_build_gives_way_to_a_simpler_one(pretend, monkeypatch, caplog):
    pretend(**PROFILES["desktop"])
    monkeypatch.setattr(local_tiles, "render", lambda *_, **__: "not OpenCL C")
    assert families(assert_matches(MODEL, FEEDS[2]))[-1] == "vector_tiles"
    assert {r.levelname for r in caplog.records if REFUSED in r.getMessage()} == {"WARNING"}


def test_a_build_that_fails_for_good_names_the_cause_and_the_next_run_works(monkeypatch):
    session = on_opencl(MODEL).session
    with monkeypatch.context() as broken:
        broken.setattr(
            "armnn_ep.engine.kernel_library.program_source",
            lambda _: "#error the compiler is unwell\n",
        )
        with pytest.raises(
            Exception, match=r"(?s)failed to build a kernel.*the compiler is unwell"
        ):
            session.run(None, FEEDS[2])
    assert_close(session.run(None, FEEDS[2])[0], EXPECTED[2])


def test_groups_shrink_to_a_kernels_own_limit(pretend, monkeypatch):
    pretend(**PROFILES["desktop"])
    monkeypatch.setattr(Program, "largest_group", lambda *_: 32)
    assert max(launch.group_size for launch in launches(assert_matches(MODEL, FEEDS[4]))) == 32


def test_groups_shrink_when_a_launch_is_refused(pretend, monkeypatch):
    pretend(**PROFILES["desktop"])
    launch = opencl.clEnqueueNDRangeKernel
    picky = ffi.callback(
        ffi.typeof(launch), lambda *arguments: -5 if arguments[5][0] > 64 else launch(*arguments)
    )
    monkeypatch.setattr(opencl, "clEnqueueNDRangeKernel", picky)
    assert max(launch.group_size for launch in launches(assert_matches(MODEL, FEEDS[4]))) <= 64


def test_a_template_that_does_not_build_fails_the_test_of_it():
    code = """
    import pytest, tests.conftest
    from armnn_ep.kernels.attention import scaffold
    render = scaffold.render
    scaffold.render = lambda *arguments, **values: render(*arguments, **values) + "junk"
    pytest.main(["-q", "-x", "tests/kernels/test_gemm_schedules.py::test_attention_tiles"])"""
    summary = python(code).stdout.splitlines()[-1]
    assert "1 error" in summary
