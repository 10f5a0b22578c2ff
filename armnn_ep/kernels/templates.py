"""The `.cl` files, which are Jinja templates. Their names are paths from the package's root."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2

from armnn_ep.ir.assumptions import Assumption
from armnn_ep.ir.plan import ErrorWord, Launch

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    extensions=["jinja2.ext.do"],
)
_TEMPLATES.globals |= {"Assumption": Assumption, "ErrorWord": ErrorWord}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.cl").render(values)


def preludes_of(launches: Iterable[Launch]) -> list[str]:
    needed = (prelude for launch in launches for prelude in launch.preludes)
    return list(dict.fromkeys(["kernels/preludes/common", *needed]))


def program_source(launches: Iterable[Launch]) -> str:
    kernels = {launch.name: launch for launch in launches}.values()
    return "\n".join([*map(render, preludes_of(kernels)), *(launch.source for launch in kernels)])
