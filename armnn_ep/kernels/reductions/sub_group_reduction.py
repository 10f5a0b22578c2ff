"""Combines the results of a whole work-group with cl_khr_subgroups, as ggml's OpenCL norms do.

That takes one barrier and no tree. It is right for any size of sub-group, which the driver chooses.
"""

from collections.abc import Sequence

from armnn_ep.ir.scalars import FLOAT32, Reduction, arithmetic_type
from armnn_ep.kernels.writing import syntax
from armnn_ep.kernels.writing.writer import Writer

FAMILY = "sub_group_reduction"
_CALLS = {
    "add": "sub_group_reduce_add({0})",
    # These two may drop NaN.
    "maximum": "sub_group_any(isnan({0})) ? NAN : sub_group_reduce_max({0})",
    "minimum": "sub_group_any(isnan({0})) ? NAN : sub_group_reduce_min({0})",
}


def applies(reduction: Reduction) -> bool:
    return arithmetic_type(reduction.dtype) == FLOAT32 and reduction.function in _CALLS


def pool(writer: Writer, wave: Sequence[Reduction], own: Sequence[str], group: int) -> list[str]:
    """Gives every work-item the results of all."""
    writer.signature.include("kernels/preludes/sub_groups")
    arrays = [writer.fresh("shared") for _ in wave]
    for shared, reduction, value in zip(arrays, wave, own, strict=True):
        writer.signature.reserve("float", shared, group)
        part = writer.declare("const float", _CALLS[reduction.function].format(value))
        writer.line(f"if (get_sub_group_local_id() == 0) {shared}[get_sub_group_id()] = {part};")
    writer.line("barrier(CLK_LOCAL_MEM_FENCE);")
    totals = [writer.declare("float", f"{shared}[0]") for shared in arrays]
    with writer.block("for (uint other = 1; other < get_num_sub_groups(); ++other)"):
        for shared, reduction, total in zip(arrays, wave, totals, strict=True):
            both = syntax.function(reduction.function, FLOAT32, [total, f"{shared}[other]"])
            writer.line(f"{total} = {both};")
    return totals
