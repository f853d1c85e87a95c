"""Plain-text tables, narrow enough for a mail."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import geometric_mean

from bench.reports import summary
from bench.reports.results import BASELINE, CONTROL, Result
from bench.reports.summary import Arm, Cell, Section, span
from bench.units import format_size, three_digits

_WIDTH = 72
_NOTABLE_LOAD = 0.2  # CPUs
TRUSTED_ERROR = 2  # Percent
_WALL, _CPU, _LIMIT, _SIZE = "wall_seconds", "cpu_seconds", "limit_seconds", "temp_bytes"
_MEMORY = "peak_memory_bytes_per_connection"
# By column of results.csv: the title of a table of that measure, and of a column among others.
TITLES = {
    _WALL: ("Time", "time"),
    _LIMIT: ("Limit", "limit"),
    _CPU: ("Server CPU time", "CPU"),
    _SIZE: ("Size of the temporary files", "size"),
    "written_bytes": ("Bytes written", "written"),
    "peak_temp_bytes_per_connection": ("Peak space", "space"),
    _MEMORY: ("Peak memory", "memory"),
}


def render(results: Sequence[Result]) -> str:
    """For the thread's grid and for paired runs, a table a measure; else one of them all."""
    blocks = []
    for section in summary.sections(results):
        blocks.append(paragraph(f"{section.title}. {_spill(section)}"))
        limit = [_LIMIT] if any(run.limit_seconds for run in section.runs) else []
        if section.is_paired or section.is_grid:
            columns = [_CPU, _SIZE, _MEMORY] if section.is_paired else [_WALL, *limit, _CPU, _SIZE]
            blocks += [
                _matrix(section, each, build) for each in columns for build in section.builds
            ]
        else:
            blocks.append(_listing(section, [_WALL, *limit, _CPU, *list(TITLES)[-3:]]))
        blocks += map(paragraph, [legend(section), *_warnings(section)])
    return "\n\n".join(filter(None, blocks)) + "\n"


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, _WIDTH, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
    )


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column to the left, the others to the right.  A row of one is a heading."""
    widths = [max(map(len, column)) for column in zip(*(row for row in rows if len(row) > 1))]
    return [
        "  ".join([f" {first:{widths[0]}}", *map(str.rjust, rest, widths[1:])]).rstrip()
        if rest
        else paragraph(first)
        for first, *rest in rows
    ]


def _show(cell: Cell, arm: Arm, column: str) -> str:
    """A percentage, or for the baseline the figure itself."""
    value, base = cell.value(arm, column), cell.value(cell.baseline, column)
    if not value:
        return "fails" if arm in cell.over_limit else "-"
    percent = cell.percent(arm, column)
    is_size = "_bytes" in column
    if not (percent and base) or arm == cell.baseline or column in (_LIMIT, _MEMORY):
        text = format_size(value.middle) if is_size else f"{three_digits(value.middle)} s"
    elif is_size:
        # Show how little is left of repetitive data, and how little random data grows.
        text = f"{percent.middle:.{2 if percent.middle < 2 or 99 < percent.middle < 101 else 0}f}%"
    elif cell.first.is_paired:
        text = f"{percent.middle:.1f}%"
    else:
        text = f"{'~' * cell.overlaps(arm, column)}{percent.middle:.0f}%"

    if column == _LIMIT and (time := cell.value(arm, _WALL)):
        return f"{text} ({time.middle / value.middle:.2f})"
    if column == _WALL and percent:
        return f"{text} ({percent.low:.0f}-{percent.high:.0f})"
    if column == _WALL:
        return f"{text} ({three_digits(value.low)}-{three_digits(value.high)})"
    return text


def _matrix(section: Section, column: str, build: str) -> str:
    """A row for each cell, and a column for each method of one build."""
    is_ratio = section.is_paired and column == _CPU
    arms = [a for a in section.arms if a.build == build and (is_ratio or a.method != CONTROL)]
    names = [arm.method.replace(CONTROL, CONTROL.upper()) for arm in arms]
    rows = [["", "batches", *names, "+/-"] if is_ratio else ["", *names]]
    for factor, group in groupby(section.cells.items(), lambda item: item[1].first.factor):
        cells = {} if factor and column == _MEMORY else dict(group)
        percents = [[cell.percent(arm, column) for arm in arms] for cell in cells.values()]
        for (label, cell), known in zip(cells.items(), percents):
            shown = [_show(cell, arm, column) for arm in arms]
            errors = [
                max(p.high - p.middle, p.middle - p.low) / p.middle for p in known if p and p.middle
            ]
            error = f"{max(errors):.1%}" if any(errors) else ""
            rows.append([label, cell.batches, *shown, error] if is_ratio else [label, *shown])
        baselines = {cell.baseline for cell in cells.values()}
        if is_ratio and len(cells) > (2 if factor else 1) and len(baselines) == 1:
            means = [
                f"{geometric_mean(p.middle for p in own if p):.1f}%"
                if all(own) and arm not in baselines
                else ""
                for arm, own in zip(arms, zip(*percents))
            ]
            rows.append(["geometric mean", "", *means, ""])
    title = TITLES[column][0] + (f": {build}" if len(section.builds) > 1 else "")
    return "\n".join([title, *aligned(rows)]) if rows[1:] else ""


def _listing(section: Section, columns: Sequence[str]) -> str:
    """A row for each cell and method, and a column for each measure."""
    rows = [["", *(TITLES[column][1] for column in columns)]]
    for cell in section.cells.values():
        batches = cell.batches and f"{cell.batches} batches"
        heading = [summary.label(cell.first), summary.data_size(cell.first, True), batches]
        rows.append([", ".join(filter(None, heading))])
        rows += [[section.name(a), *(_show(cell, a, c) for c in columns)] for a in section.arms]
    return "\n".join(aligned(rows))


def _spill(section: Section) -> str:
    first = section.runs[0]
    sizes = [s.middle for c in section.cells.values() if (s := c.value(section.baseline, _SIZE))]
    # A query that outlasts a neighbour's visit spills many times over.
    if not any(sizes) or first.neighbour_to_seconds:
        return ""
    text = f"Uncompressed, a run spills {span(sizes, format_size)}"
    if cap := first.memory_cap_bytes:
        text += f", {span(sizes, lambda size: f'{size / cap:.1f}')} times the free memory"
    if section.is_grid and (batches := span(run.batches for run in section.runs)):
        text += f". The join has {batches} batches"
    return text + "."


def legend(section: Section) -> str:
    runs, cells = section.runs, section.cells.values()
    count = span(len(own) for cell in cells for own in cell.runs.values()) or "0"
    count += (" round" if section.is_paired else " run") + "s" * (count != "1")
    whose = f"{section.baseline.build}'s" if section.baseline and section.builds[1:] else "the"
    if section.is_paired:
        text = "".join(
            f"{', '.join(dict.fromkeys(run.workload for run in own))}: {size}. "
            for size, own in summary.grouped(runs, summary.data_size).items()
        ) + (
            f"Means of {count}, in which all columns ran at once on one CPU; percentages are of "
            f"{whose} uncompressed run. A/A is that against itself, and shows the error. "
            "+/-: the furthest that a round lay from its mean, relatively."
        )
    else:
        text = (
            f"Medians of {count}; percentages are of {whose} uncompressed median; in parentheses, "
            "the fastest and slowest run. ~: the runs overlap with the uncompressed ones, so the "
            "spread is too wide to tell a difference; see --paired. w: concurrent connections."
        )
    names = [run.workload for run in runs if run.duplicates]
    terms: dict[str, Sequence[object]] = {
        "w: connections of each column, dealt out to the CPUs alike.": [
            run.is_paired and run.connections > 1 for run in runs
        ],
        "d: repeats of each value.": names,
        "A grouped join keeps them together.": ["grouped" in name for name in names],
        "A join on id scatters them.": [re.search("hashjoin(?!-grouped)", n) for n in names],
        "Space and memory are peaks.": [not (section.is_paired or section.is_grid)],
        "Limit: the greater of the CPU time, spread over the CPUs, and the time that the disk "
        "was busy; after it, time / limit.": [run.limit_seconds for run in runs],
        "Nx: under a temp_file_limit of N times the raw spill.": [run.limit_factor for run in runs],
        "room Nx: on a tmpfs of N times the raw spill's peak.": [run.room_factor for run in runs],
        "Where none fails at that limit, the one in seconds is 100%.": [
            c.over_limit for c in cells
        ],
    }
    return " ".join([text, *(term for term, uses in terms.items() if any(uses))])


def file_system_warning(description: str | None) -> str:
    if not re.search(r"^zfs|[ ,]compress(?![\w-]*=(no|off))", description or ""):
        return ""
    return (
        f"Warning: this file system may compress by itself ({description}), so that "
        f"{BASELINE} is compressed too, and sizes are not those on the disk."
    )


def _warnings(section: Section) -> Iterator[str]:
    cells = section.cells.values()
    yield file_system_warning(section.runs[0].file_system)
    if loads := [load for run in section.runs if (load := run.other_load or 0) > _NOTABLE_LOAD]:
        yield (
            f"Warning: other work on the machine took up to {max(loads):.1f} CPUs during "
            f"{len(loads)} of the {len(section.runs)} runs."
        )
    if not section.is_paired and any(len(own) < 3 for cell in cells for own in cell.runs.values()):
        yield "Warning: fewer than 3 runs do not show the spread."
    controls = [c.percent(arm, _CPU) for c in cells for arm in c.runs if arm.method == CONTROL]
    if any(abs(each.middle - 100) > TRUSTED_ERROR for each in controls if each):
        yield f"Warning: an A/A figure is off by more than {TRUSTED_ERROR}%; add --runs."
