"""The verb that starts other programs."""

import click

from armnn_ep.cli import arguments
from armnn_ep.tools.launching import launch


@click.command(context_settings={"allow_interspersed_args": False})
@arguments.provider_options
@click.option("-m", "is_module", is_flag=True, help="PROGRAM is a module, as for `python -m`.")
@click.option(
    "--warm", is_flag=True, help="Finish every build, so that the cache is full afterwards."
)
@click.argument("program")
@click.argument("rest", nargs=-1, metavar="[ARGS]...")
def run(
    options: dict[str, str], is_module: bool, warm: bool, program: str, rest: tuple[str, ...]
) -> None:
    """Start PROGRAM, a .py file or a command, with this provider first in all its sessions.

    Its workers get the same. Whatever follows PROGRAM is its own, and so is the exit code.
    """
    first, *others = ["-m"] * is_module + [program, *rest]
    launch(first, others, options, warm)
