"""The headline figures, for the README and the cover letters, from doc/results/*.csv."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from bench.reports import summary
from bench.reports.results import METHODS, Result, read_results
from bench.reports.summary import Spread
from bench.reports.tables import aligned, paragraph
from bench.units import MB

DIRECTORY = "doc/results"
_SERIES = ("real.csv", "tpch.csv", "batches.csv", "decode.csv", "disk.csv")
_PARTS = "parts*.csv"
REAL = "real data"
_REAL = "(flights|gcide|manual)"
# A workload is of the first kind that it matches.
_KINDS = {
    REAL: rf"{_REAL}-(join|cte|window|sort|index|aggregate)",
    "replication": r".*-(decode|apply)",
    "TPC-H": r"tpch-.*",
    "join of md5 text": r"hashjoin(-\d+)?",
    "random bytes": r"bytea-.*",
}
# These tell Tapes from Core.
_KINDS_IN_PARTS = {
    "real joins, CTEs": rf"{_REAL}-(join|cte|window)",
    "real sorts, aggregates": rf"{_REAL}-(sort|index|aggregate)",
    **_KINDS,
}


@dataclass(frozen=True)
class Figures:
    caption: str
    percents: dict[str, dict[str, dict[str, Spread]]]
    """By measure, kind of data, and method: the geometric mean, best and worst of the workloads."""

    def rows(self) -> list[list[str]]:
        """A header; then for each measure its title alone, and a row for each kind of data."""
        everything = [each for kinds in self.percents.values() for each in kinds.values()]
        methods = [method for method in METHODS if any(method in each for each in everything)]
        rows = [["", *methods]]
        for measure, kinds in self.percents.items():
            rows.append([measure])
            rows += [[kind, *(_cell(each.get(m)) for m in methods)] for kind, each in kinds.items()]
        return rows

    def plain(self) -> str:
        rows = self.rows()
        lines = iter(aligned([[f" {r[0]}", *r[1:]] for r in rows if len(r) > 1], left=[0]))
        table = (next(lines) if len(row) > 1 else row[0] for row in rows)
        return "\n".join([paragraph(self.caption), "", *table])

    def markdown(self) -> str:
        header, *rows = self.rows()
        rows = [row if len(row) > 1 else [f"**{row[0]}**", *[""] * len(header[1:])] for row in rows]
        table = (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
        return "\n".join([paragraph(self.caption), "", *table])


def of_series(project: Path) -> Figures | None:
    """The whole series against its own uncompressed runs; None if there are no results."""
    paths = (project / DIRECTORY / name for name in _SERIES)
    return _figures(filter(Path.exists, paths), None)


def of_part(project: Path, part: str) -> Figures | None:
    """The build that is labelled with a part's name, against the one labelled "stock"."""
    paths = sorted((project / DIRECTORY).glob(_PARTS), key=lambda path: path.stem)
    return _figures(paths, part.lower())


def _figures(paths: Iterable[Path], label: str | None) -> Figures | None:
    found: dict[tuple[str, str, str], list[float]] = {}
    processors = set()
    baseline, kinds = ("stock", _KINDS_IN_PARTS) if label else (None, _KINDS)
    for section in (each for path in paths for each in summary.sections(read_results(path))):
        if not section.baseline or section.baseline.build[0] != baseline:
            continue
        arms = [arm for arm in section.arms if arm.build[0] == label and arm.method in METHODS[1:]]
        for cell in section.cells:
            kind = next((k for k, v in kinds.items() if re.fullmatch(v, cell.first.workload)), None)
            kind = None if cell.first.limit_factor else kind
            for measure, column in _measures(cell.first).items():
                for arm in arms:
                    if kind and (percent := cell.percent(arm, column)):
                        found.setdefault((measure, kind, arm.method), []).append(percent.middle)
                        processors.add(_processor(cell.first))

    percents: dict[str, dict[str, dict[str, Spread]]] = {}
    for (measure, kind, method), values in found.items():
        spread = Spread(geometric_mean(values), min(values), max(values))
        percents.setdefault(measure, {}).setdefault(kind, {})[method] = spread
    caption = (
        f"As % of {'an unpatched server' if label else 'uncompressed'}: geometric mean "
        f"(best-worst) of the workloads, on {' and '.join(sorted(processors))}."
    )
    return Figures(caption, percents) if percents else None


def _processor(run: Result) -> str:
    """The model alone. The number of CPUs says nothing of a paired run, which uses one."""
    return re.sub(r"^\d+ x |,.*", "", run.machine or "an unknown machine")


def _measures(run: Result) -> dict[str, str]:
    """Titles and columns. Wall-clock times in page cache are too noisy for a headline."""
    if run.paired_queries:
        return {"CPU time in page cache": "cpu_seconds", "Space in page cache": "temp_bytes"}
    if run.disk_cap_bytes_per_second and not run.neighbour_to_seconds:
        disk = f"a {run.disk_cap_bytes_per_second // MB} MB/s disk"
        return {f"Time on {disk}": "wall_seconds", f"Space on {disk}": "temp_bytes"}
    return {}


def _cell(spread: Spread | None) -> str:
    if spread is None:
        return "-"
    middle, low, high = map(round, spread)
    return str(middle) if low == high else f"{middle} ({low}-{high})"
