"""What the host has to spare."""

import contextlib
import os
import time
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def cores() -> int:
    return len(os.sched_getaffinity(0))


def free_memory() -> int:
    """In bytes, within a container's limit too."""
    free = _numbers(Path("/proc/meminfo"))["MemAvailable:"] * 1024
    with contextlib.suppress(OSError, ValueError):  # There is no limit.
        limit = int((_CGROUP / "memory.max").read_text())
        free = min(free, limit - _numbers(_CGROUP / "memory.stat")["anon"])
    return free


def others_seconds() -> float:
    """The processor time that other processes have had on our cores, unless at a low priority."""
    ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    rows = map(str.split, Path("/proc/stat").read_text().splitlines())
    ticks = sum(int(row[1]) + int(row[3]) for row in rows if row[0] in ours)  # user and system
    return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()


def _numbers(file: Path) -> dict[str, int]:
    return {row[0]: int(row[1]) for row in map(str.split, file.read_text().splitlines())}
