"""The ways to run a product. Tuning files hold their names."""

from typing import NamedTuple


class Schedule(NamedTuple):
    family: str  # blocks, tiles, warpgroups or maps; on other tensor cores, half or tf32
    rows: int
    columns: int
    depth: int
    unit_rows: int  # A unit is a work-item, or on tensor cores a warp.
    unit_columns: int
    teams: int = 1  # how many ways a group splits each step's depth
    parts: int = 1  # how many ways the launch splits the whole depth
    stages: int = 0  # for warpgroups and maps: how many steps local memory holds

    @property
    def name(self) -> str:
        return "{}-{}x{}x{}-{}x{}-{}-{}".format(*self) + (f"-{self.stages}" if self.stages else "")

    @property
    def ahead(self) -> int:
        """How many of the stages are being fetched. The others are being multiplied."""
        return max(2, self.stages - 2)

    @property
    def items(self) -> int:
        units = self.rows // self.unit_rows * (self.columns // self.unit_columns) * self.teams
        return units if self.family == "tiles" else 32 * units

    def stage_bytes(self, element_bytes: int) -> int:
        """Of local memory for one step, whichever way the operands lie."""
        if self.family == "tiles":
            return self.depth * (self.rows + self.columns + 8) * element_bytes
        if self.family == "warpgroups":
            return self.depth * (self.rows + self.columns) * 2
        size = 2 if self.family == "half" else 4
        return sum(
            max(side * (self.depth * size + 16), self.depth * (side + 8) * size)
            for side in (self.rows, self.columns)
        )


# rows, columns, depth, unit rows, unit columns, teams
TILES = [
    (128, 128, 8, 8, 8, 1), (128, 128, 16, 8, 8, 1), (64, 128, 16, 8, 8, 1), (128, 64, 16, 8, 8, 1),
    (128, 64, 8, 8, 8, 1), (64, 64, 16, 8, 4, 1), (128, 32, 16, 8, 4, 1), (64, 64, 32, 8, 4, 2),
    (32, 64, 32, 8, 4, 4), (64, 32, 32, 4, 4, 2), (32, 32, 16, 4, 4, 1), (32, 32, 32, 4, 4, 4),
    (32, 32, 64, 4, 4, 4), (16, 32, 64, 4, 4, 8), (16, 32, 32, 4, 4, 8), (8, 32, 64, 4, 4, 16),
    (4, 32, 64, 4, 4, 16),
]  # fmt: skip
WARP_TILES = [
    (128, 128, 32, 64, 32, 1), (128, 64, 32, 64, 32, 1), (128, 32, 32, 32, 32, 1),
    (64, 64, 32, 32, 32, 1), (64, 64, 64, 32, 32, 2), (64, 32, 64, 32, 32, 2),
    (32, 32, 64, 32, 32, 4), (32, 32, 64, 16, 32, 4), (32, 32, 128, 16, 32, 4),
    (16, 32, 64, 16, 32, 4), (16, 32, 128, 16, 32, 8),
]  # fmt: skip
WARPGROUP_TILES = [
    Schedule("warpgroups", rows, columns, 64, 16, columns, stages=stages)
    for rows, columns, choices in [(128, 128, (3, 5)), (128, 64, (3, 6)), (64, 64, (3, 7))]
    for stages in choices
]
MAP_TILES = [
    Schedule("maps", rows, columns, 64, 16, columns, stages=stages)
    for rows, columns, stages in [
        (128, 128, 6),
        (128, 192, 4),
        (128, 256, 4),
        (192, 128, 4),
        (192, 192, 3),
    ]
]
PARTS = (1, 2, 3, 4, 6, 8, 12, 16)
