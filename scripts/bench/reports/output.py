"""The directory of a run's results, in which no file is ever overwritten."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from bench.reports import chart, tables
from bench.reports.results import Result
from tooling.errors import UserError
from tooling.layout import PROJECT
from tooling.process import capture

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
    with (directory / CHART).open("xb") as image:
        chart.draw(chart.of_results(results)).savefig(image, format="png", dpi=110)


def preamble() -> list[str]:
    """The first facts of a record."""
    revision = "unknown"
    with suppress(UserError):
        revision = capture(["git", "-C", PROJECT, "describe", "--always", "--tags"]).strip()
    return [
        f"date: {time.strftime('%Y-%m-%d %H:%M', time.gmtime())} UTC",
        f"benchmark revision: {revision}",
        f"load average at the start: {os.getloadavg()[0]:.2f}",
    ]


def write_record(directory: Path, facts: Sequence[str]) -> None:
    """It is meant to be published, so it holds no path, host name or connection string."""
    with (directory / RECORD).open("x", encoding="utf-8") as file:
        file.writelines(tables.paragraph(fact, indent="    ") + "\n" for fact in facts)
