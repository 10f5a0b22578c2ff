"""Which operands a GEMM may multiply as float16."""

from armnn_ep.ir.plans.settings import Settings
from armnn_ep.ir.plans.speculations import Speculation
from armnn_ep.ir.scalars import FLOAT16, FLOAT32, AssumeHalfRange, Branch, Cast, Load, Scalar
from armnn_ep.kernels.half_range import is_exact_as_half
from armnn_ep.kernels.writing.lanes import Lanes


def fits_half(side: Scalar, settings: Settings) -> bool:
    if is_exact_as_half(side):
        return True
    if isinstance(side, Branch):
        return all(fits_half(each, settings) for each in side.children)
    is_weight = isinstance(side, Load) and side.buffer.weight  # It would be float16 if it could.
    if is_weight or Speculation.HALF_RANGE not in settings.speculations:
        return False
    is_widened = isinstance(side, Cast) and side.is_exact and side.value.dtype == FLOAT16
    return side.dtype == FLOAT16 or (side.dtype == FLOAT32 and (is_widened or settings.half))


def floats_to_round(lanes: Lanes, role: str) -> Lanes:
    """In float32, with a test of their range unless float16 holds them exactly."""
    floats = tuple(lane.cast(FLOAT32) for lane in lanes)
    if all(map(is_exact_as_half, lanes)):
        return floats
    return tuple(AssumeHalfRange(FLOAT32, lane, role) for lane in floats)
