"""Group timed runs into the sections and cells that tables and charts show."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import mean, median
from typing import NamedTuple, TypeVar

from bench.limits.disk import MODELS, PLAIN
from bench.reports.results import BASELINE, CONTROL, METHODS, YARDSTICKS, Result
from bench.units import format_size, format_work_mem

_GRIDS = {"hashjoin": "hash join", "hashjoin-grouped": "hash join with equal values together"}
_Key = TypeVar("_Key", bound=Hashable)


class Arm(NamedTuple):
    label: str | None
    build_id: str | None
    method: str

    @property
    def build(self) -> str:
        return self.label or self.build_id or "unknown"


class Spread(NamedTuple):
    middle: float
    low: float
    high: float


def grouped(runs: Iterable[Result], key: Callable[[Result], _Key]) -> dict[_Key, list[Result]]:
    groups: dict[_Key, list[Result]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return groups


def _arm(run: Result) -> Arm:
    return Arm(run.build, run.build_id, run.method)


def _work(run: Result) -> Hashable:
    sizes = (run.rows, run.duplicates, run.connections, run.work_mem_kb)
    # Not the room in bytes, which follows from a sampled peak.
    limits = (run.limit_factor, run.temp_file_limit_bytes, run.room_factor)
    return (run.workload, run.query_id, *sizes, *limits)


class Cell:
    """The runs that differ in nothing but their arm."""

    def __init__(self, runs: Sequence[Result], baseline: Arm | None) -> None:
        self.first = runs[0]
        self.over_limit = {_arm(run) for run in runs if run.over_limit}
        self.runs = grouped((run for run in runs if _arm(run) not in self.over_limit), _arm)
        self.baseline = baseline
        if baseline in self.over_limit:
            others = (arm for method in YARDSTICKS for arm in self.runs if arm.method == method)
            self.baseline = next(others, None)
        self.batches = span(run.batches for run in runs)

    def _known(self, arm: Arm | None, column: str) -> list[tuple[Result, float]]:
        values = [(run, getattr(run, column)) for run in (self.runs.get(arm, ()) if arm else ())]
        return [(run, value) for run, value in values if value is not None]

    def value(self, arm: Arm | None, column: str) -> Spread | None:
        known = [value for _, value in self._known(arm, column)]
        return Spread(median(known), min(known), max(known)) if known else None

    def overlaps(self, arm: Arm, column: str) -> bool:
        """Is the spread of the runs too wide to tell the arm from the baseline?"""
        value, base = self.value(arm, column), self.value(self.baseline, column)
        return bool(value and base and value.low <= base.high and base.low <= value.high)

    def percent(self, arm: Arm, column: str) -> Spread | None:
        """Of the baseline's median or, if paired, of the baseline in the same round."""
        value, baseline = self.value(arm, column), self.value(self.baseline, column)
        if not value or not baseline or not baseline.middle:
            return None
        if not self.first.is_paired:
            return Spread(*(100 * each / baseline.middle for each in value))
        rounds = {(run.invocation, run.run): x for run, x in self._known(self.baseline, column)}
        pairs = [(x, rounds.get((r.invocation, r.run))) for r, x in self._known(arm, column)]
        ratios = [100 * own / base for own, base in pairs if base]
        return Spread(mean(ratios), min(ratios), max(ratios)) if ratios else None


class Section:
    """Cells under the same conditions, whose builds were timed together."""

    def __init__(self, title: str, runs: list[Result], is_grid: bool, builds: list[str]) -> None:
        self.title, self.runs, self.is_grid = title[0].upper() + title[1:], runs, is_grid
        self.is_paired = runs[0].is_paired
        ranks = {method: rank for rank, method in enumerate((*METHODS, CONTROL))}
        # Not the order of its own runs, which may begin in the middle of a rotation.
        self.arms = sorted(
            grouped(runs, _arm), key=lambda a: (builds.index(a.build), ranks.get(a.method, 1))
        )
        self.builds = list(dict.fromkeys(arm.build for arm in self.arms))
        self.baseline = next((arm for arm in self.arms if arm.method == BASELINE), None)
        cells = [
            Cell(same, self.baseline)
            for limited in grouped(runs, lambda run: (run.limit_factor, run.room_factor)).values()
            for workload in grouped(limited, lambda run: run.workload).values()
            for same in grouped(workload, _work).values()
        ]
        counted = not self.is_paired or any(run.connections > 1 for run in runs)
        labels = [label(cell.first, not is_grid, counted) for cell in cells]
        self.cells = {
            f"{text}, {data_size(cell.first, True)}" if labels.count(text) > 1 else text: cell
            for text, cell in zip(labels, cells)
        }
        """By the shortest labels that tell them apart."""

    def name(self, arm: Arm) -> str:
        return f"{arm.build} {arm.method}" if len(self.builds) > 1 else arm.method


