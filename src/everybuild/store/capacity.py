"""How many tools this machine, or this container, has room for."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

MEMORY_A_JOB = 2 << 30
"""The memory that nvcc or hipcc needs for a file with many templates."""

_UNIFIED = ("", ("memory.max", "memory.high"), "memory.current", "inactive_file")
_LEGACY = ("memory", ("memory.limit_in_bytes",), "memory.usage_in_bytes", "total_inactive_file")


def default_jobs(root: Path = Path("/")) -> int:
    """The number of tools to run at once: one for each core, if the free memory allows."""
    fitting = (free // MEMORY_A_JOB for free in _free_memory(root))
    return max(1, min([len(os.sched_getaffinity(0)), *fitting]))


def _free_memory(root: Path) -> Iterator[int]:
    """The free memory in bytes: of the machine, and within each control group of this process."""
    if (available := _number(root / "proc/meminfo", "MemAvailable:")) is not None:
        yield available << 10
    for controllers, path in re.findall(r"(?m)^\d+:([^:\n]*):/(.*)$", _text(root / "proc/self/cgroup")):
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limits, usage, reclaimable = _LEGACY if controllers else _UNIFIED
        # A container often has its own group mounted as the top one, under the host's name for it.
        for group in (PurePosixPath(path), *PurePosixPath(path).parents):
            folder = root / "sys/fs/cgroup" / mount / group
            used = (_number(folder / usage) or 0) - (_number(folder / "memory.stat", reclaimable) or 0)
            yield from (limit - used for name in limits if (limit := _number(folder / name)) is not None)


def _number(path: Path, label: str = "") -> int | None:
    found = re.search(rf"(?m)^{label} *(\d+)", _text(path))
    return int(found[1]) if found else None


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
