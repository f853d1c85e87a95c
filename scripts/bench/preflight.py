"""Refuse, before anything is built or loaded, a run that this machine cannot finish."""

from __future__ import annotations

import os
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from bench import memory_cap, neighbour, slow_disk, systemd
from bench.model import Case
from bench.options import Options
from bench.units import MB, format_size
from tooling.errors import UserError
from tooling.unprivileged import is_reachable

DROP_CACHES = Path("/proc/sys/vm/drop_caches")

_EMPTY_CLUSTER_BYTES = 200 * MB
_SPARE_TEMP_BYTES = 100 * MB


def temp_space(options: Options, cases: Sequence[Case]) -> int:
    largest = max(case.dataset.spill_bytes for case in cases)
    spare = _SPARE_TEMP_BYTES + (neighbour.FILE_BYTES if options.neighbour else 0)
    return largest * max(options.connections) + spare


def check(options: Options, cases: Sequence[Case]) -> None:
    if options.bindir:
        for program in ("postgres", "initdb"):
            if not os.access(options.bindir / program, os.X_OK):
                raise UserError(f"--bindir: there is no program {program} in {options.bindir}")
    _check_directory(options.work_dir, "--work-dir")
    _check_directory(options.temp_dir, "--temp-dir")
    _check_space(options, cases)
    _check_limits(options)


def _check_directory(directory: Path, option: str) -> None:
    if not directory.is_dir():
        raise UserError(f"{option}: {directory} is not a directory")
    if not os.access(directory, os.W_OK | os.X_OK):
        raise UserError(f"{option}: {directory} is not writable")
    if not is_reachable(directory.resolve()):
        raise UserError(f"{option}: the server does not run as root, and cannot enter {directory}")


def _check_space(options: Options, cases: Sequence[Case]) -> None:
    tables = max(case.dataset.table_bytes for case in cases) + _EMPTY_CLUSTER_BYTES
    needs: Counter[int] = Counter()
    needs[options.work_dir.stat().st_dev] += tables
    needs[options.temp_dir.stat().st_dev] += temp_space(options, cases)
    for directory in (options.work_dir, options.temp_dir):
        needed, free = needs[directory.stat().st_dev], shutil.disk_usage(directory).free
        if needed > free:
            raise UserError(
                f"this run needs about {format_size(needed)} in {directory}, which has "
                f"{format_size(free)} free; see --work-dir, --temp-dir, --rows and --connections"
            )


def _check_limits(options: Options) -> None:
    if options.drop_caches and not os.access(DROP_CACHES, os.W_OK):
        raise UserError(f"--drop-caches needs root, and a writable {DROP_CACHES}")
    if options.memory_cap and options.hold_memory:
        memory_cap.check_possible(options.memory_cap)
    elif options.memory_cap and not systemd.works():
        raise UserError(
            "--memory-cap needs root and a running systemd with cgroup v2; or add "
            "--hold-memory, which takes the memory away from the whole machine"
        )
    if options.disk_cap:
        if os.geteuid() != 0:
            raise UserError("--disk-cap needs root; run this with sudo")
        if options.neighbour or not systemd.works():
            slow_disk.prepare()
