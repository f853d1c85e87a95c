"""results.csv, a stored format.

Columns are found by name and unknown ones are ignored.  A new column must be
optional, so that the files of every earlier release stay readable.
"""

from __future__ import annotations

import csv
import dataclasses
import io
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import interrupt
from bench.textfile import read_text
from tooling.errors import UserError

BASELINE = "none"


@dataclass(frozen=True)
class Result:
    """One timed run.  None, an empty cell, means unknown or not applicable."""

    workload: str
    rows: int | None
    duplicates: int | None
    connections: int
    method: str
    run: int
    wall_seconds: float
    cpu_seconds: float | None = None
    temp_bytes: int | None = None
    written_bytes: int | None = None
    peak_temp_bytes_per_connection: int | None = None
    peak_memory_bytes_per_connection: int | None = None
    work_mem_kb: int | None = None
    memory_cap_bytes: int | None = None
    disk_cap_bytes_per_second: int | None = None
    caches_dropped: int | None = None
    neighbour_from_seconds: int | None = None
    neighbour_to_seconds: int | None = None


COLUMNS = [field.name for field in dataclasses.fields(Result)]
_REQUIRED = ("workload", "connections", "method", "run", "wall_seconds")
_TEXT = ("workload", "method")
_REAL = ("wall_seconds", "cpu_seconds")
# Data frames write 1000 as 1000.0; but 1.000 may mean a thousand.
_WHOLE = re.compile(r"[0-9]+(\.0)?")


class ResultWriter:
    """Writes rows as they come, and remembers them.  The first creates the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.results: list[Result] = []

    def add(self, result: Result) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        mode = "a" if self.results else "x"
        with interrupt.shielded(), self.path.open(mode, encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            if not self.results:
                writer.writerow(COLUMNS)
            writer.writerow(dataclasses.astuple(result))
            self.results.append(result)


def read_results(path: Path) -> list[Result]:
    """Read a results file, also one that has been through a spreadsheet."""
    text = read_text(path)
    for delimiter in ",;\t":
        try:
            records = _records(text, delimiter)
        except csv.Error as error:
            raise UserError(f"{path} is not a CSV file: {error}") from error
        for position, (_, cells) in enumerate(records):
            header = [cell.lower() for cell in cells]
            if "workload" in header:
                return _parse_table(path, header, records[position + 1 :])
    raise UserError(f"{path} is not a results file: it has no header with a 'workload' column")


def _records(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """The rows that are not blank, with their line numbers."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    stripped = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return [(line, cells) for line, cells in stripped if any(cells)]


def _parse_table(
    path: Path, header: list[str], records: list[tuple[int, list[str]]]
) -> list[Result]:
    for column in COLUMNS:
        if header.count(column) > 1:
            raise UserError(f"{path} has the column {column!r} twice")
        if column in _REQUIRED and column not in header:
            raise UserError(f"{path} lacks the column {column!r}")

    results = []
    for line, cells in records:
        if [cell.lower() for cell in cells] == header:
            continue  # Files joined with cat.
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise UserError(f"{path}, line {line}: {len(cells)} cells, expected {len(header)}")
        row = dict(zip(header, cells))
        try:
            results.append(Result(**{name: _parse(name, row.get(name, "")) for name in COLUMNS}))
        except ValueError as error:
            raise UserError(f"{path}, line {line}: {error}") from error
    if not results:
        raise UserError(f"{path} holds no runs")
    return results


def _parse(column: str, cell: str) -> Any:
    if not cell:
        if column in _REQUIRED:
            raise ValueError(f"{column} is empty")
        return None
    if column in _TEXT:
        return cell.lower() if column == "method" else cell

    try:
        value = float(cell)
    except ValueError:
        value = math.nan
    is_real = column in _REAL
    if not 0 <= value < math.inf or not (is_real or _WHOLE.fullmatch(cell)):
        example = "1234.5" if is_real else "1234"
        raise ValueError(f"{column} is {cell!r}; expected a plain number such as {example}")
    return value if is_real else int(value)
