"""Sums up a GPU's kernels as one row."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from gpus.building import Kernel

NOTE = (
    "These are compilers' figures: no such GPU ran the kernels. A kernel spills if it keeps"
    " registers or private arrays in memory. Under each precision is the median of multiply-adds"
    " per instruction in the GEMM kernels' main loops."
)


@dataclass(frozen=True)
class Row:
    gpu: str
    kernels: int
    failed: list[str]
    spilling: list[str]
    most_registers: int
    medians: dict[str, float | None]  # by precision
    without_loop: list[str]  # GEMM kernels with no multiply-add in a loop, which no median counts


def row(gpu: str, by_precision: Mapping[str, Sequence[Kernel]]) -> Row:
    """A name has its source's hash, so a kernel that models share is counted once."""
    kernels = {kernel.name: kernel.figures for some in by_precision.values() for kernel in some}
    built = {name: figures for name, figures in kernels.items() if figures}
    gemms = {name: figures.loop for name, figures in built.items() if name.startswith("gemm_")}

    def median(some: Sequence[Kernel]) -> float | None:
        loops = [gemms.get(name) for name in {kernel.name for kernel in some}]
        densities = [loop.density for loop in loops if loop]
        return statistics.median(densities) if densities else None

    return Row(
        gpu,
        len(kernels),
        failed=sorted(kernels.keys() - built.keys()),
        spilling=sorted(name for name, figures in built.items() if figures.uses_memory),
        most_registers=max((figures.registers for figures in built.values()), default=0),
        medians={precision: median(some) for precision, some in by_precision.items()},
        without_loop=sorted(name for name, loop in gemms.items() if not loop),
    )


def markdown(rows: Sequence[Row]) -> str:
    def line(cells: Iterable[object]) -> str:
        return f"| {' | '.join(map(str, cells))} |"

    heads = ["GPU", "Kernels built", "Kernels that spill", "Most registers", *rows[0].medians]
    lines = [line(heads), "|---|" + "---:|" * (len(heads) - 1)]
    for each in rows:
        built = f"{each.kernels - len(each.failed)} of {each.kernels}"
        medians = ("-" if value is None else f"{value:.2f}" for value in each.medians.values())
        lines.append(line([each.gpu, built, len(each.spilling), each.most_registers, *medians]))
    return "\n".join([*lines, "", NOTE])
