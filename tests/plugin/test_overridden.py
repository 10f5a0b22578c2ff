"""Values that `SessionOptions.add_initializer` puts in place of the model's own."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from armnn_ep.tools.compiling import compile_model
from tests.plugin.test_bodies import BODIES, FEEDS, branch, graph, saved
from tests.support import EP, assert_close, i64, on_cpu, python, rand
from tests.tools.test_compiling import MODELS, by_config, session_options, with_own_weights

DENSE = "m = MatMul(x, w) y = Add(m, u)"
OTHER = {"w": rand(32, 32, seed=1) / 5, "u": rand(32, seed=1)}


def opened(source, overridden, provider=EP, config=None):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    for key, value in {"session.record_ep_graph_assignment_info": "1", **(config or {})}.items():
        options.add_session_config_entry(key, value)
    values = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in overridden.items()}
    for name, value in values.items():
        options.add_initializer(name, value)
    if isinstance(source, onnx.ModelProto):
        source = source.SerializeToString()
    session = ort.InferenceSession(source, options, providers=[provider], enable_fallback=0)
    session.values = values  # They must outlive it.
    return session


def assert_runs_like(session, reference):
    groups = session.get_provider_graph_assignment_info()
    elsewhere = {n.op_type for group in groups if group.ep_name != EP for n in group.get_nodes()}
    assert elsewhere <= {"If", "Loop", "Scan"} and any(group.ep_name == EP for group in groups)
    for feed in FEEDS * 2:
        assert_close(session.run(None, feed)[0], reference.run(None, feed)[0])


@pytest.mark.parametrize("names", ["w", "u", "wu"])
@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("body", [DENSE, *BODIES.values()], ids=["plain", *BODIES])
def test_supplied_values_count(body, external, names, tmp_path):
    overridden = {name: OTHER[name] for name in names}
    session = opened(saved(graph(body), tmp_path, external), overridden)
    assert_runs_like(session, on_cpu(graph(body, **overridden)))


def test_a_supplied_size():
    body = "y = Trilu(x, k)"
    overridden = {"k": np.array(7)}
    assert_runs_like(
        opened(graph(body, k=np.array(1)), overridden), on_cpu(graph(body, **overridden))
    )


def test_supplied_indices_and_a_name_that_the_model_lacks():
    body = "y = Gather(x, i)"
    session = opened(graph(body, i=i64(0, 1)), {"i": i64(1, 1), "absent": rand(3)})
    assert_runs_like(session, on_cpu(graph(body, i=i64(1, 1))))


@pytest.mark.parametrize(
    "proto",
    [
        with_own_weights(),
        MODELS["overridable"],
        graph("v = Neg(w) a = MatMul(x, v) y = MatMul(a, w)"),
        graph(branch("v = Transpose(w) a = MatMul(x, v)")),
    ],
    ids=["of a body", "overridable", "partly folded", "folded"],
)
def test_as_on_the_cpu_provider(proto):
    """For every provider, ONNX Runtime folds constants from the model's own values."""
    assert_runs_like(opened(proto, OTHER), opened(proto, OTHER, "CPUExecutionProvider"))


def test_sessions_do_not_see_each_others_values():
    first, second = opened(graph(DENSE), OTHER), opened(graph(DENSE), {})
    assert_runs_like(first, on_cpu(graph(DENSE, **OTHER)))
    assert_runs_like(second, on_cpu(graph(DENSE)))


def test_another_shape_is_an_error():
    with pytest.raises(Exception, match="shape"):
        opened(graph(DENSE), {"u": rand(1)}).run(None, FEEDS[0])


def test_compiling_is_refused(tmp_path):
    config = {"ep.context_enable": "1", "ep.context_file_path": str(tmp_path / "m.onnx")}
    with pytest.raises(Exception, match="add_initializer cannot replace 'u'"):
        opened(graph(DENSE), OTHER, config=config)
    assert not list(tmp_path.iterdir())


def test_a_weight_inside_a_compiled_model_is_refused(tmp_path):
    compile_model(graph(DENSE), tmp_path / "m.onnx")
    with pytest.raises(Exception, match="built into this compiled model"):
        opened(tmp_path / "m.onnx", OTHER)


@pytest.mark.parametrize(
    ("body", "inputs"),
    [("y = MatMul(x, w)", ", float[32,32] w"), (BODIES["inside and outside"], "")],
)
def test_a_weight_that_a_compiled_model_still_lists(body, inputs, tmp_path):
    by_config(saved(graph(body, inputs=inputs), tmp_path), tmp_path / "compiled.onnx")
    assert_runs_like(opened(tmp_path / "compiled.onnx", OTHER), on_cpu(graph(body, **OTHER)))


def test_device_tensors_are_refused():
    python(
        """
        import armnn_ep
        from tests.plugin.test_overridden import *
        armnn_ep.register(device_tensors=True)
        with pytest.raises(Exception, match="does not copy it to a device"):
            opened(graph(DENSE), OTHER, "ArmNNDeviceExecutionProvider")""",
        ARMNN_EP_DEVICE="0",
    )


def test_external_initializers_count_in_a_body_and_are_not_lost_in_a_copy(tmp_path):
    path, value = saved(graph(BODIES["If"]), tmp_path), ort.OrtValue.ortvalue_from_numpy(OTHER["w"])

    def session(config):
        options = session_options({"session.record_ep_graph_assignment_info": 1} | config)
        options.add_external_initializers(["w"], [value])
        return ort.InferenceSession(path, options, enable_fallback=0)

    assert_runs_like(session({}), on_cpu(graph(BODIES["If"], w=OTHER["w"])))
    with pytest.raises(Exception, match="lack the session's 'w'"):
        session({"ep.context_enable": 1})
