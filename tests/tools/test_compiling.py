"""Whatever is compiled loads again without the original, in each of the ways to compile."""

import shutil

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from armnn_ep import get_capabilities
from armnn_ep.engine import shapes
from armnn_ep.plugin.compiled_models import saving
from armnn_ep.tools.compiling import compile_model
from armnn_ep.tools.sessions import open_observed
from tests.plugin.test_bodies import BODIES, FEEDS, assert_runs_like, branch, graph, loop, saved
from tests.support import EP, assert_close, model, on_cpu, python, rand

WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
PRODUCT = "f (p, q) => (s) { s = MatMul(p, q) }"
BRANCHING = f"g (x, w, u, c) => (y) {{ {BODIES['If']} }}"


def between(then, before="r = Relu(x)"):
    return f"{before} {branch(then, result='z')} y = Tanh(z)"


def with_own_weights():
    proto = graph(between("a = MatMul(r, w)"))
    proto.graph.node[1].attribute[0].g.initializer.append(proto.graph.initializer.pop())
    return proto


MODELS = {
    "plain": graph("y = MatMul(x, w)"),
    "overridable": graph("y = MatMul(x, w)", inputs=", float[32,32] w, float[32] u"),
    "overridable in a body": graph(between("a = MatMul(r, w)"), inputs=", float[32,32] w"),
    "lone If": graph(BODIES["If"]),
    "lone Loop": graph(BODIES["nested"]),
    "If between partitions": graph(between("a = MatMul(r, w)")),
    "weights of a body": with_own_weights(),
    "folded in a body": graph(between("v = Neg(w) a = MatMul(r, v)")),
    "renamed outside a body": graph(between("a = MatMul(r, w)", "q = Relu(x) r = Identity(q)")),
    "function": graph("y = local.f(x, w)", [PRODUCT]),
    "function beside a body": graph(between("a = Neg(r)", "r = local.f(x, w)"), [PRODUCT]),
    "function in a body": graph(between("a = local.f(r, w)"), [PRODUCT]),
    "function in a lone body": graph(loop("o = local.f(s, w)"), [PRODUCT]),
    "body in a function": graph("r = Relu(x) y = local.g(r, w, u, c)", [BRANCHING]),
}
PLAIN_COPIES = {name for name in MODELS if "lone" in name} | {
    "function in a body",
    "body in a function",
}


def session_options(config=None, **options):
    result = ort.SessionOptions()
    result.log_severity_level = 4
    result.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == EP], options)
    for key, value in (config or {}).items():
        result.add_session_config_entry(key, str(value))
    return result


def by_config(source, target, config=None, **options):
    writing = {"ep.context_enable": 1, "ep.context_file_path": target, **(config or {})}
    ort.InferenceSession(source, session_options(writing, **options), enable_fallback=0)


def by_compiler(source, target, **options):
    ort.ModelCompiler(session_options(**options), str(source)).compile_to_file(str(target))


def by_command(source, target, **options):
    compile_model(source, target, options=options)


def has_contexts(path):
    return "EPContext" in {n.op_type for n in onnx.load(path, load_external_data=False).graph.node}


@pytest.fixture
def target(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/compiled.onnx"


@pytest.mark.parametrize("way", [by_command, by_config, by_compiler])
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.warns("is a plain copy")
def test_a_compiled_model_loads_without_the_original(name, way, target, tmp_path):
    source = saved(MODELS[name], tmp_path / "original")
    way(source, target)
    shutil.rmtree(source.parent)
    assert_runs_like(open_observed(target), MODELS[name])
    if way is by_command:
        assert has_contexts(target) == (name not in PLAIN_COPIES)


@pytest.mark.parametrize("way", [by_command, by_config, by_compiler])
def test_a_function_that_is_expanded_after_compiling(way, target, tmp_path):
    proto = graph("m = MatMul(x, w) s = Mish(m) y = Neg(s)")
    way(saved(proto, tmp_path), target, exclude="Mish")
    assert_runs_like(open_observed(target), proto)


@pytest.mark.warns("is a plain copy")
def test_for_older_releases_no_context_node_feeds_a_body(target, tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "_IS_OLD_WRITER", True)
    by_config(saved(proto := MODELS["If between partitions"], tmp_path), target)
    assert [node.op_type for node in onnx.load(target).graph.node] == ["Relu", "If", "EPContext"]
    assert_runs_like(open_observed(target), proto)


@pytest.mark.warns("is a plain copy")
def test_for_older_releases_a_body_with_its_own_weights_is_copied(target, tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "_IS_OLD_WRITER", True)
    source = saved(proto := MODELS["weights of a body"], tmp_path)
    with pytest.raises(Exception, match="loses a body's weights"):
        by_compiler(source, target)
    by_config(source, target)
    assert not has_contexts(target)
    assert_runs_like(open_observed(target), proto)


@pytest.mark.warns("is a plain copy")
def test_a_function_that_is_called_only_in_a_dead_branch(target, tmp_path):
    dead = branch("a = local.f(x, w)", "b = MatMul(x, w)", condition="never")
    proto = graph(dead, [PRODUCT], never=np.array(False))
    by_config(saved(proto, tmp_path), target)
    assert_runs_like(open_observed(target), proto)


@pytest.mark.warns("is a plain copy")
def test_a_body_calls_a_function_that_is_not_expanded_ahead(target, tmp_path):
    proto = MODELS["function in a body"]
    by_config(saved(proto, tmp_path), target, {"session.disable_aot_function_inlining": 1})
    assert_runs_like(open_observed(target), proto)


@pytest.mark.warns("is a plain copy")
def test_an_embedded_copy_is_one_file(target, tmp_path):
    report = compile_model(saved(MODELS["lone If"], tmp_path), target, embed=True)
    assert (report.files, report.plans) == ((str(target),), 0)
    assert_runs_like(open_observed(target), MODELS["lone If"])


@pytest.mark.parametrize("name", ["overridable", "overridable in a body"])
def test_the_command_keeps_initializers_overridable(name, target):
    compile_model(MODELS[name], target)
    other = {
        v.name: rand(*(d.dim_value for d in v.type.tensor_type.shape.dim), seed=1)
        for v in MODELS[name].graph.input[2:]
    }
    assert_runs_like(open_observed(target), MODELS[name], feeds=[FEEDS[0] | other, FEEDS[0]])


@pytest.mark.parametrize("embed", [0, 1])
def test_a_separate_folder_for_weights(embed, target, tmp_path):
    proto = MODELS["If between partitions"]
    source = saved(proto, tmp_path / "weights").rename(tmp_path / "m.onnx")
    config = {WEIGHTS_FOLDER: str(tmp_path / "weights")}
    by_config(source, target, config | {"ep.context_embed_mode": embed})
    assert_runs_like(open_observed(target, config=config), proto)
    assert_runs_like(open_observed(target), proto)


def test_a_side_file_is_found_despite_a_folder_for_weights(target, tmp_path):
    compile_model(MODELS["plain"], target)
    config = {WEIGHTS_FOLDER: str(tmp_path)}
    with pytest.raises(Exception, match=r"Set ep\.context_file_path"):
        open_observed(target, config=config)
    config["ep.context_file_path"] = str(target)
    assert_runs_like(open_observed(target, config=config), MODELS["plain"])


def in_ort_format(proto, folder):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folder / "m.ort")
    ort.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return folder / "m.ort"


