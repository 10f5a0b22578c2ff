"""How a kernel is tiled, and for which problem that was chosen."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple


class Schedule(NamedTuple):
    """A work-group sums a tile of `rows` by `columns`, `k` terms to a step.

    Split-K and sliced-K are as in CUTLASS's "Efficient GEMM" guide.
    """

    family: str
    rows: int
    columns: int
    k: int
    subtile_rows: int  # of the thread tile, or of a sub-group's on matrix units
    subtile_columns: int
    sliced_k: int = 1  # how many ways a work-group shares out each step's terms
    split_k: int = 1  # how many ways the launch shares out all of K
    pipeline_stages: int = 0  # how many steps local memory holds, if the family has a choice
    subtile_items: int = 1  # work-items that share a subtile

    @property
    def name(self) -> str:
        """Tuning files hold these."""
        stages = f"-{self.pipeline_stages}" if self.pipeline_stages else ""
        return "{}-{}x{}x{}-{}x{}-{}-{}".format(*self) + stages

    @property
    def items(self) -> int:
        subtiles = self.rows // self.subtile_rows * (self.columns // self.subtile_columns)
        return subtiles * self.sliced_k * self.subtile_items


class Problem(NamedTuple):
    """A kernel's work, described coarsely enough that what was tuned for it serves similar sizes."""

    family: str  # the best that applies
    dtype: str
    shape: tuple[int, ...]  # of a GEMM: batch, rows, columns and K
    k_rank: int

    @staticmethod
    def of(family: str, dtype: str, shape: Iterable[int], k_rank: int) -> "Problem":
        """Its sizes are rounded to half powers of two."""
        rounded = (round(2 ** (round(2 * math.log2(max(size, 1))) / 2)) for size in shape)
        return Problem(family, dtype, tuple(rounded), k_rank)

    @staticmethod
    def named(name: str) -> "Problem | None":
        if not (parts := re.fullmatch(r"(\w+) (\w+) ([\dx]+) in (\d+)", name)):
            return None
        return Problem(parts[1], parts[2], tuple(map(int, parts[3].split("x"))), int(parts[4]))

    @property
    def name(self) -> str:
        """Tuning files hold these."""
        return f"{self.family} {self.dtype} {'x'.join(map(str, self.shape))} in {self.k_rank}"


class Choice(NamedTuple):
    problem: Problem
    schedule: Schedule
