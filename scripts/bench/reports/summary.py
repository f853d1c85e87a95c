"""Group timed runs into the sections and cells that tables and charts show."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import mean, median
from typing import NamedTuple, TypeVar

from bench.reports.results import BASELINE, METHODS, YARDSTICKS, Result
from bench.units import format_size, format_work_mem

_UNCAPPED = "no cap on disk or memory"
_GRIDS = {"hashjoin": "hash join", "hashjoin-grouped": "hash join with equal values together"}
_Key = TypeVar("_Key", bound=Hashable)

Build = tuple["str | None", "str | None"]
"""A label and a fingerprint."""


class Arm(NamedTuple):
    build: Build
    method: str


class Spread(NamedTuple):
    middle: float
    low: float
    high: float


def _grouped(runs: Iterable[Result], key: Callable[[Result], _Key]) -> dict[_Key, list[Result]]:
    groups: dict[_Key, list[Result]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return groups


def _arm(run: Result) -> Arm:
    return Arm((run.build, run.build_id), run.method)


def _work(run: Result) -> Hashable:
    sizes = (run.rows, run.duplicates, run.connections, run.work_mem_kb)
    return (run.workload, run.query_id, *sizes, run.limit_factor, run.temp_file_limit_bytes)


class Cell:
    """The runs that differ in nothing but their arm."""

    def __init__(self, runs: Sequence[Result], baseline: Arm | None) -> None:
        self.first = runs[0]
        self.over_limit = {_arm(run) for run in runs if run.over_limit}
        self.runs = _grouped((run for run in runs if _arm(run) not in self.over_limit), _arm)
        self.baseline = baseline
        if baseline in self.over_limit:
            others = (arm for method in YARDSTICKS for arm in self.runs if arm.method == method)
            self.baseline = next(others, None)
        counts = [run.batches for run in runs if run.batches]
        self.batches = span(min(counts), max(counts)) if counts else ""

    def _known(self, arm: Arm | None, column: str) -> list[tuple[Result, float]]:
        values = [(run, getattr(run, column)) for run in (self.runs.get(arm, ()) if arm else ())]
        return [(run, value) for run, value in values if value is not None]

    def value(self, arm: Arm | None, column: str) -> Spread | None:
        known = [value for _, value in self._known(arm, column)]
        return Spread(median(known), min(known), max(known)) if known else None

    def percent(self, arm: Arm, column: str) -> Spread | None:
        """Of the baseline's median or, if paired, of the baseline in the same round."""
        value, baseline = self.value(arm, column), self.value(self.baseline, column)
        if not value or not baseline or not baseline.middle:
            return None
        if self.first.paired_queries is None:
            return Spread(*(100 * each / baseline.middle for each in value))
        rounds = {(run.invocation, run.run): x for run, x in self._known(self.baseline, column)}
        pairs = [(x, rounds.get((r.invocation, r.run))) for r, x in self._known(arm, column)]
        ratios = [100 * own / base for own, base in pairs if base]
        return Spread(mean(ratios), min(ratios), max(ratios)) if ratios else None

    def is_unclear(self, arm: Arm, column: str) -> bool:
        """Do the arm's runs overlap with the baseline's?"""
        own, base = self.value(arm, column), self.value(self.baseline, column)
        return bool(own and base and own.low <= base.high and base.low <= own.high)


class Section:
    """Cells under the same conditions, whose builds were timed together."""

    def __init__(self, title: str, runs: list[Result], is_grid: bool, order: list[Arm]) -> None:
        self.title, self.runs, self.is_grid = title, runs, is_grid
        self.is_paired = runs[0].paired_queries is not None
        # Not the order of its own runs, which may begin in the middle of a rotation.
        arms = sorted(set(map(_arm, runs)), key=order.index)
        self.builds = list(dict.fromkeys(arm.build for arm in arms))
        ranks = {method: rank for rank, method in enumerate(METHODS)}
        self.arms = sorted(arms, key=lambda a: (self.builds.index(a.build), ranks.get(a.method, 9)))
        self.baseline = next((arm for arm in self.arms if arm.method == BASELINE), None)
        self.cells = [
            Cell(runs, self.baseline)
            for limited in _grouped(self.runs, lambda run: run.limit_factor).values()
            for workload in _grouped(limited, lambda run: run.workload).values()
            for runs in _grouped(workload, _work).values()
        ]

    def name(self, arm: Arm) -> str:
        method = arm.method.upper() if "/" in arm.method else arm.method
        return f"{build_name(arm.build)} {method}" if len(self.builds) > 1 else method

    def labels(self) -> list[str]:
        """The shortest labels that tell the cells apart."""
        labels = [label(cell.first, not self.is_grid) for cell in self.cells]
        return [
            f"{text}, {data_size(cell.first, with_limit=True)}" if labels.count(text) > 1 else text
            for text, cell in zip(labels, self.cells)
        ]

    def run_count(self) -> str:
        counts = [len(runs) for cell in self.cells for runs in cell.runs.values()] or [0]
        noun = "round" if self.is_paired else "run"
        return f"{span(min(counts), max(counts))} {noun}{'s' if max(counts) > 1 else ''}"

    def glossary(self) -> str:
        names = {run.workload for run in self.runs if run.duplicates}
        terms = ["d: repeats of each value"] if names else []
        if any(name.startswith("hashjoin-grouped") for name in names):
            terms.append("a grouped join keeps them together")
        if any("hashjoin" in name and "grouped" not in name for name in names):
            terms.append("a join on id scatters them over its batches")
        if any(run.limit_factor for run in self.runs):
            terms.append("Nx: under a temp_file_limit of N times the raw spill")
        if any(cell.over_limit for cell in self.cells):
            terms.append("fails: stopped by it; where none fails, the one in seconds is 100%")
        if not self.is_paired:
            terms.append("w: concurrent connections")
        return "; ".join(terms) + "." if terms else ""