@pytest.mark.parametrize("name", ["plain", "If between partitions", "lone If"])
@pytest.mark.warns("is a plain copy")
def test_the_command_compiles_the_ort_format(name, target, tmp_path):
    compile_model(in_ort_format(MODELS[name], tmp_path), target)
    assert_runs_like(open_observed(target), MODELS[name])


def test_refused_nodes_of_the_ort_format_are_reported(tmp_path):
    path = in_ort_format(graph("m = MatMul(x, w) y = Neg(m)"), tmp_path)
    assert [n.op_type for n in get_capabilities(path, {"exclude": "Neg"}).refused] == ["Neg"]


@pytest.mark.parametrize("way", [by_config, by_compiler])
def test_onnx_runtimes_ways_refuse_the_ort_format(way, target, tmp_path):
    with pytest.raises(Exception, match=r"cannot compile a \.ort model"):
        way(in_ort_format(MODELS["plain"], tmp_path), target)


def test_writing_nothing_is_an_error(target):
    with pytest.raises(Exception, match="would write no compiled model"):
        by_config(MODELS["lone If"].SerializeToString(), target)


def test_a_compiled_model_can_be_compiled_again(target, tmp_path):
    compile_model(MODELS["plain"], tmp_path / "first.onnx")
    compile_model(tmp_path / "first.onnx", target, {"x": np.float32(FEEDS[0]["x"])})
    assert_runs_like(open_observed(target), MODELS["plain"])


def test_a_model_compiled_for_a_range_and_a_list_builds_nothing(tmp_path):
    proto = model(
        "(float[b,n,8] x) => (float[b,n,8] y) { m = MatMul(x, w) y = Relu(m) }", w=rand(8, 8)
    )
    report = compile_model(
        proto, tmp_path / "out.onnx", dims=shapes.parse(["b=1", "b=2", "n=2..9"])
    )
    assert report.plans == 3
    ours = open_observed(tmp_path / "out.onnx", {"rebuilds": "off", "cache_dir": tmp_path})
    (partition,) = ours.provider.partitions
    builds = partition.device.programs.builds
    for feeds in ({"x": rand(b, n, 8)} for b, n in ((1, 5), (2, 9), (3, 1))):
        assert_close(ours.session.run(None, feeds)[0], on_cpu(proto).run(None, feeds)[0])
    assert (partition.planner.compilations, partition.device.programs.builds) == (0, builds)


@pytest.mark.parametrize("opening", ["armnn_ep.register()", "armnn_ep.prefer()"])
def test_a_compiled_model_runs_on_the_cpu_provider_where_no_device_works(opening, tmp_path):
    weights = rand(64, 64)
    proto = model("(float[N,64] x) => (float[N,64] y) { m = MatMul(x, w) y = Relu(m) }", w=weights)
    compile_model(proto, compiled := tmp_path / "compiled.onnx", dims={"N": 2})
    code = f"""
    import sys, onnxruntime, armnn_ep
    from tests.support import EP, assert_close, rand
    {opening}
    session, x = onnxruntime.InferenceSession(sys.argv[1], providers=[EP]), rand(3, 64)
    assert_close(session.run(None, {{"x": x}})[0], (x @ rand(64, 64)).clip(0))
    print(armnn_ep.run_counts())"""
    none = {"OCL_ICD_VENDORS": str(tmp_path / "none")}
    assert "on_device=0, on_cpu=1" in python(code, compiled, ARMNN_EP_USE_CPU="", **none).stdout
    assert "no working OpenCL device" in python(code, compiled, check=False, **none).stderr
