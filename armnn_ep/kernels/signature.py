"""A kernel's parameters, collected as its body uses them, and the finished source."""

import hashlib
import textwrap
from functools import cache
from importlib import resources
from typing import Any

import jinja2

from armnn_ep.ir.plan import ErrorWord, Round
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels import syntax
from armnn_ep.kernels.jobs import Buffer, BufferOffset, Fault, Integer, Kernel, Parameter

PRELUDE = resources.files(__package__).joinpath("prelude.cl").read_text()


@cache
def _template(name: str) -> jinja2.Template:
    text = resources.files(__package__).joinpath(f"{name}.cl").read_text()
    return jinja2.Template(
        text, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )


def render(template: str, **values: Any) -> str:
    return _template(template).render(values)


class Signature:
    """Names are numbered in order of use: equal work gives equal source, and no text from a model."""

    def __init__(self) -> None:
        self._names: dict[Parameter, str] = {}
        self._written: set[Buffer] = set()

    def name(self, parameter: Parameter, writes: bool = False) -> str:
        if parameter not in self._names:
            prefix = {
                Buffer: "buffer",
                Integer: "size",
                Fault: "fault",
                ErrorWord: "error",
                Round: "round",
            }
            self._names[parameter] = f"{prefix[type(parameter)]}{len(self._names)}"
        if writes and isinstance(parameter, Buffer):
            self._written.add(parameter)
        return self._names[parameter]

    def finish(self, family: str, body: str, groups: Size, group_size: int) -> Kernel:
        declared: dict[Parameter, str] = {}
        shifts = []
        for parameter, name in self._names.items():
            declared[parameter] = f"{self._type(parameter)} {name}"
            if isinstance(parameter, Buffer) and not parameter.weight:
                declared[BufferOffset(parameter)] = f"long {name}_start"
                shifts.append(f"{name} += {name}_start;\n")
        parameters = ",\n    ".join(declared.values())
        text = f"(\n    {parameters}) {{\n{textwrap.indent(''.join(shifts) + body, '  ')}\n}}\n"
        name = f"{family}_{hashlib.sha256(f'{group_size}{text}'.encode()).hexdigest()[:16]}"
        return Kernel(name, f"kernel void {name}{text}", tuple(declared), groups, group_size)

    def _type(self, parameter: Parameter) -> str:
        if isinstance(parameter, Buffer):
            const = "" if parameter in self._written else "const "
            return f"global {const}{syntax.stored_type(parameter.dtype)} *restrict"
        if isinstance(parameter, ErrorWord):
            return "global int *"
        return "long" if isinstance(parameter, Integer) and parameter.bytes == 8 else "int"
