"""The directory of a run's results, in which no file is ever overwritten."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench.reports import tables
from bench.reports.results import Result
from tooling.errors import UserError

RESULTS = "results.csv"
RECORD = "record.txt"
TABLE = "table.txt"
CHART = "chart.png"


def check_free(directory: Path, names: Iterable[str]) -> None:
    for name in names:
        if os.path.lexists(directory / name):
            raise UserError(f"{directory / name} exists already; give another --output")
    existing = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    check_writable(existing, "--output")


def check_writable(directory: Path, option: str) -> None:
    if not directory.is_dir():
        raise UserError(f"{option}: {directory} is not a directory")
    if not os.access(directory, os.W_OK | os.X_OK):
        raise UserError(f"{option}: {directory} is not writable")


def write_report(directory: Path, results: Sequence[Result]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / TABLE).open("x", encoding="utf-8") as file:
        file.write(tables.render(results))
    from bench.reports import chart  # Its library is not there until the environment is.

    with (directory / CHART).open("xb") as image:
        chart.draw(results).savefig(image, format="png", dpi=110)
