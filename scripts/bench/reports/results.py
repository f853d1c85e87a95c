"""results.csv, a stored format.

Columns are found by name and unknown ones are ignored.  A new column must be
optional, so that the files of every earlier release stay readable.
"""

from __future__ import annotations

import csv
import dataclasses
import hashlib
import io
import math
import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.textfile import read_text
from tooling import interrupt
from tooling.errors import UserError

METHODS = ("none", "lz4", "zstd", "auto")
BASELINE = "none"
YARDSTICKS = (BASELINE, "zstd", "lz4", "auto")
"""Under a limit, percentages are of the first of these that completes."""
CONTROL = "a/a"
"""The method of the baseline's twin in a paired run."""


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
    batches: int | None = None
    paired_queries: int | None = None
    other_load: float | None = None
    build: str | None = None
    build_id: str | None = None
    query_id: str | None = None
    settings: str | None = None
    file_system: str | None = None
    machine: str | None = None
    invocation: str | None = None
    dirty_cap_bytes: int | None = None
    temp_file_limit_bytes: int | None = None
    limit_factor: float | None = None
    over_limit: int | None = None
    """1 if temp_file_limit or a full disk stopped the query.  Such a row measures nothing."""
    free_bytes: int | None = None
    disk: str | None = None
    disk_busy_seconds: float | None = None
    cache_modelled: int | None = None
    cpus: int | None = None
    room_factor: float | None = None

    @property
    def factor(self) -> float | None:
        """Of whichever limit on space it ran under."""
        return self.limit_factor or self.room_factor

    @property
    def is_paired(self) -> bool:
        return self.paired_queries is not None

    @property
    def limit_seconds(self) -> float | None:
        """The time if the processors and the modelled disk had never waited for each other."""
        if self.disk_busy_seconds is None or not self.cpu_seconds:
            return None
        return max(self.cpu_seconds / (self.cpus or 1), self.disk_busy_seconds)


COLUMNS = {field.name: str(field.type).split()[0] for field in dataclasses.fields(Result)}
_REQUIRED = ("workload", "connections", "method", "run", "wall_seconds")
# A spreadsheet would run such a cell, unless an apostrophe goes before it.
_FORMULA = re.compile(r"'*[-+=@]")
# Data frames write 1000 as 1000.0; but 1.000 may mean a thousand.
_WHOLE = re.compile(r"[0-9]+(\.0)?")


def fingerprint(data: str | bytes) -> str:
    """It begins with a letter, or a spreadsheet might take it for a number."""
    return "x" + hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()[:8]


class ResultWriter:
    """Writes rows as they come, and remembers them.  The first creates the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.results: list[Result] = []
        self.invocation = fingerprint(secrets.token_bytes())

    def add(self, result: Result) -> None:
        # Tables made now and from the file must agree, so both get the rounded figures.
        values: list[Any] = [round(x, 5) if type(x) is float else x for x in vars(result).values()]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        mode = "a" if self.results else "x"
        with interrupt.shielded(), self.path.open(mode, encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            if not self.results:
                writer.writerow(COLUMNS)
            writer.writerow(map(_as_cell, values))
            self.results.append(Result(*values))


def _as_cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def read_results(path: Path) -> list[Result]:
    """Read a results file, also one that has been through a spreadsheet."""
    text = read_text(path).replace("\n\ufeff", "\n")  # Joined files keep their byte order marks.
    for delimiter in ",;\t":
        try:
            records = _records(text, delimiter)
        except csv.Error as error:
            raise UserError(f"{path} is not a CSV file: {error}") from error
        for position, (_, cells) in enumerate(records):
            if "workload" in map(str.lower, cells):
                return _parse_table(path, records[position:])
    raise UserError(f"{path} is not a results file: it has no header with a 'workload' column")


def _records(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """The rows that are not blank, with their line numbers."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    stripped = ((reader.line_num, [" ".join(c.split()) for c in row]) for row in reader)
    return [(line, cells) for line, cells in stripped if any(cells)]


def _header(path: Path, cells: list[str]) -> list[str]:
    header = [cell.lower() for cell in cells]
    for column in COLUMNS:
        if header.count(column) > 1:
            raise UserError(f"{path} has the column {column!r} twice")
        if column in _REQUIRED and column not in header:
            raise UserError(f"{path} lacks the column {column!r}")
    return header


def _parse_table(path: Path, records: list[tuple[int, list[str]]]) -> list[Result]:
    header = _header(path, records[0][1])
    results = []
    for line, cells in records[1:]:
        if {"workload", "wall_seconds"} <= set(map(str.lower, cells)):
            header = _header(path, cells)  # Files joined with cat, perhaps of two versions.
            continue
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
    if COLUMNS[column] == "str":
        cell = cell.removeprefix("'") if _FORMULA.match(cell) else cell
        return cell.lower() if column == "method" else cell

    try:
        value = float(cell)
    except ValueError:
        value = math.nan
    is_real = COLUMNS[column] == "float"
    if not 0 <= value < math.inf or not (is_real or _WHOLE.fullmatch(cell)):
        example = "1234.5" if is_real else "1234"
        raise ValueError(f"{column} is {cell!r}; expected a plain number such as {example}")
    return value if is_real else int(value)
