"""Quantised weights and few rows: the matrix-vector family, and unpacking for many rows."""

import numpy as np
import pytest

from armnn_ep.kernels.gemm import matrix_vector
from armnn_ep.targets.cpu import Cpu
from armnn_ep.targets.generic import Generic
from tests.support import (
    PROFILES,
    assert_matches,
    assert_nearly_matches,
    families,
    ints,
    launches,
    matches,
    rand,
    untyped,
)


def n_bits(k, n, bits=4, block=32, zeros=None, dtype=np.float32):
    """A node from x to t, and its weights."""
    blocks = -(-k // block)
    weights = {
        "w": ints(0, 256, n, blocks, block * bits // 8, dtype=np.uint8),
        "s": (rand(n, blocks) / 2**bits / k**0.5).astype(dtype),
    }
    if zeros == "packed":
        weights["z"] = ints(0, 256, n, -(-blocks * bits // 8), dtype=np.uint8)
    elif zeros:
        weights["z"] = (rand(n, blocks, seed=1) + 7).astype(dtype)
    attributes = f"K={k}, N={n}, bits={bits}, block_size={block}"
    return f"t = com.microsoft.MatMulNBits<{attributes}>(x, {', '.join(weights)})", weights


def forms_on_device(ours, name):
    executables = ours.provider.partitions[0].executables
    return {weight for each in executables for weight in each.weights if weight.source == name}


@pytest.mark.parametrize(
    ("k", "n", "bits", "block", "zeros", "dtype"),
    [
        (320, 72, 4, 32, None, np.float16),
        (200, 37, 4, 16, "float", np.float32),
        (256, 40, 2, 64, "packed", np.float32),
        (96, 33, 8, 128, "packed", np.float32),
    ],
)
def test_block_weights(k, n, bits, block, zeros, dtype, every_schedule):
    node, weights = n_bits(k, n, bits, block, zeros, dtype)
    feeds = [{"x": rand(rows, k, dtype=dtype)} for rows in (1, 7, 11)]
    ours = matches(f"{node} y = Add(t, b)", *feeds, b=rand(n, dtype=dtype), **weights)
    assert families(ours) == ["matrix_vector"] and len(launches(ours)) == 1
    assert len(forms_on_device(ours, "weight:w")) == 1


@pytest.mark.parametrize("width", [4, 16])
def test_block_weights_on_other_cpus_with_a_long_k(width, pretend):
    pretend(kind="cpu", vector_width=width)
    node, weights = n_bits(2112, 35)
    matches(node, {"x": rand(1, 2112)}, {"x": rand(3, 2112)}, outputs="t", **weights)


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize(("n", "room"), [(64, 2**20), (203, 2**14)])
def test_many_rows_unpack_the_copy_that_one_row_reads(profile, n, room, pretend, monkeypatch):
    """With little room it takes rounds, which overlap."""
    pretend(**PROFILES[profile])
    for target in (Cpu, Generic):
        monkeypatch.setattr(target, "scratch_bytes", room)
    monkeypatch.setattr(Generic, "most_for_fused_operands", 0)
    node, weights = n_bits(64, n, zeros="packed")
    feeds = [{"x": rand(rows, 64)} for rows in (1, 131)]
    ours = matches(f"{node} y = Relu(t)", *feeds, **weights)
    assert "matrix_vector" not in families(ours)
    assert bool(launches(ours)[0].repeats) == (n == 203)
    assert len(forms_on_device(ours, "weight:w")) == len(forms_on_device(ours, "weight:s")) == 1


@pytest.mark.parametrize("profile", ["desktop", "mali"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_plain_weights_are_read_as_many_rows_pack_them(profile, dtype, pretend, monkeypatch):
    pretend(**PROFILES[profile])
    monkeypatch.setattr(matrix_vector, "MIN_WEIGHTS", 0)
    feeds = [{"x": rand(rows, 136, dtype=dtype)} for rows in (1000, 1)]
    ours = matches("y = MatMul(x, w)", *feeds, w=rand(136, 70, dtype=dtype) / 16)
    assert families(ours) == ["matrix_vector"]
    assert len(forms_on_device(ours, "weight:w")) == 1
    matches("y = MatMul(x, w)", {"x": feeds[0]["x"][:2]}, w=rand(136, 70, dtype=dtype) / 16)


def gated_layer(norm, product, dtype=np.float32):
    """A norm, and a gated linear unit of 80 columns, from x to y."""
    nodes, constants = [], {"gain": rand(96, dtype=dtype), "bias": rand(96, seed=1, dtype=dtype)}
    for seed, name in enumerate(("gate", "up")):
        if product == "plain":
            constants[f"w_{name}"] = rand(96, 80, seed=seed, dtype=dtype) / 8
            nodes.append(f"{name} = MatMul(n, w_{name})")
        else:
            node, weights = n_bits(96, 80, zeros=product, dtype=dtype)
            constants |= {f"{key}_{name}": np.roll(w, seed, 0) for key, w in weights.items()}
            call, _ = node.removeprefix("t = ").split("(")
            nodes.append(f"{name} = {call}(n, {', '.join(f'{key}_{name}' for key in weights)})")
    return (
        f"n = {norm} {' '.join(nodes)} s = Sigmoid(gate) g = Mul(gate, s) y = Mul(g, up)",
        constants,
    )


@pytest.mark.parametrize(
    ("norm", "product", "dtype", "profile"),
    [
        ("RMSNormalization(x, gain)", None, np.float16, "desktop"),
        ("RMSNormalization(x, gain)", "packed", np.float32, "cpu"),
        ("LayerNormalization(x, gain, bias)", "packed", np.float32, "desktop"),
        ("LayerNormalization(x, gain, bias)", "plain", np.float32, "desktop"),
    ],
)
def test_the_norm_and_the_gate_join_the_product(
    norm, product, dtype, profile, pretend, monkeypatch
):
    pretend(**PROFILES[profile])
    monkeypatch.setattr(matrix_vector, "MIN_WEIGHTS", 0)
    body, constants = gated_layer(norm, product, dtype)
    feeds = [{"x": rand(rows, 96, dtype=dtype) / 2 + 1} for rows in (1, 2, 5)]
    check = assert_nearly_matches if dtype == np.float16 else assert_matches
    proto = untyped(body, feeds[0], opset=23, **constants)
    proto.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 96
    ours = check(proto, *feeds)
    assert families(ours) == ["matrix_vector"] and len(launches(ours)) == 1


@pytest.mark.parametrize("output", ["n", "g"])
def test_a_norm_or_a_gate_that_is_an_output_is_still_stored(output, pretend):
    pretend(**PROFILES["desktop"])
    body, constants = gated_layer("RMSNormalization(x, gain)", None)
    feeds = {"x": rand(1, 96)}
    ours = matches(body, feeds, outputs=f"y {output}", opset=23, dynamic=False, **constants)
    assert len(launches(ours)) == 2


@pytest.mark.parametrize("factors", ["g, b", "b, g"])
def test_a_norm_that_a_gates_epilogue_also_reads_is_stored(factors, pretend):
    pretend(**PROFILES["desktop"])
    node, weights = n_bits(64, 64)
    call = node.removeprefix("t = ").replace("(x, w,", "({}, {},").format
    body = f"""n = RMSNormalization(x, gain) z = {call("n", "w")} a = {call("z", "w")}
      g = Add(a, n) b = {call("z", "v")} y = Mul({factors})"""
    constants = weights | {"v": weights["w"][::-1], "gain": rand(64)}
    ours = matches(body, {"x": rand(1, 64)}, opset=23, dynamic=False, **constants)
    assert len(launches(ours)) == 3 and "gate_total" in launches(ours)[-1].source
