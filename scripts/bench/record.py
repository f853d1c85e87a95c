"""The record of machine, versions and settings.

It is meant to be published, so it holds no path, host name or connection string.
"""

from __future__ import annotations

import os
import platform
import re
import textwrap
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from pathlib import Path

from bench import database, processes, procfs
from bench.options import Options
from bench.tables import WIDTH
from bench.units import MB, format_size, format_work_mem
from tooling.errors import UserError

_SETTINGS = (
    "block_size",
    "debug_assertions",
    "hash_mem_multiplier",
    "io_method",
    "jit",
    "max_parallel_workers_per_gather",
    "shared_buffers",
    "work_mem",
)
_LIBRARY = re.compile(r"/lib(lz4|zstd)\.so\.([0-9.]+)$", re.MULTILINE)


def describe(server: database.Server, options: Options, methods: Sequence[str]) -> dict[str, str]:
    facts = {"date": f"{datetime.now(timezone.utc):%Y-%m-%d %H:%M} UTC"}
    if server.is_local:
        facts.update(_machine())
    facts["server"] = database.scalar(server.control, "SELECT version()")
    if not server.read_only:
        facts.update(_libraries(server))
    query = "SELECT name, current_setting(name) FROM pg_settings WHERE name = ANY (%s) ORDER BY 1"
    facts.update(database.fetch(server.control, query, list(_SETTINGS)))
    if options.work_mem_kb:
        facts["work_mem"] = format_work_mem(options.work_mem_kb)
    facts.update(options.settings)
    facts["benchmark revision"] = _revision()
    facts["options"] = " ".join(_repeatable_options(options, methods))
    return facts


def render(facts: Mapping[str, str]) -> str:
    return "".join(
        textwrap.fill(f"{name}: {value}", WIDTH, subsequent_indent="    ", break_on_hyphens=False)
        + "\n"
        for name, value in facts.items()
    )


def _machine() -> dict[str, str]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cores = len(os.sched_getaffinity(0))
    return {
        "processor": f"{cores} x {model[1] if model else platform.machine()}",
        "memory": format_size(procfs.meminfo()["MemTotal"]),
        "kernel": f"{platform.system()} {platform.release()}",
        "load average at the start": f"{os.getloadavg()[0]:.2f}",
    }


def _libraries(server: database.Server) -> dict[str, str]:
    maps = database.scalar(server.control, "SELECT pg_read_file('/proc/self/maps')")
    return {f"lib{name}": version for name, version in sorted(_LIBRARY.findall(maps))}


def _revision() -> str:
    root = Path(__file__).resolve().parents[2]
    try:
        return processes.run(["git", "--git-dir", root / ".git", "describe", "--always", "--tags"])
    except UserError:
        return "unknown"


def _repeatable_options(options: Options, methods: Sequence[str]) -> list[str]:
    values: dict[str, Sequence[object]] = {}
    if not options.server:
        values = {
            "workloads": options.workloads,
            "rows": options.rows,
            "duplicates": options.duplicates,
        }
        if any(name == "all" or name.startswith("tpch") for name in options.workloads):
            values["tpch-scale"] = [options.tpch_scale]
    values.update(connections=options.connections, methods=methods, runs=[options.runs])
    words = [f"--{name}={','.join(map(str, value))}" for name, value in values.items()]
    if options.work_mem_kb:
        words.append(f"--work-mem={format_work_mem(options.work_mem_kb)}")
    if options.disk_cap:
        words.append(f"--disk-cap={options.disk_cap / MB:g}MB/s")
    if options.memory_cap:
        words.append(f"--memory-cap={options.memory_cap / MB:g}MB")
    if options.neighbour:
        words.append("--neighbour={},{}".format(*options.neighbour))
    flags = {
        "--hold-memory": options.hold_memory,
        "--drop-caches": options.drop_caches,
        "--ignore-answers": options.ignore_answers,
    }
    return words + [flag for flag, is_set in flags.items() if is_set]
