"""Finding devices, where drivers and their surroundings are not as they should be."""

import dataclasses
import os
import sys
from types import SimpleNamespace

import pyopencl as cl
import pytest

from armnn_ep.runtime import devices, pocl
from armnn_ep.runtime.devices import description
from tests.compiler.passes import GPU
from tests.plugin.test_plugin import RUN
from tests.support import python

on_pocl = pytest.mark.skipif(
    not devices.select_device(None).is_pocl_cpu, reason="it is about PoCL's CPU device"
)


class Described:
    """The real device, with some answers changed. An exception is raised when asked for."""

    def __init__(self, **answers):
        self._answers, self._real = {"int_ptr": id(self)} | answers, devices.select_device(None).raw

    def __getattr__(self, query):
        answer = self._answers[query] if query in self._answers else getattr(self._real, query)
        if isinstance(answer, Exception):
            raise answer
        return answer


FAILURE = cl.LogicError("clGetDeviceInfo failed: INVALID_VALUE")


@pytest.mark.parametrize(
    "query",
    ["name", "type", "platform", "extensions", "max_work_item_sizes", "mem_base_addr_align"],
)
def test_a_device_whose_query_fails_hides_no_other(query, monkeypatch):
    real, broken = devices.select_device(None).raw, Described(**{query: FAILURE})
    monkeypatch.setattr(description, "listed", lambda: [broken, real])
    monkeypatch.setattr(devices, "_found", [])
    first, last = devices.all_devices()
    assert (first.raw, first.info.problem) == (real, None)
    assert query in last.info.problem
    monkeypatch.setattr(devices, "_found", [(last,)])
    with pytest.raises(devices.NoDevice, match=f"does not tell its {query}"):
        devices.select_device(None)


def test_a_device_without_64_bit_integers_is_listed_with_that_problem():
    embedded = Described(profile="EMBEDDED_PROFILE", extensions="cl_khr_byte_addressable_store")
    assert description.describe(embedded, 0).info.problem == description.NO_INT64


def test_a_driver_that_aborts_as_it_creates_a_kernel_takes_only_a_worker(tmp_path):
    (tmp_path / "aborting.py").write_text(
        "import os\n"
        "from armnn_ep.runtime.programs import build_driver\n"
        "def build(*given):\n"
        "    build_driver.Driver.create_kernels = lambda *_: os.abort()\n"
        "    return build_driver.build(*given)\n"
    )
    code = """
        import aborting, armnn_ep
        aborting.build_driver.build = aborting.build
        print(armnn_ep.devices()[0].problem)
    """
    told = python(code, ARMNN_EP_CACHE_DIR=str(tmp_path), PYTHONPATH=str(tmp_path)).stdout
    assert "compiler died: Aborted" in told


@on_pocl
def test_empty_files_in_pocls_cache_are_made_again(tmp_path):
    folders = {"POCL_CACHE_DIR": str(tmp_path / "pocl"), "ARMNN_EP_CACHE_DIR": str(tmp_path / "ep")}
    code = f"import armnn_ep; armnn_ep.register(){RUN}run()"
    for ours in ("ep", "ep", "new"):  # Our own cache has good copies, and then it has none.
        python(
            code,
            **folders | {"ARMNN_EP_CACHE_DIR": str(tmp_path / ours)},
        )
        assert [os.truncate(file, 0) for file in tmp_path.glob("pocl/**/*.so")]


def test_a_query_that_is_only_a_hint_may_fail():
    info = description.describe(Described(host_unified_memory=FAILURE), 0).info
    assert (info.unified_memory, info.problem) == (False, None)


HOMELESS = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "ARMNN_EP_CACHE_DIR"), "/dev/null/home")


@on_pocl
def test_an_unwritable_home_folder(tmp_path):
    code = "import os; os.environ.pop('POCL_CACHE_DIR', 0); import armnn_ep; armnn_ep.register()"
    check = "run(); assert 'POCL_CACHE_DIR' not in os.environ"
    python(f"{code}\n{RUN}{check}", TMPDIR=str(tmp_path), **HOMELESS)
    assert not list(tmp_path.glob("armnn_ep*"))


@on_pocl
def test_no_writable_folder_at_all_is_named():
    code = "import tempfile, armnn_ep; tempfile.tempdir = '/dev/null'; armnn_ep.register()"
    told = python(code, POCL_CACHE_DIR="/dev/null/pocl", **HOMELESS).stderr
    assert "PoCL cannot write to /dev/null/pocl" in told


@on_pocl
@pytest.mark.parametrize("is_installed", [True, False])
def test_no_linker_on_the_path(is_installed, tmp_path):
    hide = "" if is_installed else "import os; os.defpath = ''; "
    code = f"{hide}import armnn_ep; armnn_ep.register()\n" + f"{RUN}run()" * is_installed
    folders = dict.fromkeys(("POCL_CACHE_DIR", "ARMNN_EP_CACHE_DIR"), str(tmp_path))
    told = python(code, PATH=os.path.dirname(sys.executable), **folders).stderr
    assert (pocl.NO_LINKER in told) != is_installed


@pytest.mark.oclgrind
def test_a_preloaded_driver_needs_no_loader(tmp_path):
    """Oclgrind's library, less the table that a loader calls through, stands in for Adreno's."""
    driver = "/usr/lib/oclgrind/liboclgrind-rt.so"
    code = f"""
        import ctypes
        table = (ctypes.c_char * 1024).in_dll(ctypes.CDLL({driver!r}), "m_dispatchTable")
        table.raw = bytes(len(table))

        import armnn_ep
        from tests.support import assert_matches, rand, untyped

        armnn_ep.register()
        feeds = dict(x=rand(5, 8))
        ours = assert_matches(untyped("y = MatMul(x, w)", feeds, w=rand(8, 8)), feeds)
        print(ours.provider.partitions[0].device.info.platform)
    """
    assert python(code, LD_PRELOAD=driver, OCL_ICD_VENDORS=str(tmp_path)).stdout == "Oclgrind\n"


def test_a_vendors_own_driver_comes_before_mesas_for_the_same_card():
    def card(name, platform, units, vendor_id=0x1002):
        given = {"platform": platform, "compute_units": units, "vendor_id": vendor_id}
        info = dataclasses.replace(GPU, name=name, **given)
        return SimpleNamespace(info=info, megahertz=1000)

    cards = [card("mesa", "rusticl", 96), card("own", "ROCm", 48), card("other", "rusticl", 60, 1)]
    ranked = sorted(cards, key=lambda each: description.rank(each, cards))
    assert [each.info.name for each in ranked] == ["other", "own", "mesa"]
