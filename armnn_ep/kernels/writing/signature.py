"""Collects all that a kernel needs from outside, as its body is written."""

from armnn_ep.ir.graphs.nests import Buffer
from armnn_ep.ir.plans.plan import ErrorWord, Round
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.kernel import (
    Bits,
    BufferOffset,
    Declaration,
    Fault,
    Integer,
    Kernel,
    LocalArray,
    Parameter,
    RangeNumber,
)
from armnn_ep.kernels.templates import render
from armnn_ep.kernels.writing import syntax

_PREFIXES = {
    Buffer: "buffer", Integer: "size", Bits: "number", Fault: "fault", RangeNumber: "tensor",
    ErrorWord: "error", Round: "round",
}  # fmt: skip


class Signature:
    """Names are numbered in order of use: equal work gives equal source, and no text from a model."""

    def __init__(self) -> None:
        self._names: dict[Parameter, str] = {}
        self._written: set[Buffer] = set()
        self._shared: set[Buffer] = set()
        self._local_arrays: list[LocalArray] = []
        self._preludes: dict[str, None] = {}
        self._guards: list[Size] = []
        self.min_max = ""  # the name of the buffer for it, if the stores find one
        self.assumes = False  # whether the body may set bits of `refuted`

    def name(self, parameter: Parameter, writes: bool = False) -> str:
        if parameter not in self._names:
            self._names[parameter] = f"{_PREFIXES[type(parameter)]}{len(self._names)}"
        if writes and isinstance(parameter, Buffer):
            self._written.add(parameter)
        return self._names[parameter]

    def share(self, buffer: Buffer) -> None:
        """Work-items read what others wrote there, so its pointer cannot be `restrict`."""
        self._shared.add(buffer)

    def include(self, *preludes: str) -> None:
        self._preludes |= dict.fromkeys(preludes)

    def rely_on(self, condition: Size) -> None:
        """Which is true now. The Plan will check it."""
        self._guards += [condition] if condition != 1 else []

    def largest(self, role: str) -> str:
        """The variable for the largest magnitude that a work-item rounds to float16 in a tensor."""
        self.include("kernels/preludes/half_range")
        return f"largest_{self.name(RangeNumber(role))}"

    def reserve(self, type_name: str, name: str, length: int, alignment: int = 0) -> None:
        """An array in local memory."""
        alignment = alignment or syntax.size_of(type_name)
        self._local_arrays.append(LocalArray(type_name, name, length, alignment))

    def finish(self, family: str, body: str, groups: Size, group_size: int) -> Kernel:
        body = self._with_reports(body, group_size)
        declarations = []
        for parameter, name in self._names.items():
            declarations.append(Declaration(parameter, self._type(parameter), name))
            if isinstance(parameter, Buffer) and not parameter.weight:
                declarations.append(Declaration(BufferOffset(parameter), "long", f"{name}_start"))
        return Kernel(
            family, body, tuple(self._preludes), tuple(declarations), groups, group_size,
            tuple(self._local_arrays), tuple(self._guards),
        )  # fmt: skip

    def _with_reports(self, body: str, group_size: int) -> str:
        """Declares what the body gathers on its way, and passes it on at the end."""
        if self.min_max:
            self.reserve("int", "group_min_max", 2)
            body = render("kernels/min_max", body=body, buffer=self.min_max)
        if self.assumes:
            report = f"if (refuted) atomic_or({self.name(ErrorWord())} + 1, refuted);"
            body = f"int refuted = 0;\n{body}\n{report}"
        for number in [name for p, name in self._names.items() if isinstance(p, RangeNumber)]:
            report = f"{self.name(ErrorWord())}, {number}, largest_{number}, group_id, {group_size}"
            body = f"float largest_{number} = 0;\n{body}\nreport_range({report});"
        return body

    def _type(self, parameter: Parameter) -> str:
        if isinstance(parameter, Buffer) and parameter.weight and parameter.weight.texels:
            return "read_only image1d_buffer_t"
        if isinstance(parameter, Buffer):
            const = "" if parameter in self._written else "const "
            restrict = "" if parameter in self._shared else "restrict"
            return f"global {const}{syntax.stored_type(parameter.dtype)} *{restrict}"
        if isinstance(parameter, ErrorWord):
            return "global int *"
        return "long" if isinstance(parameter, Integer) and parameter.bytes == 8 else "int"
