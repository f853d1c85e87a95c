"""Read Linux's accounts of processes, memory and mounts."""

from __future__ import annotations

import os
from pathlib import Path

# Positions in /proc/PID/stat, counted from the field after the command's name.
_PARENT = 1
_OWN_TIMES = slice(11, 13)
_CHILDREN_TIMES = slice(13, 15)


def parse_counters(text: str) -> dict[str, int]:
    """Parse lines of "name: number [kB]" or "name number"; kB become bytes."""
    counters = {}
    for words in map(str.split, text.splitlines()):
        if len(words) >= 2 and words[1].isdigit():
            counters[words[0].rstrip(":")] = int(words[1]) * (1024 if words[-1] == "kB" else 1)
    return counters


def meminfo() -> dict[str, int]:
    return parse_counters(Path("/proc/meminfo").read_text())


def _stat(pid: int) -> list[str]:
    return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()


def _seconds(ticks: list[str]) -> float:
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def exists(pid: int) -> bool:
    """Is the process running, or dead but not yet reaped by its parent?"""
    return Path(f"/proc/{pid}").exists()


def parent(pid: int) -> int:
    return int(_stat(pid)[_PARENT])


def cpu_seconds(pid: int) -> float:
    return _seconds(_stat(pid)[_OWN_TIMES])


def reaped_children_cpu_seconds(pid: int) -> float:
    return _seconds(_stat(pid)[_CHILDREN_TIMES])


def private_memory(pid: int) -> int:
    """Resident anonymous memory, in bytes; zero once the process has ended."""
    try:
        status = Path(f"/proc/{pid}/status").read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return parse_counters(status).get("RssAnon", 0)


def filesystem_type(path: Path) -> str:
    device = path.stat().st_dev
    wanted = f"{os.major(device)}:{os.minor(device)}"
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        mount, _, source = line.partition(" - ")
        if mount.split()[2] == wanted:
            return source.split()[0]
    return "unknown"
