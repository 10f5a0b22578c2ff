"""What one GPU's compiler makes of each kernel in a file."""

from pathlib import Path

import click

from gpus.building import build
from gpus.catalog import GPUS
from gpus.compilers.interface import Figures, Program


def summary(figures: Figures) -> str:
    text = f"{figures.registers} registers, {figures.spills} spills, {figures.scratch} B of scratch"
    if figures.lanes:
        text += f", SIMD{figures.lanes}"
    if loop := figures.loop:
        text += (
            f"\n  main loop: {loop.multiply_adds:g} multiply-adds in {loop.instructions}"
            f" instructions, {loop.density:.2f} each\n  "
        )
        text += ", ".join(f"{count} {mnemonic}" for mnemonic, count in loop.mnemonics.items())
    return text


@click.command()
@click.argument("gpu", type=click.Choice(list(GPUS)))
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--disassemble", is_flag=True, help="Also print the machine code.")
def main(gpu: str, file: Path, disassemble: bool) -> None:
    """Build FILE, an OpenCL program whose first line may be `// options: ...`."""
    for kernel in build(GPUS[gpu], Program.read(file)):
        if kernel.figures is None:
            raise click.ClickException(f"{file} does not build for {gpu}:\n{kernel.log}")
        click.echo(f"{kernel.name}: {summary(kernel.figures)}")
        if disassemble:
            click.echo(kernel.disassembly)


if __name__ == "__main__":
    main()
