"""Launch-bound kernels that share a launch. Without an NVIDIA GPU, their PTX is emulated."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from armnn_ep.ops.nn import recurrent
from armnn_ep.runtime.devices import select_device
from armnn_ep.runtime.programs.builder import Programs
from armnn_ep.targets.nvidia import launch_merging, mma
from armnn_ep.targets.nvidia.features import Feature
from armnn_ep.tools.bench.measuring import open_profiled, profile
from armnn_ep.tools.compiling import compile_model
from tests.support import (
    assert_close,
    assert_matches,
    assert_nearly_matches,
    i64,
    launches,
    matches,
    on_cpu,
    on_opencl,
    plans,
    rand,
    untyped,
)

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def megakernels_on_any_device(needs, pretend, monkeypatch):
    if needs(Feature.MMA | Feature.MEGAKERNELS):
        pretend(max_argument_bytes=4096)
        monkeypatch.setattr(launch_merging, "merged", stage_by_stage_if_needed)


def stage_by_stage_if_needed(*arguments, merged=launch_merging.merged):
    """PoCL mistranslates barriers under a switch, and Oclgrind sees no order among groups."""
    is_checked = select_device(None).info.platform == "Oclgrind"
    for megakernel in merged(*arguments):
        if megakernel.has_all_rounds and is_checked:
            yield from (dataclasses.replace(stage, repeats=None) for stage in megakernel.stages)
        elif megakernel.has_all_rounds:
            yield megakernel
        elif megakernel.stages and (is_checked or "barrier" in megakernel.source):
            yield from (only_stage(megakernel, number) for number in range(len(megakernel.stages)))
        else:
            yield megakernel


def only_stage(megakernel, number):
    stage, name = megakernel.stages[number], f"{megakernel.name}_{number}"
    source = megakernel.source.replace(megakernel.name, name).replace(
        "(progress.stage)", f"({number})"
    )
    if number:
        source = source.replace("get_group_id(0)", f"end{number - 1} + get_group_id(0)")
    return dataclasses.replace(
        megakernel,
        name=name,
        source=source,
        groups=stage.groups,
        group_size=stage.group_size,
        stages=(stage,),
    )


def megakernel_names(ours):
    """One for each kernel of the newest Plan."""
    return [
        launch.name if launch.stages else None
        for launch in plans(ours)[-1].launches
        for _ in launch.stages or [launch]
    ]


def layers(count):
    """Each is a GEMM and a reduction. The first layer's input is added at the end."""
    body = " ".join(f"p{n} = MatMul(x{n}, w{n}) x{n + 1} = LogSoftmax(p{n})" for n in range(count))
    weights = {f"w{n}": rand(32, 32, seed=n) / 32 for n in range(count)}
    feeds = [{"x0": rand(24 + n, 32, seed=n)} for n in range(3)]
    return untyped(f"{body} y = Add(x{count}, x0)", feeds[0], **weights), feeds


# Each tensor is an output, and so has a kernel. Each group reads what many others wrote.
MIRRORS = "a = Sin(x) t = Transpose(a) b = Add(a, t) u = Transpose(b) y = Mul(b, u)"


def test_a_megakernel_runs_again_and_again():
    feeds = [{"x": rand(size, size, seed=n)} for n, size in enumerate((60, 60, 75, 9, 60))]
    ours = matches(MIRRORS, *feeds, outputs="a b y")
    assert len(plans(ours)) == 1
    assert [bool(name) for name in megakernel_names(ours)] == [True] * 3


@pytest.mark.parametrize("place", [0, 1, 5])
def test_a_stage_may_have_no_groups(place, pretend):
    pretend(compute_units=8)  # With more, two of these kernels would share a stage.
    nodes = MIRRORS.replace(") ", ")|").split("|")
    nodes.insert(place, "s = Slice(x, two, far) z = Cos(s)")
    feeds = [{"x": rand(size, size)} for size in (70, 2, 50)]
    ours = matches(" ".join(nodes), *feeds, outputs="a b y z", two=i64(2), far=i64(999))
    assert len(plans(ours)) == 1
    assert [bool(name) for name in megakernel_names(ours)] == [True] * 4


