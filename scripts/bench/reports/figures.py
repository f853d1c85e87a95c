"""The headline figures, for the README and the cover letters, from doc/results/*.csv."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean

from bench.reports import summary
from bench.reports.chart import Chart
from bench.reports.results import BASELINE, METHODS, Result, read_results
from bench.reports.summary import Cell, Spread, span
from bench.reports.tables import TRUSTED_ERROR, aligned, paragraph
from bench.units import MB, format_size

DIRECTORY = "doc/results"
_PARTS = "parts*.csv"
_SERIES = ("real", "tpch", "batches", "decode", "large", "limits", "disk*")
_REAL = "(flights|gcide|manual|large)"
# A workload is of the first kind that it matches.
_KINDS = {
    "real data": rf"{_REAL}-(join|cte|window|sort|index|aggregate)",
    "decoding": r".*-decode",
    "apply": r".*-apply",
    "TPC-H": r"tpch-.*",
    "join of md5 text": r"hashjoin(-\d+)?",
    "random bytes": r"bytea-.*",
}
_KINDS_IN_PARTS = {
    "real joins": rf"{_REAL}-join",
    "real sorts": rf"{_REAL}-(sort|index)",
    **_KINDS,
}
# The rows of the README, each the first whose situation and kind match.
_FRONT_PAGE = {
    "Files fit in memory": "CPU time in page cache: real data",
    "Slow cloud disk": "cloud volume.*: real data",
    "Hard disk": "hard disk.*: real data",
    "Just under temp_file_limit": "temp_file_limit 1.25 times the spill: real data",
    "Disk nearly full": "free disk 1.25 times the spill: real data",
    "Logical replication": ": decoding",
}


@dataclass(frozen=True)
class Row:
    """For each method, the geometric mean, best and worst of one kind of workload."""

    situation: str
    kind: str
    spills: list[float | None]
    times: dict[str, Spread]
    sizes: dict[str, Spread]
    failed: set[str]
    """The methods that met the limit in any of the workloads."""
    yardstick: str

    def is_bypassed(self) -> bool:
        """Did data that would compress stay as it was?"""
        least = min((size.low for size in self.sizes.values()), default=0)
        return least > 99 and self.kind != "random bytes"


@dataclass(frozen=True)
class Figures:
    caption: str
    rows: list[Row]

    def _methods(self) -> list[str]:
        return [method for method in METHODS if any(method in row.times for row in self.rows)]

    def _cells(self, row: Row) -> list[str]:
        sizes = (f"{row.sizes[m].middle:.0f}" if m in row.sizes else "-" for m in self._methods())
        times = ("fails" if m in row.failed else _cell(row.times.get(m)) for m in self._methods())
        return [*times, "/".join(sizes) if row.sizes else ""]

    def table(self) -> str:
        has_sizes = any(row.sizes for row in self.rows)
        lines, heading = [["", *self._methods(), "size" * has_sizes]], ""
        for row in self.rows:
            if heading != (heading := row.situation):
                lines.append([heading])
            lines.append([row.kind, *self._cells(row)])
        return "\n".join(aligned(lines))

    def plain(self) -> str:
        spills = span((s for row in self.rows for s in row.spills), format_size) or "unknown"
        return f"{paragraph(f'{self.caption} Spills: {spills}.')}\n\n{self.table()}"

    def _front_page(self) -> dict[str, Row]:
        found = {
            label: [row for row in self.rows if re.search(pattern, f"{row.situation}: {row.kind}")]
            for label, pattern in _FRONT_PAGE.items()
        }
        return {label: rows[0] for label, rows in found.items() if rows}

    def markdown(self) -> str:
        header = ["", *(f"Time, {method}" for method in self._methods()), "Space, auto"]
        body = []
        for label, row in self._front_page().items():
            cells = (*map(row.times.get, self._methods()), row.sizes.get("auto"))
            body.append([label, *(f"{cell.middle:.0f}%" if cell else "-" for cell in cells)])
        return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))

    def chart(self) -> Chart:
        rows = self._front_page().values()
        panels = {
            "Time": {method: [row.times.get(method) for row in rows] for method in self._methods()},
            "Size": {method: [row.sizes.get(method) for row in rows] for method in self._methods()},
        }
        caption = "Bars: the mean of the queries. Lines: the best and the worst of them."
        title = "As % of no compression: shorter is better"
        return Chart(title, caption, list(self._front_page()), panels)


def files(project: Path, part: str | None) -> list[Path]:
    """The results of the parts, or without one, those of the whole series."""
    patterns = [_PARTS] if part else [f"{name}.csv" for name in _SERIES]
    found = ((project / DIRECTORY).glob(pattern) for pattern in patterns)
    return [path for paths in found for path in sorted(paths, key=lambda path: path.stem)]


def of_series(project: Path) -> Figures | None:
    """The whole series against its own uncompressed runs; None if there are no results."""
    return _figures(map(read_results, files(project, None)), None)


def of_part(project: Path, part: str) -> Figures | None:
    """The build that is labelled with a part's name, against the one labelled "stock"."""
    return _figures(map(read_results, files(project, part)), part.lower())


