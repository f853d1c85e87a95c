"""Plain-text tables, narrow enough for a mail."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from statistics import geometric_mean

from bench.reports import summary
from bench.reports.results import CONTROL, Result
from bench.reports.summary import Arm, Cell, Section, span
from bench.units import format_size, three_digits

_WIDTH = 72
_MISSING = "-"
_NOTABLE_LOAD = 0.2  # CPUs
_TRUSTED_ERROR = 2  # Percent


def render(results: Sequence[Result]) -> str:
    """The thread's grid for its own workload, else a table of path and method."""
    sections = summary.sections(results)
    blocks = []
    for section in sections:
        blocks.append(paragraph(f"{section.title}. {_spill(section)}"))
        if section.is_paired:
            blocks += _paired(section)
        else:
            blocks += _grid(section) if section.is_grid else [_paths(section)]
            blocks += _time_limits(section, sections)
        blocks += map(paragraph, filter(None, [_legend(section), *_warnings(section)]))
    return "\n\n".join(blocks) + "\n"


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, _WIDTH, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
    )


def _spill(section: Section) -> str:
    first = section.cells[0]
    sizes = [s.middle for c in section.cells if (s := c.value(section.baseline, "temp_bytes"))]
    # A query that outlasts a neighbour's visit spills many times over.
    if not sizes or first.first.neighbour_to_seconds:
        return ""
    low, high = min(sizes), max(sizes)
    text = f"Uncompressed, a run spills {span(format_size(low), format_size(high))}"
    if cap := first.first.memory_cap_bytes:
        text += f", {span(f'{low / cap:.1f}', f'{high / cap:.1f}')} times the free memory"
    if section.is_grid and (counts := [run.batches for run in section.runs if run.batches]):
        text += f". The join has {span(min(counts), max(counts))} batches"
    return text + "."


def _legend(section: Section) -> str:
    base = "the uncompressed"
    if section.baseline and len(section.builds) > 1:
        base = f"{summary.build_name(section.baseline.build)}'s uncompressed"
    if section.is_paired:
        return (
            f"Means of {section.run_count()}, in which all columns ran at once on one CPU; "
            f"percentages are of {base} run. A/A is that against itself, and shows the error. "
            f"+/-: the furthest that a round lay from its mean, relatively. {section.glossary()}"
        )
    return (
        f"Medians of {section.run_count()}; percentages are of {base} median; in parentheses, "
        "the fastest and slowest run. ~: the runs overlap with the uncompressed ones, so the "
        f"spread is too wide to tell a difference; see --paired. {section.glossary()}"
    )


def _warnings(section: Section) -> Iterator[str]:
    yield summary.file_system_warning(section.runs[0].file_system)
    loads = [load for run in section.runs if (load := run.other_load or 0) > _NOTABLE_LOAD]
    if loads:
        yield (
            f"Warning: other work on the machine took up to {max(loads):.1f} CPUs during "
            f"{len(loads)} of the {len(section.runs)} runs."
        )
    if not section.is_paired and any(len(r) < 3 for c in section.cells for r in c.runs.values()):
        yield "Warning: fewer than 3 runs do not show the spread."
    for arm in (arm for arm in section.arms if arm.method == CONTROL):
        controls = [cell.percent(arm, "cpu_seconds") for cell in section.cells]
        if any(abs(each.middle - 100) > _TRUSTED_ERROR for each in controls if each):
            yield f"Warning: an A/A figure is off by more than {_TRUSTED_ERROR}%; add --runs."


def _seconds(cell: Cell, arm: Arm, column: str) -> str:
    if arm in cell.over_limit:
        return "fails"
    if arm != cell.baseline and (percent := cell.percent(arm, column)):
        if cell.first.paired_queries is not None:
            return f"{percent.middle:.1f}%"
        return f"{'~' if cell.is_unclear(arm, column) else ''}{percent.middle:.0f}%"
    value = cell.value(arm, column)
    return f"{three_digits(value.middle)} s" if value else _MISSING


def _time(cell: Cell, arm: Arm) -> list[str]:
    """The time, and its spread."""
    spread = ""
    if percent := cell.percent(arm, "wall_seconds"):
        spread = f"({percent.low:.0f}-{percent.high:.0f})"
    elif value := cell.value(arm, "wall_seconds"):
        spread = f"({three_digits(value.low)}-{three_digits(value.high)})"
    return [_seconds(cell, arm, "wall_seconds"), spread]


def _bytes(cell: Cell, arm: Arm, column: str) -> str:
    if arm != cell.baseline and (percent := cell.percent(arm, column)):
        # Show how little is left of repetitive data, and how little random data grows.
        is_extreme = percent.middle < 2 or 99 < percent.middle < 101
        return f"{percent.middle:.{2 if is_extreme else 0}f}%"
    return _size(cell, arm, column)


def _size(cell: Cell, arm: Arm, column: str) -> str:
    value = cell.value(arm, column)
    return format_size(value.middle) if value else _MISSING


