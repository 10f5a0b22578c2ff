"""Which target a device gets, and that shared code knows none of them."""

import dataclasses
import re

import pytest

from armnn_ep import targets
from armnn_ep.ir.errors import ArmNNError, KernelRefused
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.runtime.devices import select_device
from armnn_ep.targets.generic import Generic
from tests.compiler.passes import GPU, compiled
from tests.compiler.test_passes import ATTENTION, IMAGE, LAYERS, TOKENS
from tests.support import ROOT, assert_matches, on_opencl

VENDORS = r"nvidia|mali\b|adreno|qualcomm|\bintel\b|\bamd\b|radeon|cuda|ptx|h[12]00|hopper|\bwarp|tensor.core|\basm\b"


def target_of(device):
    return targets.target_for(device, Settings(), {}.get)


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({}, "portable"),
        ({"kind": "accelerator"}, "portable"),
        ({"kind": "cpu", "vendor_id": 0x13B5}, "cpu"),
        ({"vendor_id": 0x13B5}, "mali"),
        ({"name": "Mali-LODX r0p0"}, "mali"),
    ],
)
def test_recognition(changes, name):
    assert target_of(dataclasses.replace(GPU, **changes)).name == name


@pytest.mark.parametrize("name", targets.described_devices())
def test_a_described_device_gets_its_folders_target_and_falls_back_to_an_end(name):
    device, query = targets.described_device(name)
    target = targets.target_for(device, Settings(), query)
    assert target.name == targets.described_devices()[name].parents[1].name
    for _ in range(12):
        assert compiled(ATTENTION, TOKENS, target).plan.launches
        if not (target := target.after_refusal(KernelRefused(""))):
            break
    assert target is None


@pytest.mark.parametrize("name", targets.all_targets())
def test_the_option_chooses_any_target_on_any_device(name):
    ours = assert_matches(LAYERS, IMAGE, target=name)
    assert ours.provider.partitions[0].planner.target.name == name


@pytest.mark.parametrize("name", targets.described_devices())
def test_bytes_are_not_multiplied_once_their_families_have_failed(name):
    device, query = targets.described_device(name)
    target = targets.target_for(device, Settings(), query)
    failed = frozenset(f.name for f in target.gemm_families if f.operand_type == "int8")
    assert bool(target.int8_operands) == bool(failed)
    assert target.with_settings(without_families=failed).int8_operands is None


def test_an_unknown_gpu_gets_what_its_driver_reports():
    extensions = "cl_khr_fp16", "cl_khr_integer_dot_product"
    gpu = dataclasses.replace(GPU, extensions=extensions, max_work_group=256)
    assert [f.name for f in target_of(gpu).gemm_families] == [
        "packed_f16",
        "dot4_i8",
        "local_tiles",
    ]
    direct = target_of(dataclasses.replace(gpu, dedicated_local_memory=False)).gemm_families
    assert [f.name for f in direct] == ["vector_tiles_i8", "vector_tiles_f16", "vector_tiles"]


def test_an_unknown_target_lists_the_others():
    with pytest.raises(ArmNNError, match=r"It takes .*cpu, generic"):
        on_opencl(LAYERS, target="abacus")


@pytest.mark.parametrize(("proto", "feeds"), [(LAYERS, IMAGE), (ATTENTION, TOKENS)])
def test_the_generic_target_is_opencl_1_2_without_extensions(proto, feeds):
    source = compiled(proto, feeds, half=True).source
    assert "NATIVE_HALF" not in Generic(GPU, Settings(half=True)).build_options
    active = re.sub(r"#if defined\(NATIVE_HALF\).*?#else", "", source, flags=re.DOTALL)
    assert set(re.findall(r"cl_\w+|__builtin|sub_group", active)) == {"cl_khr_fp64"}  # for doubles
    select_device(None).programs.get(source, [], "-cl-std=CL1.2")


def test_shared_code_names_no_vendor():
    package = ROOT / "armnn_ep"
    files = (f for f in package.rglob("*") if f.suffix in (".py", ".cl", ".c", ".h"))
    shared = [
        f for f in files if f.parents[1].name != "targets" and "targets" not in f.parents[2].name
    ]
    shared += (package / "targets/generic").glob("*.*")
    found = {f.name: re.findall(VENDORS, f.read_text(), re.IGNORECASE) for f in shared}
    found["tuning_file.py"].remove("warp")  # what files of an earlier release call a family
    assert len(found) > 100 and not {name: words for name, words in found.items() if words}
