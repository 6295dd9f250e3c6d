"""The cores and the memory that this process may use. A batch system may allow less than the machine has."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

PROC, CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")


def cores() -> int:
    """What PYTHON_CPU_COUNT says, or else the least of the CPU affinity and the control groups' quotas."""
    if (stated := os.environ.get("PYTHON_CPU_COUNT", "")).isdecimal() and int(stated):
        return int(stated)
    allowed = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _control_groups("cpu"):
        match _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period]:
                allowed.append(math.ceil(quota / period))
    return min(allowed)


def room_for_copies() -> int:
    """How many more processes fit in memory, if each grows as large as this one has been."""
    if not (peak := _entry(PROC / "self/status", "VmHWM:") * 1024):
        return sys.maxsize
    free = [_entry(PROC / "meminfo", "MemAvailable:") * 1024 or sys.maxsize]
    for group in _control_groups("memory"):
        free += [limit - peak for limit in _numbers(group / "memory.max", group / "memory.limit_in_bytes")]
    return min(free) // peak


def is_single_threaded() -> bool:
    """Whether Linux says so. It also counts the threads of compiled libraries, which Python does not see."""
    return _entry(PROC / "self/status", "Threads:") == 1


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's groups, of version 1 or 2, and of those above, whose limits also hold."""
    for line in _text(PROC / "self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (CGROUPS / controllers / each for each in (group, *group.parents))


def _numbers(*files: Path) -> list[int]:
    """No limit is written as "max" or -1, and left out."""
    return [int(word) for file in files for word in _text(file).split() if word.isdecimal()]


def _entry(file: Path, key: str) -> int:
    """The number after a key in a file of /proc, or 0. Sizes are in kB."""
    return next((int(line.split()[1]) for line in _text(file).splitlines() if line.startswith(key)), 0)


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""
