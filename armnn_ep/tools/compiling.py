"""Writes an EPContext model."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from armnn_ep.engine.shapes import Shapes, Span, cases, has_ranges
from armnn_ep.ir.errors import ArmNNError, InvalidInput
from armnn_ep.plugin.compiled_models import plain_copy
from armnn_ep.plugin.observer import Observer
from armnn_ep.tools.inputs.feeds import GivenFeeds, complete_feeds
from armnn_ep.tools.sessions import (
    Model,
    ProviderOptions,
    as_onnx_file,
    open_observed,
    required_partitions,
    run,
)


@dataclass(frozen=True)
class CompileReport:
    device: str
    files: tuple[str, ...]  # the model, then its side files
    partitions: int
    plans: int


def compile_model(
    model: Model, output: str | os.PathLike[str], feeds: GivenFeeds | None = None, options: ProviderOptions = None,
    dims: Mapping[str, int] | Shapes | None = None, embed: bool = False,
) -> CompileReport:  # fmt: skip
    """Writes the compiled model.

    With `feeds` or `dims`, or if its sizes are fixed, it carries Plans and binaries for this device.
    """
    output = Path(output)
    if output.exists():
        raise InvalidInput(f"{output} exists; remove it or name another output")
    with as_onnx_file(model) as source:
        # ONNX Runtime cannot save a body that it has optimised. It optimises them on loading.
        optimise = not _has_bodies(source)
        warmed = open_observed(source, options, optimise=optimise)
        partitions = required_partitions(warmed)
        if feeds or dims or all(v.fixed_shape is not None for v in partitions[0].graph.inputs):
            wanted = {
                n: (Span(s, s),) if isinstance(s, int) else s for n, s in (dims or {}).items()
            }
            for case in cases(wanted):
                run(warmed.session, complete_feeds(warmed, feeds, case))
            for partition in partitions if has_ranges(wanted) else ():
                partition.generalise()
        output.parent.mkdir(parents=True, exist_ok=True)
        # A failure leaves nothing.
        with tempfile.TemporaryDirectory(dir=output.parent, prefix=".") as folder:
            draft, seen = Path(folder, output.name), Observer(compile=False, warmed=partitions)
            config = {
                "ep.context_enable": "1",
                "ep.context_embed_mode": str(int(embed)),
                "ep.context_file_path": str(draft),
            }
            open_observed(source, options, config, seen, optimise)
            if not draft.exists():
                raise ArmNNError("ONNX Runtime wrote no compiled model")
            if names := {each.name for each in warmed.session.get_overridable_initializers()}:
                _restore_inputs(draft, source, names)
            files = [*sorted(set(Path(folder).iterdir()) - {draft}), draft]
            written = [str(file.replace(output.with_name(file.name))) for file in files]
    return CompileReport(
        partitions[0].device.info.name, tuple(reversed(written)), len(partitions), seen.saved_plans
    )


def _has_bodies(source: Path) -> bool:
    try:
        model = plain_copy.without_weights(source)
    except Exception:  # Opening it says better what is wrong.
        return False
    return any(any(plain_copy.bodies(each.node)) for each in (model.graph, *model.functions))


def _restore_inputs(compiled: Path, source: Path, names: set[str]) -> None:
    """Makes overridable initializers inputs again, since ONNX Runtime writes them as constants."""
    model, original = plain_copy.without_weights(compiled), plain_copy.without_weights(source).graph
    lacking = names - {value.name for value in model.graph.input}
    model.graph.input.extend(value for value in original.input if value.name in lacking)
    # Those that no node reads are gone, and runs may still feed them.
    unread = lacking - {tensor.name for tensor in model.graph.initializer}
    model.graph.initializer.extend(
        plain_copy.embed(tensor, source) for tensor in original.initializer if tensor.name in unread
    )
    compiled.write_bytes(model.SerializeToString())
