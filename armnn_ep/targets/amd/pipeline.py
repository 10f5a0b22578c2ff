"""What the GEMM templates share through pipeline.cl."""

from collections.abc import Mapping

from armnn_ep.ir import sizes
from armnn_ep.kernels.gemm.operands.staging import Staging
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.long_sums import RUN
from armnn_ep.kernels.templates import render
from armnn_ep.kernels.writing import syntax

# No group's number has its top bit set. It is the same for a whole group, as a barrier needs.
OPAQUE_ZERO = "(group_id >> 31)"


def pipelined(
    template: str, staging: Staging, transfers: Mapping[str, str], width: int, **values: object
) -> Kernel:
    """`width` is that of the template's vectors of sums."""
    nest, schedule, signature = staging.nest, staging.schedule, staging.writer.signature
    # Each vector's epilogue is written out, so it is spared the loop for a partial one.
    out = next(n for n in (width, 4, 2, 1) if sizes.is_multiple(nest.columns.count, n))
    parts = ["01234567"[lane : lane + out] for lane in range(0, width, out)]
    values = {"period": staging.steps_to_carry(RUN), "range_test": None} | values
    body = render(
        template, **transfers, **staging.template_values(out), **values, out=out, parts=parts,
        scalar=syntax.type_name(nest.total.dtype), opaque_zero=OPAQUE_ZERO,
    )  # fmt: skip
    return signature.finish(f"gemm_{schedule.family}", body, staging.groups, schedule.items)
