"""What every compiler is asked, and what it answers."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from gpus.loops import Loop


@dataclass(frozen=True)
class Program:
    source: str
    options: str

    @classmethod
    def read(cls, file: Path) -> "Program":
        """The options are on its first line, after `// options:`."""
        source = file.read_text()
        options = re.match(r"// options:(.*)", source)
        return cls(source, options[1].strip() if options else "")


@dataclass(frozen=True)
class Figures:
    registers: int  # of 32 bits for each work-item; on Intel, whole registers for each thread
    spills: int  # registers stored for want of room
    scratch: int  # bytes of private arrays, and of spills where the compiler adds them in
    loop: Loop | None
    lanes: int | None = None  # where the compiler chooses how many work-items a thread runs

    @property
    def uses_memory(self) -> bool:
        """For what should have stayed in registers."""
        return bool(self.spills or self.scratch)


class BuildFailed(Exception):
    """With the compiler's log."""


class Compiler(Protocol):
    @property
    def part(self) -> str:
        """What `gpus.setup` must have installed."""

    def listings(self, program: Program, work: Path) -> dict[str, str]:
        """Each kernel's disassembly and statistics, by name. The source is in work/program.cl."""

    def figures(self, listing: str) -> Figures: ...


def number(pattern: str, listing: str, default: int | None = None) -> int:
    """A statistic. Without a default its absence is an error, lest a new format read as no spill."""
    if found := re.search(pattern, listing, re.MULTILINE):
        return int(found[1])
    if default is None:
        raise ValueError(f"the compiler's listing has nothing like {pattern!r}")
    return default