def aligned(rows: Sequence[Sequence[str]], left: Sequence[int] = ()) -> list[str]:
    """Align columns to the right, but for the given ones, which hug their neighbour."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return [
        "".join(
            f" {text:<{width}}" if position in left else f"  {text:>{width}}"
            for position, (text, width) in enumerate(zip(row, widths))
        ).rstrip()
        for row in rows
    ]


def _by_build(section: Section, title: str, control: bool = False) -> list[tuple[str, list[Arm]]]:
    """A title and the columns for each build, since all would not fit side by side."""
    arms = [arm for arm in section.arms if control or arm.method != CONTROL]
    return [
        (
            title + (f": {summary.build_name(build)}" if len(section.builds) > 1 else ""),
            [arm for arm in arms if arm.build == build],
        )
        for build in section.builds
    ]


def _tables(
    section: Section, title: str, show: Callable[[Cell, Arm], list[str]], limited: bool = True
) -> list[str]:
    """A row for each cell, and for each arm the one or two columns that `show` gives."""
    keys = [[""], *([label] for label in section.labels())]
    if section.is_grid:
        firsts = [cell.first for cell in section.cells]
        keys = [["d", "w"], *([str(r.duplicates or _MISSING), str(r.connections)] for r in firsts)]
    blocks = []
    for heading, arms in _by_build(section, title):
        body = [[text for arm in arms for text in show(cell, arm)] for cell in section.cells]
        width = len(body[0]) // len(arms)
        header = [text for arm in arms for text in (arm.method, "")[:width]]
        rows = [key + row for key, row in zip(keys, [header, *body])]
        rows[1:] = [
            r for r, c in zip(rows[1:], section.cells) if limited or not c.first.limit_factor
        ]
        left = [] if section.is_grid else [0]
        left += range(len(keys[0]) + 1, len(rows[0]), 2) if width == 2 else ()
        blocks.append("\n".join([heading, *aligned(rows, left)]))
    return blocks


def _file_sizes(section: Section) -> list[str]:
    return _tables(
        section, "Size of the temporary files", lambda c, a: [_bytes(c, a, "temp_bytes")]
    )


def _grid(section: Section) -> list[str]:
    return [
        *_tables(section, "Time", _time),
        *_tables(section, "Server CPU time", lambda c, arm: [_seconds(c, arm, "cpu_seconds")]),
        *_file_sizes(section),
    ]


def _paired(section: Section) -> list[str]:
    blocks = []
    for heading, arms in _by_build(section, "CPU time of a query", control=True):
        rows = [["", "batches", *(section.name(arm).split()[-1] for arm in arms), "+/-"]]
        labelled = zip(section.labels(), section.cells)
        for _, group in groupby(labelled, lambda each: each[1].first.limit_factor):
            labels, cells = zip(*group)
            percents = [[cell.percent(arm, "cpu_seconds") for arm in arms] for cell in cells]
            for label, cell, known in zip(labels, cells, percents):
                errors = [
                    100 * max(p.high / p.middle - 1, 1 - p.low / p.middle) for p in known if p
                ]
                times = [_seconds(cell, arm, "cpu_seconds") for arm in arms]
                rows.append(
                    [label, cell.batches, *times, f"{max(errors):.1f}%" if any(errors) else ""]
                )
            if (
                len(cells) > 2 - (not cells[0].first.limit_factor)
                and len({cell.baseline for cell in cells}) == 1
            ):
                means = [
                    f"{geometric_mean(p.middle for p in column if p):.1f}%"
                    if arm != cells[0].baseline and all(column)
                    else ""
                    for arm, column in zip(arms, zip(*percents))
                ]
                rows.append(["geometric mean", "", *means, ""])
        blocks.append("\n".join([heading, *aligned(rows, left=[0])]))
    peak = "peak_memory_bytes_per_connection"
    blocks += _file_sizes(section)
    if not all(cell.first.limit_factor for cell in section.cells):
        blocks += _tables(section, "Peak memory", lambda c, a: [_size(c, a, peak)], limited=False)
    return [*blocks, paragraph(summary.data_sizes(section))]


def _time_limits(section: Section, sections: Sequence[Section]) -> list[str]:
    def show(cell: Cell, arm: Arm) -> list[str]:
        limit, time = summary.time_limit(cell, arm, sections), cell.value(arm, "wall_seconds")
        if limit and time:
            return [f"{three_digits(limit)} s", f"({time.middle / limit:.1f})"]
        return [_MISSING, ""]

    if not any(show(cell, arm)[1] for cell in section.cells for arm in section.arms):
        return []
    title = "Limit: max(uncapped time, bytes moved / bandwidth), and (time / limit)"
    return _tables(section, title, show)


def _paths(section: Section) -> str:
    rows = [["", "time", "", "CPU", "written", "peak space", "peak memory"]]
    rows += [
        [
            section.name(arm),
            *_time(cell, arm),
            _seconds(cell, arm, "cpu_seconds"),
            _bytes(cell, arm, "written_bytes"),
            _bytes(cell, arm, "peak_temp_bytes_per_connection"),
            _size(cell, arm, "peak_memory_bytes_per_connection"),
        ]
        for cell in section.cells
        for arm in section.arms
    ]
    table = iter(aligned(rows, left=[2]))
    lines = [next(table)]
    for cell in section.cells:
        batches = cell.batches and f"{cell.batches} batches"
        heading = filter(None, [summary.label(cell.first), summary.data_size(cell.first), batches])
        lines += [paragraph(", ".join(heading)), *(next(table) for _ in section.arms)]
    return "\n".join(lines)
