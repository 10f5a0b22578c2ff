"""The fixed set of models, and the programs that the provider writes for them."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import onnx

from gpus import decoder, recurrent
from gpus.compilers.interface import Program
from models import catalog

PRECISIONS = "fp32", "fp16", "int8"
_FLOAT = PRECISIONS[:2]
MODELS = {
    "resnet50": _FLOAT,
    "mobilenetv2": _FLOAT,
    "minilm": _FLOAT,
    "detector": _FLOAT,
    "detector-qdq": ("int8",),
    "minilm-int8": ("int8",),
    "minilm-fp16": ("fp16",),
    "resnet50-qdq": ("int8",),
    "text-detector": ("fp16",),
    "decoder-4bit": _FLOAT,
    "recurrent": PRECISIONS[:1],
}
_MADE_HERE = {
    "decoder-4bit": (decoder.model, decoder.feeds),
    "recurrent": (recurrent.model, recurrent.feeds),
}
_ARMNN_EP = sys.executable, "-c", "from armnn_ep.cli import main; main()"


@dataclass(frozen=True)
class Workload:
    model: str
    precision: str
    file: Path
    feeds: Path

    def programs(self, gpu: str) -> list[Program]:
        with tempfile.TemporaryDirectory() as folder:
            command: list[str | Path] = [*_ARMNN_EP, "inspect", self.file, "-i", self.feeds]
            command += ["--for", gpu, "--dump", folder]
            command += ["-O", "precision=fp16"] * (self.precision == "fp16")
            result = subprocess.run(command, capture_output=True, text=True)
            programs = [Program.read(file) for file in sorted(Path(folder).rglob("*.cl"))]
        if result.returncode or not programs:
            raise click.ClickException(f"no program for {self.model} on {gpu}:\n{result.stderr}")
        return programs


def workloads(model: str, folder: Path) -> Iterator[Workload]:
    """Their files are written to `folder`."""
    if model in _MADE_HERE:
        make, feeds_of = _MADE_HERE[model]
        file, all_feeds = folder / f"{model}.onnx", feeds_of()
        onnx.save(make(), file)
    else:
        file, all_feeds = catalog.path(model), catalog.MODELS[model].feeds()[:1]
    for n, feeds in enumerate(all_feeds):
        np.savez(saved := folder / f"{model}-{n}.npz", **feeds)
        yield from (Workload(model, precision, file, saved) for precision in MODELS[model])