def test_layers_that_repeat_share_a_megakernel():
    proto, feeds = layers(13)
    ours = assert_matches(proto, *feeds)
    assert len(launches(ours)) == 26
    built = {launch.name: len(launch.stages) or 1 for launch in plans(ours)[-1].launches}
    assert sum(built.values()) <= 14


def test_stages_of_one_kernel_share_its_code():
    """Only the first GEMM differs, since its depth is dynamic."""
    proto, feeds = layers(4)
    ours = assert_matches(proto, *feeds)
    assert len(launches(ours)) == 8
    assert plans(ours)[-1].launches[0].source.count("// GEMM") == 2


def test_a_megakernel_takes_no_more_arguments_than_the_device(pretend):
    pretend(max_argument_bytes=256)
    proto, feeds = layers(4)
    ours = assert_matches(proto, *feeds)
    assert any(megakernel_names(ours))
    assert max(len(launch.arguments) for launch in plans(ours)[-1].launches) <= 32


def test_long_kernels_keep_their_own_launch(pretend):
    pretend(compute_units=1)
    body = "s = Softmax(x) p = MatMul(s, w) m = ReduceMax(p, first) y = Softmax(m)"
    ours = matches(body, {"x": rand(96, 64)}, w=rand(64, 96), first=i64(0))
    products = [each for each in plans(ours)[-1].launches if each.name.startswith("gemm_")]
    assert [launch.stages for launch in products] == [()]


def test_a_stage_reports_a_bad_index_and_the_next_run_is_right():
    feeds = {"x": rand(9, 32), "i": i64(1, 8)}
    proto = untyped("s = Softmax(x) g = Gather(s, i) y = MatMul(g, w)", feeds, w=rand(32, 8))
    ours = assert_matches(proto, feeds)
    assert None not in megakernel_names(ours)
    with pytest.raises(Exception, match="Gather"):
        ours.session.run(None, feeds | {"i": i64(1, 9)})
    assert_close(ours.session.run(None, feeds)[0], on_cpu(proto).run(None, feeds)[0])


def test_stages_that_find_a_min_max_share_local_memory():
    body = """p = MatMul(x, w) q, s, z = DynamicQuantizeLinear(p) y = DequantizeLinear(q, s, z)"""
    feeds = {"x": np.rint(4 * rand(20, 32))}
    assert None not in megakernel_names(matches(body, feeds, w=np.rint(4 * rand(32, 24))))


@pytest.mark.parametrize("options", [{}, {"kernel_profiling": "on"}], ids=["plain", "profiled"])
@pytest.mark.parametrize(("kind", "gates", "hidden"), [("LSTM", 4, 132), ("GRU", 3, 160)])
def test_all_steps_of_a_large_layer_are_one_launch(
    kind, gates, hidden, options, tmp_path, monkeypatch, pretend
):
    pretend(compute_units=132)
    monkeypatch.chdir(tmp_path)
    feeds = [{"x": rand(length, 1, 8)} for length in (35, 3, 16, 17)]
    weights = {"w": rand(1, gates * hidden, 8) / 4, "r": rand(1, gates * hidden, hidden) / 16}
    proto = untyped(f"y = {kind}<hidden_size={hidden}>(x, w, r)", feeds[0], **weights)
    (plan,) = plans(assert_matches(proto, *feeds, **options))
    is_merged = not options and select_device(None).info.platform != "Oclgrind"
    assert any(launch.repeats for launch in plan.launches) != is_merged


@pytest.mark.parametrize(
    ("kind", "gates", "batch"), [("LSTM", 4, 1), ("LSTM", 4, 11), ("GRU", 3, 3)]
)
def test_the_groups_of_a_layer_that_fits_stay_for_all_steps(
    kind, gates, batch, monkeypatch, pretend
):
    """The LSTM fits two of a CPU's threads. The GRU's two kernels need six."""
    pretend(local_memory=32768)  # which every device has
    monkeypatch.setattr(recurrent, "SMALL_FOR_AN_ITEM", 0)
    feeds = [{"x": rand(length, batch, 8)} for length in (18, 16)]
    weights = {"w": rand(1, gates * 64, 8) / 4, "r": rand(1, gates * 64, 64) / 8}
    proto = untyped(f"y = {kind}<hidden_size=64>(x, w, r)", feeds[0], **weights)
    (plan,) = plans(ours := assert_matches(proto, *feeds))
    target = ours.provider.partitions[0].planner.target
    fits = target.resident_groups >= (2 if kind == "LSTM" else 6)
    is_merged = fits and select_device(None).info.platform != "Oclgrind"
    assert any("start_round(turns" in launch.source for launch in plan.launches) == is_merged


