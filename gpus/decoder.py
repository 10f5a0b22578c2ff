"""One layer of a 4-bit decoder, with SmolLM2-135M's sizes and onnxruntime-genai's operators.

Kernels depend on neither the weights' values nor the number of layers, so nothing is downloaded.
"""

from typing import Any

import numpy as np
import onnx
import onnx.parser

from models.inputs import Feeds, ids, noise

WIDTH, INNER, HEADS, SHARED_HEADS, HEAD, TOKENS, CONTEXT, BLOCK = 576, 1536, 9, 3, 64, 4096, 256, 32
_CACHE = f"float[batch, {SHARED_HEADS}, {CONTEXT}, {HEAD}]"


def model() -> onnx.ModelProto:
    weights: dict[str, Any] = {
        "embedding": noise(TOKENS, WIDTH),
        "gain": 1 + noise(WIDTH) / 8,
        "cos": np.cos(noise(CONTEXT, HEAD // 2)),
        "sin": np.sin(noise(CONTEXT, HEAD // 2)),
    }

    def linear(y: str, x: str, k: int, n: int) -> str:
        weights[f"{y}_bits"] = ids(256, n, k // BLOCK, BLOCK // 2).astype(np.uint8)
        weights[f"{y}_scales"] = noise(n, k // BLOCK) / 128
        attributes = f"K={k}, N={n}, bits=4, block_size={BLOCK}"
        return f"{y} = com.microsoft.MatMulNBits<{attributes}>({x}, {y}_bits, {y}_scales)"

    norm = "com.microsoft.SkipSimplifiedLayerNormalization<epsilon=1e-5>"
    attention = f"GroupQueryAttention<num_heads={HEADS}, kv_num_heads={SHARED_HEADS}, do_rotary=1>"
    result = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        decoder (int64[batch, length] input_ids, {_CACHE} past_key, {_CACHE} past_value,
                 int32[batch] last, int32 total)
            => (float[batch, length, {TOKENS}] logits, {_CACHE} key, {_CACHE} value) {{
            x = Gather(embedding, input_ids)
            normed = SimplifiedLayerNormalization<epsilon=1e-5>(x, gain)
            {linear("qkv", "normed", WIDTH, (HEADS + 2 * SHARED_HEADS) * HEAD)}
            heads, key, value = com.microsoft.{attention}(
                qkv, "", "", past_key, past_value, last, total, cos, sin)
            {linear("attended", "heads", WIDTH, WIDTH)}
            middle, "", "", residual = {norm}(attended, x, gain)
            {linear("gate", "middle", WIDTH, INNER)}
            {linear("up", "middle", WIDTH, INNER)}
            sigmoid = Sigmoid(gate)
            silu = Mul(gate, sigmoid)
            gated = Mul(silu, up)
            {linear("down", "gated", INNER, WIDTH)}
            final = {norm}(down, residual, gain)
            {linear("logits", "final", WIDTH, TOKENS)}
        }}""")
    result.graph.initializer.extend(onnx.numpy_helper.from_array(v, n) for n, v in weights.items())
    return result


def feeds() -> list[Feeds]:
    """A prompt, and one step after it."""
    cache = noise(1, SHARED_HEADS, CONTEXT, HEAD)
    return [
        {
            "input_ids": ids(TOKENS, 1, length),
            "past_key": cache,
            "past_value": cache,
            "last": np.array([total - 1], np.int32),
            "total": np.array(total, np.int32),
        }
        for length, total in ((64, 64), (1, 65))
    ]
