"""How much work a launch may have before it has been timed. `replay.c` learns the rest."""

from typing import NamedTuple

from armnn_ep.runtime.devices import Device

SECONDS_PER_CHUNK = 0.1
MIN_MEGAHERTZ = 400  # Some drivers tell no clock, or an idle one.
CAUTION = 16  # A GPU's kernel may fall so many times short of the peak.


class WatchdogBudget(NamedTuple):
    work_per_chunk: float  # operations
    busy_items: int  # A chunk has at least so many work-items.


def guess_budget(device: Device, multiply_adds: int, busy_items: int) -> WatchdogBudget:
    """Given the multiply-adds of a compute unit in a cycle."""
    peak = 2e6 * multiply_adds * device.info.compute_units * max(device.megahertz, MIN_MEGAHERTZ)
    # Nothing kills a CPU's kernel, and there a chunk with an offset may cost another build.
    caution = 1 if device.info.kind == "cpu" else CAUTION
    return WatchdogBudget(SECONDS_PER_CHUNK * peak / caution, max(busy_items, 1))
