"""Read Linux's accounts of processes, memory and files."""

import os
import platform
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from bench.units import format_size

_TICKS = os.sysconf("SC_CLK_TCK")


def parse_counters(text: str) -> dict[str, int]:
    """Parse lines of "name: number [kB]" or "name number"; kB become bytes."""
    counters = {}
    for words in map(str.split, text.splitlines()):
        if len(words) >= 2 and words[1].isdigit():
            counters[words[0].rstrip(":")] = int(words[1]) * (1024 if words[-1] == "kB" else 1)
    return counters


def meminfo() -> dict[str, int]:
    return parse_counters(Path("/proc/meminfo").read_text())


@cache
def machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = f"{len(os.sched_getaffinity(0))} x {model[1] if model else platform.machine()}"
    return f"{processor}, {format_size(meminfo()['MemTotal'])}, Linux {platform.release()}"


def _stat(pid: int) -> list[str]:
    """The fields after the command's name."""
    return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()


def exists(pid: int) -> bool:
    """Is the process running, or dead but not yet reaped by its parent?"""
    return Path(f"/proc/{pid}").exists()


def parent(pid: int) -> int:
    return int(_stat(pid)[1])


def cpu_seconds(pid: int) -> float:
    """To the nanosecond, from the clock that clock_getcpuclockid() names."""
    return time.clock_gettime(~pid << 3 | 2)


def reaped_children_seconds(pid: int) -> tuple[float, float]:
    """User and system time."""
    user, system = _stat(pid)[13:15]
    return int(user) / _TICKS, int(system) / _TICKS


def others_seconds() -> float:
    """The user time of every other process, and the time that a hypervisor took away.

    System time is left out, since the kernel's threads also work for the server.
    """
    user, nice, *_, steal = map(int, Path("/proc/stat").read_text().split()[1:9])
    return (user + nice + steal) / _TICKS - os.times().user


def private_memory(pid: int) -> int:
    """Resident anonymous memory, in bytes; zero once the process has ended."""
    try:
        status = Path(f"/proc/{pid}/status").read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return parse_counters(status).get("RssAnon", 0)


def file_sizes(root: Path) -> Iterator[tuple[str, int]]:
    """The paths and sizes of the files below a directory, which may come and go."""
    for directory, _, names in os.walk(root):
        for path in (os.path.join(directory, name) for name in names):
            with suppress(FileNotFoundError):
                yield path, os.stat(path).st_size
