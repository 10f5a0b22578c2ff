"""Small models, and the comparison that nearly every test ends in."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
from onnx import helper, numpy_helper

from armnn_ep.autotune.fallbacks import REFUSED
from armnn_ep.tools.capabilities import capabilities_of
from armnn_ep.tools.sessions import open_observed
from armnn_ep.verify.comparison import HALF_TOLERANCE, compare

ROOT = Path(__file__).parent.parent
EP = "ArmNNExecutionProvider"


# What the compiler is told about the device, so that every schedule runs on any one.
PROFILES = {
    "cpu": {"kind": "cpu", "vector_width": 8},
    "desktop": {
        "kind": "gpu",
        "dedicated_local_memory": True,
        "max_work_group": 256,
        "local_memory": 32768,
        "compute_units": 8,
    },
    "mali": {
        "kind": "gpu",
        "vendor_id": 0x13B5,
        "dedicated_local_memory": False,
        "max_work_group": 64,
        "local_memory": 32768,
        "compute_units": 4,
        "float64": False,
        "exact_division": False,
        "max_argument_bytes": 1024,
        "max_buffer": 2**24,
    },
}
# An unknown GPU under Mesa's driver, which calls all local memory global.
RUSTICL = PROFILES["mali"] | {"vendor_id": 0, "platform": "rusticl"}
ALL_PROFILES = PROFILES | {"rusticl": RUSTICL}


def rand(*shape, seed=0, dtype=np.float32):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)


def ints(low, high, *shape, dtype=np.int64, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).integers(low, high, shape), dtype)


def i64(*values):
    return np.array(values, np.int64)


def f32(*values):
    return np.array(values, np.float32)


def model(graph, opset=21, **constants):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    result = onnx.parser.parse_model(f"{header} g {graph}")
    result.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(v), n) for n, v in constants.items()
    )
    return result


def untyped(body, feeds, outputs="y", opset=21, dynamic=True, **constants):
    """A model whose inputs are those of `feeds` and whose outputs' types are inferred."""
    result = model(f"() => () {{ {body} }}", opset, **constants)
    for name, array in feeds.items():
        shape = [None] * array.ndim if dynamic else array.shape
        result.graph.input.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)
        )
    result.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs.split())
    return result


def on_cpu(proto):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    # The CPU provider's own fusions are approximations, and not what the model says.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(
        proto.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def on_opencl(proto, left_to_cpu=(), **options):
    ours = open_observed(proto, options)
    capabilities = capabilities_of(ours)
    assert sorted(node.op_type for node in capabilities.refused) == sorted(left_to_cpu), (
        capabilities.refused
    )
    assert capabilities.partitions
    return ours


def assert_close(actual, expected, name=""):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.kind == "f":
        rtol, atol = (2e-3, 2e-3) if expected.dtype == np.float16 else (1e-4, 1e-5)
        np.testing.assert_allclose(actual, expected, rtol, atol, err_msg=name)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=name)


def assert_matches(proto, *feeds, left_to_cpu=(), **options):
    """Runs the feeds in order on one session."""
    ours, cpu = on_opencl(proto, left_to_cpu, **options), on_cpu(proto)
    for feed in feeds:
        for output, actual, expected in zip(
            cpu.get_outputs(), ours.session.run(None, feed), cpu.run(None, feed), strict=True
        ):
            assert_close(actual, expected, output.name)
    return ours


def assert_nearly_matches(proto, *feeds, **options):
    ours = on_opencl(proto, **options)
    for feed in feeds:
        for actual, expected in zip(
            ours.session.run(None, feed), on_cpu(proto).run(None, feed), strict=True
        ):
            assert (result := compare("", actual, expected, HALF_TOLERANCE)).passed, result
    return ours


def matches(body, *feeds, outputs="y", opset=21, dynamic=True, **constants):
    return assert_matches(untyped(body, feeds[0], outputs, opset, dynamic, **constants), *feeds)


def plans(ours):
    return [
        executable.plan
        for partition in ours.provider.partitions
        for executable in partition.executables
    ]


def launches(ours):
    """Of the newest Plan, without the last kernels of split-K or the audit of ranges."""
    found = plans(ours)[-1].unmerged().launches
    return [each for each in found if not (each.ends_split_k or each.name.startswith("audit"))]


def families(ours):
    """Of the newest Plan's GEMMs."""
    return [launch.family for launch in launches(ours) if launch.name.startswith("gemm_")]


def python(code, *arguments, prefix=(), check=True, **environment):
    result = subprocess.run(
        [*prefix, sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        capture_output=True, text=True, cwd=ROOT, env=os.environ | environment, timeout=500,
    )  # fmt: skip
    assert not check or result.returncode == 0, result.stdout + result.stderr
    for unexpected in (REFUSED, "a worker could not", "could not be built"):
        assert unexpected not in result.stderr, result.stderr
    return result


def has_ended(process):
    """Waits a while for that."""
    for _ in range(500):
        try:
            if Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.02)
    return False