def verdict(results: Sequence[Result]) -> str:
    """In plain words, what each method cost and saved: on real data, if there was any."""
    last = results[-1].build
    found = _figures([[replace(r, build=None) for r in results if r.build == last]], None)
    rows = found.rows if found else []
    lines = ["On this machine, against no compression:"]
    for row in [row for row in rows if row.kind == "real data"] or rows:
        lines.append(paragraph(f"{row.situation}, on {row.kind}:"))
        for method in METHODS[1:]:
            if method in row.failed:
                lines.append(f"  {method:5} runs out of space")
            elif method == row.yardstick:
                lines.append(f"  {method:5} completes")
            elif method in row.times and method in row.sizes:
                time, size = _change(row.times[method]), _change(row.sizes[method])
                against = f", against {row.yardstick}" * (row.yardstick != BASELINE)
                lines.append(f"  {method:5} takes {time} time and {size} space{against}")
    return "\n".join(lines) if rows else ""


def _change(percent: Spread) -> str:
    change = round(percent.middle) - 100
    if abs(change) <= TRUSTED_ERROR:
        return "the same"
    return f"{abs(change)}% {'more' if change > 0 else 'less'}"


def _figures(runs: Iterable[Sequence[Result]], label: str | None) -> Figures | None:
    baseline, kinds = ("stock", _KINDS_IN_PARTS) if label else (None, _KINDS)
    groups: dict[tuple[str, str], list[Cell]] = {}
    for section in (each for results in runs for each in summary.sections(results)):
        for cell in section.cells.values():
            run = cell.first
            kind = next(
                (k for k, pattern in kinds.items() if re.fullmatch(pattern, run.workload)), ""
            )
            is_wanted = kind and section.baseline and section.baseline.label == baseline
            if is_wanted and (situation := _situation(cell)):
                kind = f"md5 d={run.duplicates}" if run.duplicates else kind
                groups.setdefault((situation, kind), []).append(cell)

    rows = [_row(*key, cells, label) for key, cells in groups.items()]
    # Leave out what a part does not compress.
    rows = [row for row in rows if row.times and not (label and row.is_bypassed())]
    situations = [row.situation for row in rows]
    rows.sort(key=lambda row: situations.index(row.situation))
    # Of one machine's descriptions, keep that with most CPUs: a run may be confined to fewer.
    described = sorted(c.first.machine or "unknown" for cells in groups.values() for c in cells)
    machines = {text.partition(" x ")[2]: text for text in described}.values()
    caption = (
        f"Time and size as % of {'an unpatched server' if label else 'uncompressed'}: geometric "
        "mean (best-worst) of the workloads; sizes in the order of the methods. "
        f"Machine: {'; '.join(sorted(machines))}."
    )
    return Figures(caption, rows) if rows else None


def _situation(cell: Cell) -> str:
    """Empty for what is no headline.  Small spills are too noisy by the clock."""
    run = cell.first
    if run.neighbour_to_seconds or not cell.baseline or cell.baseline not in cell.runs:
        return ""
    text = ""
    if run.disk_cap_bytes_per_second:
        capped = f"a {run.disk_cap_bytes_per_second // MB} MB/s disk"
        text = f"Time on {summary.disk_name(run) if run.disk else capped}"
        text += f", {run.memory_cap_bytes // MB} MB of cache" if run.memory_cap_bytes else ""
    elif run.is_paired:
        text = "CPU time" if run.factor else "CPU time in page cache"
    elif run.workload.startswith("large"):
        text = "Time on the machine's own disk"
    if text and run.limit_factor:
        text += f", temp_file_limit {run.limit_factor:g} times the spill"
    if text and run.room_factor:
        text += f", free disk {run.room_factor:g} times the spill"
    if text and cell.baseline.method != BASELINE:
        text += f" (none fails; % of {cell.baseline.method})"
    return text


def _row(situation: str, kind: str, cells: list[Cell], label: str | None) -> Row:
    def spreads(column: str) -> dict[str, Spread]:
        found = {}
        for method in METHODS[1:]:
            pairs = [(c, a) for c in cells for a in (*c.runs, *c.over_limit) if a.method == method]
            percents = [cell.percent(arm, column) for cell, arm in pairs if arm.label == label]
            # A mean of the workloads that did not fail would flatter the method.
            if all(percents) and (values := [each.middle for each in percents if each]):
                found[method] = Spread(geometric_mean(values), min(values), max(values))
        return found

    def raw_spill(cell: Cell) -> float | None:
        if (run := cell.first).limit_factor and run.temp_file_limit_bytes:
            return run.connections * run.temp_file_limit_bytes / run.limit_factor
        if run.room_factor and run.free_bytes:
            return run.free_bytes / run.room_factor
        size = cell.value(cell.baseline, "temp_bytes")
        return size.middle if size else None

    times = spreads("cpu_seconds" if cells[0].first.is_paired else "wall_seconds")
    failed = {arm.method for cell in cells for arm in cell.over_limit if arm.label == label}
    spills, yardstick = list(map(raw_spill, cells)), cells[0].baseline
    assert yardstick
    return Row(situation, kind, spills, times, spreads("temp_bytes"), failed, yardstick.method)


def _cell(spread: Spread | None) -> str:
    if spread is None:
        return "-"
    middle, low, high = map(round, spread)
    return str(middle) if low == high else f"{middle} ({low}-{high})"