def sections(results: Sequence[Result]) -> list[Section]:
    """In order of first appearance.  Titles name whatever tells them apart."""
    company = {
        invocation: ", ".join(
            sorted({f"{r.build or ''} {r.build_id or '?'}".strip() for r in runs})
        )
        for invocation, runs in _grouped(results, lambda run: run.invocation).items()
    }
    timed = [run for run in results if run.paired_queries is None]
    is_grid = all(run.workload in _GRIDS and not run.limit_factor for run in timed)

    def heading(run: Result) -> str:
        parts = [limits(run), run.settings and f"with {run.settings}"]
        if run.paired_queries is not None:
            parts.insert(0, "paired")
        elif is_grid:
            parts[:0] = [_GRIDS[run.workload], data_size(run)]
        return ", ".join(filter(None, parts))

    def setting(run: Result) -> tuple[str, ...]:
        system, machine = run.file_system or "an unknown file system", run.machine or "unknown"
        return (f"build {company[run.invocation]}", f"on {system}", f"machine: {machine}")

    varies = [len(set(values)) > 1 for values in zip(*map(setting, results))]
    order, found = list(dict.fromkeys(map(_arm, results))), []
    for (title, details), runs in _grouped(results, lambda r: (heading(r), setting(r))).items():
        title = "; ".join([title, *(text for text, shown in zip(details, varies) if shown)])
        grid = is_grid and runs[0].paired_queries is None
        found.append(Section(title[0].upper() + title[1:], runs, grid, order))
    return found


def time_limit(cell: Cell, arm: Arm, others: Sequence[Section]) -> float | None:
    """What a capped disk should allow, if the same work was also timed without caps.

    That is the longer of the uncapped time and the time to write the stored
    bytes and, unless only dirty pages are short, read them back.
    """
    run, written = cell.first, cell.value(arm, "written_bytes")
    if not run.disk_cap_bytes_per_second or not written or run.neighbour_to_seconds:
        return None
    passes = 1 if run.dirty_cap_bytes and not run.memory_cap_bytes else 2
    wanted = (_UNCAPPED, _work(run), run.settings, run.machine)
    for other in (each for section in others if not section.is_paired for each in section.cells):
        its, cached = other.first, other.value(arm, "wall_seconds")
        if cached and (limits(its), _work(its), its.settings, its.machine) == wanted:
            return max(cached.middle, passes * written.middle / run.disk_cap_bytes_per_second)
    return None


def file_system_warning(description: str | None) -> str:
    if not re.search(r"^zfs|[ ,]compress(?![\w-]*=(no|off))", description or ""):
        return ""
    return (
        f"Warning: this file system may compress by itself ({description}), so that "
        f"{BASELINE} is compressed too, and sizes are not those on the disk."
    )


def span(low: object, high: object) -> str:
    return str(low) if low == high else f"{low} to {high}"


def build_name(build: Build) -> str:
    return build[0] or build[1] or "unknown"


def limits(run: Result) -> str:
    """The conditions of a run, in words."""
    parts = []
    if run.disk_cap_bytes_per_second:
        parts.append(f"disk capped at {format_size(run.disk_cap_bytes_per_second)}/s")
    if run.dirty_cap_bytes:
        parts.append(f"its dirty pages at {format_size(run.dirty_cap_bytes)}")
    if run.memory_cap_bytes:
        parts.append(f"free memory capped at {format_size(run.memory_cap_bytes)}")
    if run.neighbour_to_seconds:
        period = f"{run.neighbour_from_seconds} s to {run.neighbour_to_seconds} s"
        parts.append(f"a neighbour writing from {period}")
    if run.caches_dropped:
        parts.append("caches dropped")
    parts = parts or [_UNCAPPED]
    if run.temp_file_limit_bytes is not None and not run.limit_factor:
        parts.append(f"temp_file_limit {format_size(run.temp_file_limit_bytes)}")
    return ", ".join(parts)


def data_size(run: Result, with_limit: bool = False) -> str:
    rows, query = run.rows and f"{run.rows:,} rows", run.query_id and f"query {run.query_id}"
    memory = run.work_mem_kb and f"work_mem {format_work_mem(run.work_mem_kb)}"
    limit = with_limit and run.limit_factor and f"limit {run.temp_file_limit_bytes}"
    return ", ".join(str(part) for part in (rows, query, memory, limit) if part)


def data_sizes(section: Section) -> str:
    """Which workloads had how many rows, and what work_mem."""
    groups = _grouped(section.runs, data_size)
    if len(groups) == 1:
        return "".join(f"{size}." for size in groups if size)
    names = {size: dict.fromkeys(run.workload for run in runs) for size, runs in groups.items()}
    return " ".join(f"{', '.join(names[size])}: {size}." for size in groups)


def label(run: Result, named: bool = True) -> str:
    duplicates = f" d={run.duplicates}" if run.duplicates else ""
    connections = f" w={run.connections}" if run.paired_queries is None else ""
    limit = f" {run.limit_factor:g}x" if run.limit_factor else ""
    return f"{run.workload if named else ''}{duplicates}{connections}{limit}".strip()
