"""What the GPUs of phones and boards have in common. They start without local memory."""

from dataclasses import dataclass

from armnn_ep.ir.plans.settings import Switch
from armnn_ep.targets.portable import Portable


@dataclass(frozen=True)
class Mobile(Portable):
    @property
    def priors(self) -> Switch:
        return Switch.NONE

    @property
    def preludes(self) -> tuple[str, ...]:
        return ("kernels/preludes/lean_erf", "kernels/preludes/lean_exp") if self.is_mesa else ()

    @property
    def shares_only_its_own_memory(self) -> bool:
        """Mesa's drivers for these GPUs lack `resource_from_user_memory`."""
        return self.is_mesa
