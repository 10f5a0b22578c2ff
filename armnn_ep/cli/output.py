"""Results on standard output; progress and errors on standard error."""

import dataclasses
import json
import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click
from rich.console import Console, RenderableType
from rich.progress import Progress
from rich.status import Status

from armnn_ep.ir.errors import ArmNNError

FAILED, UNUSABLE = 1, 2


class Command(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # In place of ONNX Runtime's logger, which puts a time and a place before each message.
        logging.getLogger("armnn_ep").addHandler(logging.lastResort or logging.NullHandler())
        try:
            return super().invoke(ctx)
        except (ArmNNError, OSError) as error:
            message = str(error)
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception as error:  # Python's own exit code, 1, would read as a failed check.
            message = f"unexpected {type(error).__name__}: {error}"
        click.echo(f"armnn-ep: {printable(message)}", err=True)
        raise SystemExit(UNUSABLE)


def printable(text: str) -> str:
    """A name from a model must not move the cursor or start a line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)  # `working` replaces that stream, to stay below it.


def working(message: str) -> Status:
    return Console(stderr=True).status(message)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """The result takes the share that is done."""
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=1)
        yield lambda share: bar.update(task, completed=share)


def show(result: Any, render: Callable[[Any], Iterable[RenderableType]], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(result, default=dataclasses.asdict, indent=2))
        return
    console = Console(
        markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200
    )
    for part in render(result):
        console.print(part)
