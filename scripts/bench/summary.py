"""Group timed runs into the cells that tables and charts show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from bench.results import BASELINE, Result
from bench.units import format_size, format_work_mem

_UNCAPPED = "no cap on disk or memory"


@dataclass(frozen=True)
class Spread:
    median: float
    low: float
    high: float


@dataclass
class Cell:
    """The runs that differ in nothing but their method."""

    first: Result
    runs: dict[str, list[Result]] = field(default_factory=dict)

    def value(self, method: str, column: str) -> Spread | None:
        values = [getattr(run, column) for run in self.runs.get(method, ())]
        known = [value for value in values if value is not None]
        return Spread(median(known), min(known), max(known)) if known else None

    def percent(self, method: str, column: str) -> Spread | None:
        """The value as a percentage of the uncompressed runs' median."""
        value, baseline = self.value(method, column), self.value(BASELINE, column)
        if not value or not baseline or not baseline.median:
            return None
        scale = 100 / baseline.median
        return Spread(value.median * scale, value.low * scale, value.high * scale)


def cells(results: Sequence[Result]) -> list[Cell]:
    """The cells, those of a workload together, in order of first appearance."""
    by_workload: dict[str, dict[object, Cell]] = {}
    for run in results:
        key = (_work(run), limits(run))
        cell = by_workload.setdefault(run.workload, {}).setdefault(key, Cell(run))
        cell.runs.setdefault(run.method, []).append(run)
    return [cell for workload in by_workload.values() for cell in workload.values()]


def time_limit(cell: Cell, method: str, others: Sequence[Cell]) -> float | None:
    """What a capped disk should allow, if the same work was also timed without caps.

    That is the longer of the uncapped time and the time to write the stored
    bytes and read them back.
    """
    bandwidth = cell.first.disk_cap_bytes_per_second
    written = cell.value(method, "written_bytes")
    if not bandwidth or not written or cell.first.neighbour_to_seconds:
        return None
    for other in others:
        uncapped = limits(other.first) == _UNCAPPED and _work(other.first) == _work(cell.first)
        if uncapped and (cached := other.value(method, "wall_seconds")):
            return max(cached.median, 2 * written.median / bandwidth)
    return None


def _work(run: Result) -> object:
    return (run.workload, run.rows, run.duplicates, run.connections, run.work_mem_kb)


def methods(results: Sequence[Result]) -> list[str]:
    found = dict.fromkeys(run.method for run in results)
    return sorted(found, key=lambda method: method != BASELINE)


def limits(run: Result) -> str:
    """The conditions of a run, in words."""
    parts = []
    if run.disk_cap_bytes_per_second:
        parts.append(f"disk capped at {format_size(run.disk_cap_bytes_per_second)}/s")
    if run.memory_cap_bytes:
        parts.append(f"free memory capped at {format_size(run.memory_cap_bytes)}")
    if run.neighbour_to_seconds:
        period = f"{run.neighbour_from_seconds} s to {run.neighbour_to_seconds} s"
        parts.append(f"a neighbour writing from {period}")
    if run.caches_dropped:
        parts.append("caches dropped")
    return ", ".join(parts) or _UNCAPPED


def data_size(run: Result) -> str:
    parts = []
    if run.rows:
        parts.append(f"{run.rows:,} rows")
    if run.work_mem_kb:
        parts.append(f"work_mem {format_work_mem(run.work_mem_kb)}")
    return ", ".join(parts)


def label(run: Result) -> str:
    duplicates = f" d={run.duplicates}" if run.duplicates else ""
    return f"{run.workload}{duplicates} w={run.connections}"
