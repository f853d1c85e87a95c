"""The record of machine, versions and settings.

It is meant to be published, so it holds no path, host name or connection string.
"""

import os
import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timezone
from functools import cache
from pathlib import Path

from bench import procfs
from bench.reports.tables import paragraph
from bench.units import format_size
from tooling.errors import UserError
from tooling.git import git
from tooling.layout import PROJECT


def preamble() -> list[str]:
    revision = "unknown"
    with suppress(UserError):
        revision = git(PROJECT, "describe", "--always", "--tags").strip()
    return [
        f"date: {datetime.now(timezone.utc):%Y-%m-%d %H:%M} UTC",
        f"benchmark revision: {revision}",
        f"load average at the start: {os.getloadavg()[0]:.2f}",
    ]


@cache
def machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = f"{len(os.sched_getaffinity(0))} x {model[1] if model else platform.machine()}"
    return f"{processor}, {format_size(procfs.meminfo()['MemTotal'])}, Linux {platform.release()}"


def libraries(maps: str) -> list[str]:
    """The versions of the codecs in a process's /proc/PID/maps."""
    found = set(re.findall(r"/(liblz4|libzstd)\.so\.([0-9.]+)$", maps, re.MULTILINE))
    return [f"{name}: {version}" for name, version in sorted(found)]


def write(path: Path, facts: Sequence[str]) -> None:
    with path.open("x", encoding="utf-8") as file:
        file.writelines(paragraph(fact, indent="    ") + "\n" for fact in facts)
