"""What a compilation depends on, apart from the graph, its inputs and the device."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Flag, auto

from armnn_ep.ir.plans.example import Generality
from armnn_ep.ir.plans.speculations import Speculation


class Switch(Flag):
    """Choices for a whole Plan, which a target guesses and the tuner tries. Tuning files hold the names."""

    NONE = 0
    LOCAL_MEMORY = auto()  # the staged loop of GEMMs and attention, and not the direct one
    IMAGES = auto()  # for weights
    SUB_GROUPS = auto()  # for reductions
    WINOGRAD = auto()

    @property
    def text(self) -> str:
        return " ".join(str(each.name).lower() for each in self)

    @staticmethod
    def of(text: str) -> "Switch":
        return Switch(sum(each.value for each in Switch if each.text in text.split()))


@dataclass(frozen=True)
class Settings:
    half: bool = False  # precision=fp16
    fast_math: bool = False
    debug: bool = False  # keep every stored tensor until the run ends
    tuned: Mapping[str, str] = field(default_factory=dict)  # a schedule's name for each problem
    flipped: Switch = Switch.NONE  # against the target's guess
    without_families: frozenset[str] = frozenset()  # of kernels, which failed their self-test
    preferred_family: str | None = None  # for that test
    speculations: Speculation = ~Speculation(0)  # those that have not failed
    generality: Generality = Generality.SPECIALISED

    @property
    def is_relaxed(self) -> bool:
        """Whether the user has traded accuracy for speed."""
        return self.half or self.fast_math
