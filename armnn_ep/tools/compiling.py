"""Writes an EPContext model."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from armnn_ep.ir.errors import InvalidInput
from armnn_ep.plugin.observer import Observer
from armnn_ep.tools.feeds import GivenFeeds, complete_feeds
from armnn_ep.tools.sessions import Model, ProviderOptions, open_observed, required_partitions, run


@dataclass(frozen=True)
class CompileReport:
    device: str
    files: tuple[str, ...]  # the model, then its side files
    partitions: int
    plans: int


def compile_model(
    model: Model, output: str | os.PathLike[str], feeds: GivenFeeds | None = None, options: ProviderOptions = None,
    dims: Mapping[str, int] | None = None, embed: bool = False,
) -> CompileReport:  # fmt: skip
    """With `feeds` or `dims`, or if its sizes are fixed, it carries Plans and binaries for this device."""
    output = Path(output)
    if output.exists():
        raise InvalidInput(f"{output} exists; remove it or name another output")
    warmed = open_observed(model, options)
    partitions = required_partitions(warmed)
    if feeds or dims or all(value.fixed_shape is not None for value in partitions[0].graph.inputs):
        run(warmed.session, complete_feeds(warmed, feeds, dims))
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        dir=output.parent, prefix="."
    ) as folder:  # A failure leaves nothing.
        config = {
            "ep.context_enable": "1",
            "ep.context_embed_mode": str(int(embed)),
            "ep.context_file_path": str(Path(folder, output.name)),
        }
        open_observed(
            model, options, config=config, seen=Observer(compile=False, warmed=partitions)
        )
        files = sorted(Path(folder).iterdir(), key=lambda file: file.name == output.name)
        written = [str(shutil.move(file, output.with_name(file.name))) for file in files]
    plans = sum(len(partition.executables) for partition in partitions)
    return CompileReport(
        partitions[0].device.info.name, tuple(reversed(written)), len(partitions), plans
    )
