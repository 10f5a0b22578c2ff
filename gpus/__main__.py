"""Builds the fixed set of models with each GPU's compiler, and prints the table."""

import dataclasses
import json
import os
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from gpus import parts, table
from gpus.building import Kernel, build
from gpus.catalog import GPUS
from gpus.workloads import MODELS, PRECISIONS, Workload, workloads

QUICK_GPUS, QUICK_MODELS = ("mali-g610",), ("minilm",)


def measure(gpu: str, chosen: Sequence[Workload], jobs: int) -> table.Row:
    def kernels_of(workload: Workload) -> list[Kernel]:
        kernels = [k for program in workload.programs(gpu) for k in build(GPUS[gpu], program)]
        logs = dict.fromkeys(kernel.log for kernel in kernels if not kernel.figures)
        progress = f"{gpu}: {workload.model} in {workload.precision}, {len(kernels)} kernels"
        click.echo("\n".join([progress, *logs]), err=True)
        return kernels

    found: dict[str, list[Kernel]] = {precision: [] for precision in PRECISIONS}
    with ThreadPoolExecutor(jobs) as pool:
        for workload, kernels in zip(chosen, pool.map(kernels_of, chosen), strict=True):
            found[workload.precision] += kernels
    return table.row(gpu, found)


@click.command()
@click.option("--gpu", "gpus", multiple=True, type=click.Choice(list(GPUS)))
@click.option("--model", "models", multiple=True, type=click.Choice(list(MODELS)))
@click.option("--quick", is_flag=True, help="By default, only MiniLM on the Mali-G610.")
@click.option("--json", "as_json", is_flag=True, help="Also names the kernels that fail or spill.")
@click.option("--jobs", type=click.IntRange(1), default=os.cpu_count(), help="Builds at a time.")
def main(gpus: Sequence[str], models: Sequence[str], quick: bool, as_json: bool, jobs: int) -> None:
    """Report what each GPU's compiler makes of the models. Exits 1 if a kernel does not build."""
    gpus = gpus or (QUICK_GPUS if quick else list(GPUS))
    models = models or (QUICK_MODELS if quick else list(MODELS))
    for gpu in gpus:
        parts.folder(GPUS[gpu].part)  # stops now if it is not set up
    with tempfile.TemporaryDirectory() as folder:
        chosen = [workload for model in models for workload in workloads(model, Path(folder))]
        rows = [measure(gpu, chosen, jobs) for gpu in gpus]
    if as_json:
        click.echo(json.dumps([dataclasses.asdict(row) for row in rows], indent=2))
    else:
        click.echo(table.markdown(rows))
    sys.exit(int(any(row.failed for row in rows)))


if __name__ == "__main__":
    main()
