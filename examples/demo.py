"""Embeds a few sentences with MiniLM on OpenCL, and compares with the CPU provider.

pip install huggingface_hub 'tokenizers>=1'
"""

import sys

import numpy as np
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import armnn_ep
from armnn_ep.tools.bench.measuring import bench

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "A cat is sleeping on the sofa.",
    "The kitten naps on the couch.",
    "Interest rates rose again this quarter.",
    "The central bank made borrowing dearer.",
]


def main() -> None:
    print("Fetching MiniLM (90 MB) and building its kernels; later runs start faster.", flush=True)
    model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    encoded = [list(tokenizer.encode(sentence, padding=None).ids) for sentence in SENTENCES]
    ids = np.array([row + [0] * (max(map(len, encoded)) - len(row)) for row in encoded], np.int64)
    feeds = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}

    armnn_ep.register()
    session = ort.InferenceSession(
        model, providers=["ArmNNExecutionProvider", "CPUExecutionProvider"]
    )
    (tokens,) = session.run(None, feeds)

    vectors = (tokens * feeds["attention_mask"][..., None]).sum(axis=1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    print("\nSimilarity")
    for sentence, row in zip(SENTENCES, vectors @ vectors.T, strict=True):
        print(" ".join(f"{value:5.2f}" for value in row), "", sentence)

    report = bench(model, feeds, seconds=1)
    check = report.check
    print(f"\nDevice: {check.device}")
    print(
        f"Check:  {'passed' if check else 'FAILED'}; {check.nodes_on_opencl} of {check.nodes} "
        f"nodes on OpenCL, error {check.outputs[0].error:.1e}"
    )
    print(f"Time:   {report.opencl_ms:.2f} ms, against {report.cpu_ms:.2f} ms on the CPU provider")
    sys.exit(not check)


if __name__ == "__main__":
    main()