def sections(results: Sequence[Result]) -> list[Section]:
    """In order of first appearance.  Titles name whatever tells them apart."""
    company = {
        invocation: sorted({f"{run.build or ''} {run.build_id or '?'}".strip() for run in runs})
        for invocation, runs in grouped(results, lambda run: run.invocation).items()
    }

    def setting(run: Result) -> tuple[str, ...]:
        system, machine = run.file_system or "an unknown file system", run.machine or "unknown"
        builds = ", ".join(company[run.invocation])
        is_named = run.disk or run.room_factor  # Among its conditions.
        return (f"build {builds}", "" if is_named else f"on {system}", f"machine: {machine}")

    varies = [len(set(values) - {""}) > 1 for values in zip(*map(setting, results))]
    builds, found = list(grouped(results, lambda run: _arm(run).build)), []
    for (title, details), runs in grouped(results, lambda r: (_conditions(r), setting(r))).items():
        title = "; ".join(
            [title, *(text for text, shown in zip(details, varies) if text and shown)]
        )
        grids = [run for run in runs if run.workload in _GRIDS and not run.factor]
        is_apart = any(r.connections > 1 for r in grids) if runs[0].is_paired else grids == runs
        grids = grids if is_apart else []
        for grid, own in grouped(grids, lambda r: f"{_GRIDS[r.workload]}, {data_size(r)}").items():
            found.append(Section(f"{grid}, {title}", own, True, builds))
        if rest := [run for run in runs if run not in grids]:
            found.append(Section(title, rest, False, builds))
    return found


def span(values: Iterable[float | None], show: Callable[[float], str] = str) -> str:
    """The least and the greatest of those that are known."""
    known = sorted(filter(None, values))
    return " to ".join(dict.fromkeys(map(show, known[:1] + known[-1:])))


def disk_name(run: Result) -> str:
    rate = f"{format_size(run.disk_cap_bytes_per_second or 0)}/s"
    if not run.disk:
        return f"disk capped at {rate}"
    noun = MODELS[run.disk].noun if run.disk in MODELS else run.disk
    kind = (run.file_system or "ext4").split()[0]
    return f"a modelled {noun} of {rate}" + f" with {kind.upper()}" * (kind != "ext4")


def _conditions(run: Result) -> str:
    model = MODELS.get(run.disk or PLAIN, MODELS[PLAIN])
    memory = "a modelled page cache of" if run.cache_modelled else "free memory capped at"
    period = f"{run.neighbour_from_seconds} s to {run.neighbour_to_seconds} s"
    caps = [
        run.disk_cap_bytes_per_second and disk_name(run) + model.traits(),
        run.dirty_cap_bytes and f"its dirty pages at {format_size(run.dirty_cap_bytes)}",
        run.memory_cap_bytes and f"{memory} {format_size(run.memory_cap_bytes)}",
        run.neighbour_to_seconds and f"a neighbour writing from {period}",
        run.room_factor and "on a tmpfs of limited size",
        run.caches_dropped and "caches dropped",
    ]
    limit = None if run.limit_factor else run.temp_file_limit_bytes
    parts = [
        run.is_paired and "paired",
        *(caps if any(caps) else ["no cap on disk or memory"]),
        limit and f"temp_file_limit {limit // 1024}kB",
        run.settings and f"with {run.settings}",
    ]
    return ", ".join(str(part) for part in parts if part)


def data_size(run: Result, with_limit: bool = False) -> str:
    parts = (
        run.rows and f"{run.rows:,} rows",
        run.query_id and f"query {run.query_id}",
        run.work_mem_kb and f"work_mem {format_work_mem(run.work_mem_kb)}",
        with_limit and run.limit_factor and f"limit {(run.temp_file_limit_bytes or 0) // 1024}kB",
    )
    return ", ".join(str(part) for part in parts if part)


def label(run: Result, named: bool = True, counted: bool = True) -> str:
    parts = (
        named and run.workload,
        run.duplicates and f"d={run.duplicates}",
        counted and f"w={run.connections}",
        run.limit_factor and f"{run.limit_factor:g}x",
        run.room_factor and f"room {run.room_factor:g}x",
    )
    return " ".join(str(part) for part in parts if part)
