"""The arguments that several verbs share."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from armnn_ep.cli.output import tell
from armnn_ep.engine import shapes
from armnn_ep.ir.errors import InvalidInput
from armnn_ep.tools.inputs.files import read_inputs

Verb = Callable[..., None]


def _pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    if bad := [text for text in texts if "=" not in text]:
        raise InvalidInput(f"{flag} takes NAME=VALUE, not {bad[0]!r}")
    return {name.strip(): value.strip() for name, value in (text.split("=", 1) for text in texts)}


json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def provider_options(verb: Verb) -> Verb:
    """Gives `options`."""

    @click.option("--device", help="An index or part of a name from `armnn-ep devices`, or gpu.")
    @click.option("--option", "-O", multiple=True, metavar="NAME=VALUE", help="A provider option.")
    @functools.wraps(verb)
    def parse(device: str | None, option: Sequence[str], **others: Any) -> None:
        verb(options=_pairs("--option", option) | ({"device": device} if device else {}), **others)

    return parse


def model(verb: Verb) -> Verb:
    """Gives `model`, `options` and `as_json`."""
    return click.argument("model")(provider_options(json_flag(verb)))


def inputs_and_shapes(verb: Verb) -> Verb:
    """Gives `feeds`, and `dims` with any number of sizes or ranges for each name."""

    @click.option(
        "--inputs", "-i", "files", multiple=True, metavar="[NAME=]PATH",
        help="Pictures, sounds, a .npz or .npy file, or a test_data_set folder. The rest is generated.",
    )  # fmt: skip
    @click.option("--dim", multiple=True, metavar="NAME=SIZE", help="A size for generated inputs.")
    @functools.wraps(verb)
    def parse(files: Sequence[str], dim: Sequence[str], **others: Any) -> None:
        try:
            dims = shapes.parse(dim)
        except ValueError as valid:
            raise InvalidInput(f"--dim takes {valid}, not {' '.join(dim)!r}") from None
        verb(feeds=read_inputs(files, tell), dims=dims, **others)

    return parse


def inputs(verb: Verb) -> Verb:
    """Gives `feeds` and `dims`."""

    @inputs_and_shapes
    @functools.wraps(verb)
    def parse(dims: shapes.Shapes, **others: Any) -> None:
        first, *more = shapes.cases(dims)
        if more:
            name = next(name for name in dims if first[name] != more[-1][name])
            raise InvalidInput(f"--dim gives {name} several sizes, which only `compile` takes")
        verb(dims=first, **others)

    return parse


def refuse_to_overwrite(model: str, *outputs: Path | None) -> None:
    for output in filter(None, outputs):
        if output.exists() and (
            output.suffix == ".onnx" or (Path(model).exists() and output.samefile(model))
        ):
            raise InvalidInput(f"{output} is a model; name another file to write")
