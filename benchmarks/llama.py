"""4-bit decoders of Llama's shape with random weights, in the operators that onnxruntime-genai uses."""

from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import onnx
import onnx.parser

BLOCK, CONTEXT = 32, 8192
PAGE = 4096  # bytes; ONNX Runtime maps a weight that starts at one


class Llama(NamedTuple):
    layers: int
    width: int
    inner: int
    heads: int
    key_heads: int
    head_size: int
    vocabulary: int
    dtype: str = "float16"

    @property
    def caches(self) -> list[str]:
        return [f"{side}{layer}" for layer in range(self.layers) for side in ("key", "value")]

    @property
    def cache_bytes_per_token(self) -> int:
        return len(self.caches) * self.key_heads * self.head_size * np.dtype(self.dtype).itemsize


MODELS = {
    "tiny": Llama(2, 128, 256, 4, 2, 32, 512),
    "135m": Llama(30, 576, 1536, 9, 3, 64, 49152, "float32"),  # SmolLM2, as it is built for CPUs
    "1b": Llama(16, 2048, 8192, 32, 8, 64, 128256),  # Llama 3.2
    "8b": Llama(32, 4096, 14336, 32, 8, 128, 128256),  # Llama 3.1
}


class _Builder:
    def __init__(self, llama: Llama, file: BinaryIO) -> None:
        self.llama, self.file, self.random = llama, file, np.random.default_rng(0)
        self.weights: list[onnx.TensorProto] = []
        self.lines: list[str] = []
        self.matrix_bytes = 0

    def weight(self, array: Any) -> str:
        array = array.astype(self.llama.dtype) if array.dtype.kind == "f" else array
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = onnx.TensorProto(name=f"w{len(self.weights)}", data_type=kind, dims=array.shape)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        self.file.write(bytes(-self.file.tell() % PAGE))
        place = {"location": "weights", "offset": self.file.tell(), "length": array.nbytes}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self.file.write(array.data)
        self.weights.append(tensor)
        return tensor.name

    def node(self, call: str, *inputs: str, more_outputs: str = "") -> str:
        name = f"t{len(self.lines)}"
        self.lines.append(f"{name}{more_outputs} = {call}({', '.join(inputs)})")
        return name

    def linear(self, x: str, k: int, n: int) -> str:
        levels = self.random.integers(0, 2**64, n * k // 16, np.uint64).view(np.uint8)
        scales = self.random.uniform(-0.25, 0.25, (n, k // BLOCK)) / k**0.5
        self.matrix_bytes += levels.size + scales.size * np.dtype(self.llama.dtype).itemsize
        call = (
            f"com.microsoft.MatMulNBits<K={k}, N={n}, bits=4, block_size={BLOCK}, accuracy_level=4>"
        )
        return self.node(call, x, self.weight(levels.reshape(n, -1, 16)), self.weight(scales))

    def add_and_normalise(self, x: str, residual: str) -> tuple[str, str]:
        call = "com.microsoft.SkipSimplifiedLayerNormalization<epsilon=1e-5>"
        total, gain = f"sum_{x}", self.weight(np.ones(self.llama.width))
        return self.node(call, x, residual, gain, more_outputs=f', "", "", {total}'), total

    def body(self) -> str:
        """Gives the name of the last token's logits."""
        layers, width, inner, heads, key_heads, head_size, vocabulary, dtype = self.llama
        angles = np.arange(CONTEXT)[:, None] / 1e4 ** (np.arange(0, head_size, 2) / head_size)
        turns = self.weight(np.cos(angles)), self.weight(np.sin(angles))
        rows = self.random.standard_normal((509, width)).astype(dtype)
        residual = self.node("Gather", self.weight(rows[np.arange(vocabulary) % 509]), "input_ids")
        x = self.node("SimplifiedLayerNormalization", residual, self.weight(np.ones(width)))
        attention = f"GroupQueryAttention<num_heads={heads}, kv_num_heads={key_heads}, do_rotary=1>"
        for n in range(layers):
            qkv = self.linear(x, width, (heads + 2 * key_heads) * head_size)
            x = self.node(
                f"com.microsoft.{attention}", qkv, '"", ""', f"past_key{n}, past_value{n}",
                "last, total", *turns, more_outputs=f", key{n}, value{n}",
            )  # fmt: skip
            x, residual = self.add_and_normalise(self.linear(x, heads * head_size, width), residual)
            gate, up = self.linear(x, width, inner), self.linear(x, width, inner)
            x = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), up)
            x, residual = self.add_and_normalise(self.linear(x, inner, width), residual)
        return self.linear(self.node("Slice", x, "minus_one, end, one"), width, vocabulary)


def build(llama: Llama, folder: Path) -> tuple[Path, int]:
    """The model's path, and the bytes of the matrices that each token reads."""
    with (folder / "weights").open("wb") as file:
        builder = _Builder(llama, file)
        logits = builder.body()
    kind = {"float32": "float"}.get(llama.dtype, llama.dtype)
    cache = f"{kind}[batch, {llama.key_heads}, room, {llama.head_size}]"
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        llama (int64[batch, length] input_ids, int64[batch, context] attention_mask,
               {", ".join(f"{cache} past_{name}" for name in llama.caches)})
            => ({kind}[batch, 1, {llama.vocabulary}] logits,
                {", ".join(f"{cache} {name}" for name in llama.caches)})
            <int64[1] one = {{1}}, int64[1] minus_one = {{-1}}, int64[1] end = {{{2**31}}},
             int64 second = {{1}}> {{
            counts = ReduceSum<keepdims=0>(attention_mask, one)
            ends = Sub(counts, one)
            last = Cast<to=6>(ends)
            shape = Shape(attention_mask)
            context = Gather(shape, second)
            total = Cast<to=6>(context)
            {" ".join(builder.lines)}
            logits = Identity({logits})
        }}""")
    model.graph.initializer.extend(builder.weights)
    onnx.save(model, path := folder / "model.onnx")
    return path, builder.matrix_bytes


def unrounded(path: Path) -> Path:
    """A copy whose `accuracy_level` does not let the CPU provider round activations to 8 bits."""
    model = onnx.load(path, load_external_data=False)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 1
    onnx.save(model, copy := path.with_stem("unrounded"))
    return copy