def test_stages_on_tensor_cores():
    proto, feeds = layers(2)
    ours = assert_nearly_matches(proto, *feeds, precision="fp16")
    assert all(each.stages and mma.PRELUDE in each.preludes for each in plans(ours)[-1].launches)


def test_concurrent_runs_count_apart():
    proto, feeds = layers(4)
    ours, cpu = on_opencl(proto), on_cpu(proto)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feed: ours.session.run(None, feed), feeds * 8))
    for feed, (actual,) in zip(feeds * 8, results, strict=True):
        assert_close(actual, cpu.run(None, feed)[0])
    assert any(megakernel_names(ours))


def test_the_profile_and_the_tuner_see_each_kernel(tmp_path):
    proto, (feeds, *_) = layers(2)
    assert len(profile(open_profiled(proto), feeds, runs=1).kernels) == 4
    ours = assert_matches(proto, feeds, tuning_level=1, tuning_file=tmp_path / "tuning.json")
    assert any(megakernel_names(ours))
    problems = {launch.choice.problem.name for launch in launches(ours) if launch.choice}
    levels = ours.provider.partitions[0].state.tuning.levels
    # It also has the switches, and the problems that were there before one of those won.
    assert [levels.get(problem) for problem in problems] == [1, 1]


def test_a_compiled_model_keeps_its_megakernels(tmp_path):
    proto, (feeds, *_) = layers(2)
    compile_model(proto, tmp_path / "compiled.onnx", feeds)
    ours = on_opencl(tmp_path / "compiled.onnx")
    assert_close(ours.session.run(None, feeds)[0], on_cpu(proto).run(None, feeds)[0])
    assert ours.provider.partitions[0].planner.compilations == 0
    assert any(megakernel_names(ours))


@pytest.mark.falls_back
def test_a_driver_that_builds_no_megakernel_gets_single_launches(monkeypatch):
    monkeypatch.setattr(launch_merging.megakernel, "render", lambda *_, **__: "not OpenCL C")
    proto, feeds = layers(2)
    assert megakernel_names(assert_matches(proto, *feeds)) == [None] * 4


def test_a_wait_that_expires_gives_way_to_single_launches_for_good(monkeypatch, caplog, tmp_path):
    monkeypatch.setenv("ARMNN_EP_CACHE_DIR", str(tmp_path))
    get = Programs.get

    def never_released(self, source, *others):
        source = source.replace("release_count(FINISHED(progress, progress->stage));", "")
        return get(self, source.replace("polls >= MAX_POLLS", "polls >= 1 << 20"), *others)

    monkeypatch.setattr(Programs, "get", never_released)
    ours = matches(MIRRORS, *({"x": rand(size, size)} for size in (9, 8)), outputs="a b y")
    assert megakernel_names(ours) == [None] * 3
    assert ours.provider.partitions[0].planner.compilations == 2
    assert caplog.text.count("waited too long") == 1


def test_what_places_a_caches_rows_is_no_stage():
    """After an expired wait, a stage would read the last run's positions."""
    feeds = {
        "mask": np.tril(np.ones((4, 16), np.int64)),
        "cache": rand(4, 16, 8),
        "x": rand(4, 1, 8),
    }
    body = """a = MatMul(x, w) at = ReduceSum<keepdims=0>(mask, one) b = MatMul(a, w) c = MatMul(b, w)
        y = TensorScatter<axis=1>(cache, c, at)"""
    ours = matches(body, feeds, opset=24, w=rand(8, 8) / 4, one=np.array([1]))
    merged = [launch for launch in plans(ours)[-1].launches if launch.stages]
    nodes = [node for launch in merged for stage in launch.stages for node in stage.nodes]
    assert merged and not any("ReduceSum" in node for node in nodes)
