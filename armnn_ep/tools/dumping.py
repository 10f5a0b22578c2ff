"""Writes what the compiler makes of a model: the IR after each pass, and the OpenCL programs."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from armnn_ep import targets
from armnn_ep.compiler import compile_plan
from armnn_ep.engine.options import Options
from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.graph import Graph
from armnn_ep.ir.plans.example import Sample
from armnn_ep.ir.printer import Printable, text_of
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.templates import program_source
from armnn_ep.plugin.observer import Observer
from armnn_ep.tools.inputs.feeds import GivenFeeds, complete_feeds
from armnn_ep.tools.sessions import Model, ProviderOptions, open_observed, run, spelled


def dump(
    model: Model, folder: Path, feeds: GivenFeeds | None = None, options: ProviderOptions = None,
    dims: Mapping[str, int] | None = None, described: str | None = None,
) -> None:  # fmt: skip
    """Each Plan of one run gets a folder. The run is on the present device, to learn the sizes."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InvalidInput(f"{folder} is not empty; remove it or name another folder")
    absent = targets.described_device(described) if described else None
    numbers, wanted = itertools.count(), Options.parse(spelled(options)).target

    def on_compile(graph: Graph, samples: Sequence[Sample], target: Target) -> None:
        if absent:
            device, query = absent
            untuned = target.with_settings(tuned={}).settings
            target = targets.target_for(device, untuned, query, wanted)
        write_passes(graph, samples, target, folder / f"plan{next(numbers)}")

    seen = Observer(on_compile=on_compile, described=absent and absent[0])
    observed = open_observed(model, options, seen=seen)
    run(observed.session, complete_feeds(observed, feeds, dims))
    folder.mkdir(parents=True, exist_ok=True)


def write_passes(graph: Graph, samples: Sequence[Sample], target: Target, folder: Path) -> None:
    folder.mkdir(parents=True)
    numbers = itertools.count(1)

    def write(name: str, ir: Printable) -> None:
        (folder / f"{next(numbers):02}-{name}.txt").write_text(text_of(ir), "utf-8")

    plan, _ = compile_plan(graph, samples, target, write)
    if plan.launches:
        source = f"// options: {target.build_options}\n{program_source(plan.launches)}"
        (folder / "program.cl").write_text(source, "utf-8")
