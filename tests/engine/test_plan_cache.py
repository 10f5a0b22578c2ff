"""Plans on disk: a second start compiles nothing, and never takes another model's Plan."""

import pytest

import armnn_ep
from armnn_ep.engine.storage import plan_cache
from tests.support import assert_matches, f32, i64, model, plans, python, rand

pytestmark = pytest.mark.caches_plans

FEEDS = [{"x": rand(*shape)} for shape in ((1, 3, 24, 24), (2, 3, 20, 26))]


def network(seed=0, slope=0.1, scale=2.0, bias=0.3):
    """With weights that the compiler rearranges, and constants that it reads."""
    body = f"""a = Conv(x, u) b = LeakyRelu<alpha={slope}>(a) c = Conv<pads=[1,1,1,1]>(b, w)
        d = Add(c, bias) y = Resize(d, , scales)"""
    weights = {"u": rand(64, 3, 3, 3, seed=seed) / 8, "w": rand(64, 64, 3, 3, seed=seed) / 64}
    small = {"bias": f32(bias), "scales": f32(1, 1, scale, scale)}
    return model(f"(float[n,3,h,v] x) => (float[n,64,p,q] y) {{ {body} }}", **weights, **small)


@pytest.fixture
def start(tmp_path):
    def compilations(proto, *feeds, **options):
        options = {"cache_dir": tmp_path, "rebuilds": "background"} | options
        ours = assert_matches(proto, *feeds, **options)
        armnn_ep.wait_for_builds()
        start.plans = plans(ours)
        return sum(partition.planner.compilations for partition in ours.provider.partitions)

    start = compilations
    return start


def test_a_second_start_compiles_nothing_at_other_sizes_or_with_other_weights(start):
    assert start(network(), *FEEDS) == 3
    assert any(" of weight:" in weight.source for weight in start.plans[0].weights)
    assert start(network(), *reversed(FEEDS), {"x": rand(3, 3, 17, 21)}) == 0
    assert start(network(seed=1), *FEEDS) == 0


@pytest.mark.parametrize("change", [{"slope": 0.2}, {"scale": 3.0}, {"bias": 0.7}])
def test_whatever_the_compiler_read_is_part_of_the_key(change, start):
    assert [start(network(**each), FEEDS[0]) for each in ({}, change, {}, change)] == [1, 1, 0, 0]


@pytest.mark.warns("wrote kernels")
def test_so_are_the_settings(start):
    assert [start(network(), FEEDS[0], debug=switch) for switch in ("off", "on", "off")] == [
        1,
        1,
        0,
    ]


def test_results_that_must_repeat_take_only_the_plan_that_they_would_have_compiled(start):
    other = {"x": rand(1, 3, 22, 25)}
    assert [start(network(), feeds, rebuilds="wait") for feeds in (FEEDS[0], other, other)] == [
        1,
        1,
        0,
    ]


def test_tables_that_operators_make_are_kept(start):
    body = "w = MelWeightMatrix(bands, length, rate, low, high) y = MatMul(x, w)"
    proto = model(
        f"(float[n,9] x, int64 bands) => (float[n,m] y) {{ {body} }}",
        length=i64(16)[0], rate=i64(8000)[0], low=f32(0)[0], high=f32(4000)[0],
    )  # fmt: skip
    feeds = [{"x": rand(2, 9), "bands": i64(bands).reshape(())} for bands in (4, 4, 5)]
    assert [start(proto, each) for each in feeds] == [1, 0, 1]


def test_a_damaged_plan_is_compiled_again_with_a_warning(start, tmp_path, caplog):
    start(network(), FEEDS[0])
    (file,) = (tmp_path / "plans").iterdir()
    assert file.stat().st_mode & 0o077 == 0
    file.write_bytes(file.read_bytes().replace(b"Launch", b"launch"))
    assert (start(network(), FEEDS[0]), start(network(), FEEDS[0])) == (1, 0)
    assert "checksum does not match" in caplog.text


def test_a_graph_keeps_only_so_many_plans(start, tmp_path, monkeypatch):
    monkeypatch.setattr(plan_cache, "SLOTS", 2)
    for bias in (0.1, 0.2, 0.3, 0.4):
        start(network(bias=bias), FEEDS[0])
    assert len(list((tmp_path / "plans").iterdir())) == 2


def test_a_start_does_not_import_onnx(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(network().SerializeToString())
    code = """
    import sys, armnn_ep, numpy, onnxruntime
    armnn_ep.register()
    session = onnxruntime.InferenceSession(sys.argv[1], providers=[armnn_ep.get_ep_name()])
    session.run(None, {"x": numpy.ones((1, 3, 24, 24), "float32")})
    assert session.get_providers()[0] == armnn_ep.get_ep_name() and "onnx" not in sys.modules"""
    python(code, path)
