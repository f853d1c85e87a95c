"""Refuse, before anything is built or loaded, a run that this machine cannot finish."""

import os
import shutil
from collections import Counter
from collections.abc import Sequence

from bench import limits
from bench.limits import neighbour
from bench.options import Options
from bench.reports.output import check_writable
from bench.reports.results import METHODS
from bench.units import MB, format_size
from bench.workloads.model import Case
from tooling.errors import UserError
from tooling.unprivileged import is_reachable

_EMPTY_CLUSTER_BYTES = 200 * MB
_SPARE_TEMP_BYTES = 100 * MB


def temp_space(options: Options, cases: Sequence[Case]) -> int:
    largest = max(case.dataset.space()[1] for case in cases)
    spare = _SPARE_TEMP_BYTES + (neighbour.FILE_BYTES if options.neighbour else 0)
    arms = len(options.methods or METHODS) * max(1, len(options.builds)) + 1
    return largest * (arms if options.paired else max(options.connections)) + spare


def check(options: Options, cases: Sequence[Case]) -> None:
    for _, bindir in options.builds:
        for program in ("postgres", "initdb"):
            if not os.access(bindir / program, os.X_OK):
                raise UserError(f"--bindir: there is no program {program} in {bindir}")
    for option, directory in (("--work-dir", options.work_dir), ("--temp-dir", options.temp_dir)):
        check_writable(directory, option)
        if not is_reachable(directory.resolve()):
            raise UserError(f"{option}: the server runs unprivileged and cannot enter {directory}")
    _check_space(options, cases)
    limits.check_possible(options)


def _check_space(options: Options, cases: Sequence[Case]) -> None:
    tables = max(case.dataset.space()[0] for case in cases) + _EMPTY_CLUSTER_BYTES
    needs: Counter[int] = Counter()
    needs[options.work_dir.stat().st_dev] += tables * max(1, len(options.builds))
    needs[options.temp_dir.stat().st_dev] += temp_space(options, cases)
    for directory in (options.work_dir, options.temp_dir):
        needed, free = needs[directory.stat().st_dev], shutil.disk_usage(directory).free
        if needed > free:
            raise UserError(
                f"this run needs about {format_size(needed)} in {directory}, which has "
                f"{format_size(free)} free; see --work-dir, --temp-dir, --rows and --connections"
            )
