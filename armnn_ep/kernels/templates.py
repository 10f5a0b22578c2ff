"""The `.cl` files, which are Jinja templates. Their names are paths from the package's root."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from armnn_ep.ir.plans.plan import ErrorWord, Launch
from armnn_ep.ir.plans.speculations import Speculation


@functools.cache
def _templates() -> Any:
    import jinja2  # here, since it is slow to import and a warm start renders nothing

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        extensions=["jinja2.ext.do"],
    )
    templates.globals |= {"Speculation": Speculation, "ErrorWord": ErrorWord}
    return templates


def render(template: str, **values: Any) -> str:
    return str(_templates().get_template(f"{template}.cl").render(values))


def preludes_of(launches: Iterable[Launch]) -> list[str]:
    needed = (prelude for launch in launches for prelude in launch.preludes)
    return list(dict.fromkeys(["kernels/preludes/common", *needed]))


def program_source(launches: Iterable[Launch]) -> str:
    kernels = {launch.name: launch for launch in launches}.values()
    return "\n".join([*map(render, preludes_of(kernels)), *(launch.source for launch in kernels)])
