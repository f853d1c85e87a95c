"""The text of a cover letter: a file of letters/, with its $fields filled in."""

from __future__ import annotations

import re
from itertools import product
from pathlib import Path
from string import Template

from bench.reports import figures
from bench.reports.results import METHODS, read_results
from bench.reports.summary import Arm, Cell, Section, grouped, sections, span
from bench.reports.tables import aligned, paragraph
from bench.units import format_size
from tooling.contents import FIX, parts_of_form
from tooling.errors import UserError
from tooling.layout import LETTERS, PATCHES_MASTER

BLANK = "*** {} HERE ***"
"""What the sender has to fill in, marked as in git's own letters."""

_PAGE_LINES = 65
_ONE_PAGE = (FIX, "Core")  # The letters through other parts may take two.
_MAX_COLUMNS = 76
_THREAD = f"{figures.DIRECTORY}/thread.csv"
_REAL = f"{figures.DIRECTORY}/real.csv"


def compose(project: Path, part: str, benchmark: str, with_fix: bool = True) -> str:
    """The subject and body for the mail that ends with a part. Fails unless fit to send."""
    parts = list(parts_of_form(project, PATCHES_MASTER))
    is_whole = part == parts[-1]
    path = project / LETTERS / ("series.txt" if is_whole else f"{part.lower()}.txt")
    if not path.exists():
        path = path.with_name("other.txt")
    table = figures.of_series(project) if is_whole else figures.of_part(project, part)
    whole = figures.of_part(project, "all")
    label = None if is_whole else part.lower()
    fix = "The bug fixes at the head of the series have a thread of their own."
    try:
        text = Template(path.read_text("utf-8")).substitute(
            benchmark=benchmark,
            figures=table.plain() if table else "",
            whole=whole.table() if whole else BLANK.format("THE WHOLE SERIES"),
            thread=_thread(project / _THREAD) or BLANK.format(f"THE TABLE OF {_THREAD}"),
            memory=_extra_memory(project, label) or BLANK.format("MEMORY"),
            raw=_raw_frames(project / _REAL) or BLANK.format(f"THE JOINS OF {_REAL}"),
            fix=fix if with_fix and FIX in parts else "",
        )
    except (KeyError, ValueError) as error:
        raise UserError(f"{path} has an unknown field; write $$ for a $: {error}") from error
    text = re.sub(r"\n{3,}", "\n\n", text).rstrip()

    lines, limit = text.split("\n"), _PAGE_LINES * (1 if part in _ONE_PAGE else 2)
    problems = [
        f"line {number} has {width} columns; the limit is {_MAX_COLUMNS}: {line}"
        for number, line in enumerate(lines, start=1)
        if (width := len(line.expandtabs())) > _MAX_COLUMNS and "://" not in line
    ]
    if len(lines) < 3 or not lines[0].strip() or lines[1].strip():
        problems.append("it must start with a subject on one line, and then a blank line")
    if len(lines) > limit:
        problems.append(f"it has {len(lines)} lines; the limit is {limit}")
    if problems:
        raise UserError(f"{path} is not fit to send, through {part}", problems)
    return text


def _thread(path: Path) -> str:
    """The table of the list's thread, for each set of conditions: time by d and w."""

    def table(section: Section) -> str:
        arms = [arm for arm in section.arms if arm.method in METHODS]
        rows = [["", *(arm.method for arm in arms)]]
        for duplicates in grouped(section.runs, lambda run: run.duplicates):
            own = [cell for cell in section.cells.values() if cell.first.duplicates == duplicates]
            texts = (" / ".join(_time(cell, arm).rjust(4) for cell in own) for arm in arms)
            rows.append([f"d={duplicates}", *texts])
        widths = " / ".join(grouped(section.runs, lambda run: str(run.connections)))
        spills = span((r.temp_bytes for r in section.runs if r.method == "none"), format_size)
        count = max(run.run for run in section.runs)
        runs = f"median of {count} runs" if count > 1 else "one run"
        title = re.sub(r"; build \w+", "", section.title)
        caption = f"{title}; spills {spills}; {runs}; w = {widths}:"
        return "\n".join([paragraph(caption), *aligned(rows)])

    return "\n\n".join(map(table, sections(read_results(path)))) if path.exists() else ""


def _time(cell: Cell, arm: Arm) -> str:
    column = "cpu_seconds" if cell.first.is_paired else "wall_seconds"
    if arm == cell.baseline and (seconds := cell.value(arm, column)):
        return f"{seconds.middle:.1f}s" if seconds.middle < 10 else f"{seconds.middle:.0f}s"
    percent = cell.percent(arm, column)
    is_noise = not cell.first.is_paired and cell.overlaps(arm, column)
    return f"{'~' * is_noise}{percent.middle:.0f}" if percent else "-"


def _extra_memory(project: Path, label: str | None) -> str:
    """The most that a part, or the series, took beyond an uncompressed run."""
    extra, peak = [], "peak_memory_bytes_per_connection"
    for path in figures.files(project, label):
        for section in sections(read_results(path)):
            arms = [a for a in section.arms if a.label == label and a.method != "none"]
            for cell, arm in product(section.cells.values(), arms):
                if (own := cell.value(arm, peak)) and (stock := cell.value(cell.baseline, peak)):
                    extra.append(own.middle - stock.middle)
    return format_size(max(0, *extra)) if extra else ""


def _raw_frames(path: Path) -> str:
    """The CPU time of the joins that auto left all but uncompressed."""
    times = []
    for section in sections(read_results(path)) if path.exists() else ():
        arms = [arm for arm in section.arms if arm.method == "auto"]
        for cell, arm in product(section.cells.values(), arms):
            size, time = cell.percent(arm, "temp_bytes"), cell.percent(arm, "cpu_seconds")
            if cell.first.workload.endswith("-join") and size and time and size.middle > 99:
                times.append(time.middle)
    return span(times, "{:.0f}%".format)
