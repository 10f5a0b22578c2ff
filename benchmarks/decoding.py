"""Speed and memory of 4-bit decoders whose past and present caches are one buffer.

The floor is the time to read the matrices and the live cache once, as fast as the device copies.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import pyopencl as cl

import armnn_ep
from armnn_ep import tensors
from armnn_ep.runtime.devices import select_device
from benchmarks.llama import CONTEXT, MODELS, Llama, build, unrounded
from conformance.strict import exit_on_warnings

TOKENS, COPY_BYTES = 24, 2**28


class Decoder:
    def __init__(self, session: Any, llama: Llama, cache_of: Callable[[Any], Any]) -> None:
        self.session, self.llama, self.binding = session, llama, session.io_binding()
        shape = 1, llama.key_heads, CONTEXT, llama.head_size
        self.caches = {name: cache_of(np.zeros(shape, llama.dtype)) for name in llama.caches}
        self.binding.bind_output("logits")
        for name, cache in self.caches.items():
            self.binding.bind_ortvalue_input(f"past_{name}", cache)
            self.binding.bind_ortvalue_output(name, cache)

    def seconds(self, past: int, count: int) -> float:
        """Of one run."""
        tokens = np.arange(past, past + count) * 11 % self.llama.vocabulary
        self.binding.bind_cpu_input("input_ids", tokens[None])
        self.binding.bind_cpu_input("attention_mask", np.ones((1, past + count), np.int64))
        start = time.perf_counter()
        self.session.run_with_iobinding(self.binding)
        return time.perf_counter() - start

    def logits(self) -> Any:
        """Of the token after a short prompt."""
        self.seconds(0, 40)
        self.seconds(40, 1)
        return self.binding.get_outputs()[0].numpy().astype(np.float32)

    def rates(self, context: int) -> tuple[float, float]:
        """Tokens a second, of a prompt and after it."""
        for past, count in ((0, context), (context, 1)):
            self.seconds(past, count)
            armnn_ep.wait_for_builds()
        prompt = min(self.seconds(0, context) for _ in range(3))
        token = statistics.median(self.seconds(context + n, 1) for n in range(TOKENS))
        return context / prompt, 1 / token


def on_host(array: Any) -> Any:
    """In ONNX Runtime's own memory, as onnxruntime-genai has it."""
    value = ort.OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype)
    value.update_inplace(array)
    return value


def on_cpu(path: Path, llama: Llama) -> Decoder:
    return Decoder(ort.InferenceSession(path, providers=["CPUExecutionProvider"]), llama, on_host)


def bandwidth() -> float:
    """Bytes that the device reads and writes in a second."""
    context = select_device(None).context
    queue, times = cl.CommandQueue(context), []
    source, target = (cl.Buffer(context, cl.mem_flags.READ_WRITE, COPY_BYTES) for _ in range(2))
    cl.enqueue_copy(queue, source, np.ones(COPY_BYTES, np.uint8))
    for _ in range(5):
        start = time.perf_counter()
        for _ in range(8):
            cl.enqueue_copy(queue, target, source)
        queue.finish()
        times.append((time.perf_counter() - start) / 8)
    return 2 * COPY_BYTES / min(times)


def race(llama: Llama, folder: Path, contexts: Sequence[int], host: bool, cpu: bool) -> None:
    (path, matrix_bytes), speed = build(llama, folder), bandwidth()
    provider = "ArmNNExecutionProvider" if host else "ArmNNDeviceExecutionProvider"
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = ort.InferenceSession(path, options, providers=[provider])
    ours = Decoder(session, llama, on_host if host else tensors.from_numpy)
    logits = ours.logits()
    for context in contexts:
        prompt, decoding = ours.rates(context)
        floor = (matrix_bytes + context * llama.cache_bytes_per_token) / speed
        print(
            f"  context {context}: {decoding:.0f} tokens/s, {floor * decoding:.0%} of the floor; "
            f"prompt {prompt:.0f} tokens/s"
        )
    needed = (folder / "weights").stat().st_size + CONTEXT * llama.cache_bytes_per_token * (
        not host
    )
    held = armnn_ep.memory_usage().current_bytes
    print(f"  device memory: {held / 1e9:.2f} GB, {held / needed:.2f} times what it must hold")
    if cpu:
        expected, peer = on_cpu(unrounded(path), llama).logits(), on_cpu(path, llama)
        for whose, found in (("our", logits), ("its own rounded", peer.logits())):
            error = np.abs(found - expected).max() / np.abs(expected).max()
            print(f"  {whose} logits differ from the CPU provider's by {error:.1e} of their scale")
        for context in contexts:
            prompt, decoding = peer.rates(context)
            print(
                f"  CPU provider, context {context}: {decoding:.0f} tokens/s; prompt {prompt:.0f}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--context", type=int, nargs="+", default=[128, 4096])
    parser.add_argument("--host", action="store_true", help="keep the cache in host memory")
    parser.add_argument("--cpu", action="store_true", help="also run the CPU provider")
    arguments = parser.parse_args()
    armnn_ep.register(device_tensors=True)
    print(f"{arguments.model} on {armnn_ep.devices()[0].name}")
    with tempfile.TemporaryDirectory() as folder:
        race(
            MODELS[arguments.model], Path(folder), arguments.context, arguments.host, arguments.cpu
        )


if __name__ == "__main__":
    exit_on_warnings()
    main()
