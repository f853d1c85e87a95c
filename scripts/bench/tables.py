"""Plain-text tables, narrow enough for a mail."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from bench import summary
from bench.results import BASELINE, Result
from bench.summary import Cell
from bench.units import format_size, three_digits

WIDTH = 72

_MISSING = "-"


def render(results: Sequence[Result]) -> str:
    """The thread's grid for its own workload, else a table of path and method."""
    methods = summary.methods(results)
    is_thread = {run.workload for run in results} == {"hashjoin"}

    sections: dict[str, list[Cell]] = {}
    every_cell = summary.cells(results)
    for cell in every_cell:
        title = summary.limits(cell.first)
        if is_thread:
            title = ", ".join(filter(None, ["hash join", summary.data_size(cell.first), title]))
        sections.setdefault(title, []).append(cell)

    blocks = []
    for title, cells in sections.items():
        blocks.append(_paragraph(f"{title[0].upper()}{title[1:]}. {_spill(cells)}"))
        blocks += _grid(cells, methods) if is_thread else [_paths(cells, methods)]
        blocks += _time_limits(cells, methods, every_cell)
        blocks.append(_paragraph(_legend(cells)))
    return "\n\n".join(blocks) + "\n"


def _paragraph(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_on_hyphens=False)


def _range(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def _spill(cells: Sequence[Cell]) -> str:
    sizes = [size.median for cell in cells if (size := cell.value(BASELINE, "temp_bytes"))]
    # A query that outlasts a neighbour's visit spills many times over.
    if not sizes or cells[0].first.neighbour_to_seconds:
        return ""
    low, high = min(sizes), max(sizes)
    text = f"Uncompressed, a run spills {_range(format_size(low), format_size(high))}"
    if cap := cells[0].first.memory_cap_bytes:
        text += f", {_range(f'{low / cap:.1f}', f'{high / cap:.1f}')} times the free memory"
    return text + "."


def _legend(cells: Sequence[Cell]) -> str:
    counts = [len(runs) for cell in cells for runs in cell.runs.values()]
    runs = _range(str(min(counts)), str(max(counts))) + (" runs" if max(counts) > 1 else " run")
    duplicates = "d: repeats of each value; " if any(c.first.duplicates for c in cells) else ""
    return (
        f"Medians of {runs}; percentages are of the uncompressed median; in parentheses, "
        f"the fastest and slowest run. {duplicates}w: concurrent connections."
    )


def _percent(value: float) -> str:
    return f"{value:.0f}%"


def _seconds(cell: Cell, method: str, column: str) -> str:
    if method != BASELINE and (percent := cell.percent(method, column)):
        return _percent(percent.median)
    value = cell.value(method, column)
    return f"{three_digits(value.median)} s" if value else _MISSING


def _spread(cell: Cell, method: str) -> str:
    if percent := cell.percent(method, "wall_seconds"):
        return f"({percent.low:.0f}-{percent.high:.0f})"
    value = cell.value(method, "wall_seconds")
    return f"({three_digits(value.low)}-{three_digits(value.high)})" if value else ""


def _bytes(cell: Cell, method: str, column: str) -> str:
    if method != BASELINE and (percent := cell.percent(method, column)):
        # Show how little is left of repetitive data, and how little random data grows.
        is_extreme = percent.median < 2 or 99 < percent.median < 101
        return f"{percent.median:.2f}%" if is_extreme else _percent(percent.median)
    return _size(cell, method, column)


def _size(cell: Cell, method: str, column: str) -> str:
    value = cell.value(method, column)
    return format_size(value.median) if value else _MISSING


def _aligned(rows: Sequence[Sequence[str]], left: Sequence[int] = ()) -> list[str]:
    """Align columns to the right, but for the given ones, which hug their neighbour."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return [
        "".join(
            f" {text:<{width}}" if position in left else f"  {text:>{width}}"
            for position, (text, width) in enumerate(zip(row, widths))
        ).rstrip()
        for row in rows
    ]


def _grid(cells: Sequence[Cell], methods: Sequence[str]) -> list[str]:
    times = [["d", "w", *(text for method in methods for text in (method, ""))]]
    cpu = [["d", "w", *methods]]
    sizes = [["d", "w", *methods]]
    for cell in cells:
        key = [str(cell.first.duplicates or _MISSING), str(cell.first.connections)]
        pairs = [(_seconds(cell, m, "wall_seconds"), _spread(cell, m)) for m in methods]
        times.append([*key, *(text for pair in pairs for text in pair)])
        cpu.append([*key, *(_seconds(cell, method, "cpu_seconds") for method in methods)])
        sizes.append([*key, *(_bytes(cell, method, "temp_bytes") for method in methods)])
    return [
        "\n".join(["Time", *_aligned(times, left=range(3, len(times[0]), 2))]),
        "\n".join(["Server CPU time", *_aligned(cpu)]),
        "\n".join(["Size of the temporary files", *_aligned(sizes)]),
    ]


def _time_limits(
    cells: Sequence[Cell], methods: Sequence[str], every_cell: Sequence[Cell]
) -> list[str]:
    rows = [["", *(text for method in methods for text in (method, ""))]]
    for cell in cells:
        row = [summary.label(cell.first).removeprefix("hashjoin ")]
        for method in methods:
            limit = summary.time_limit(cell, method, every_cell)
            time = cell.value(method, "wall_seconds")
            if limit and time:
                row += [f"{three_digits(limit)} s", f"({time.median / limit:.1f})"]
            else:
                row += [_MISSING, ""]
        if any(row[2::2]):
            rows.append(row)
    title = "Limit: max(uncapped time, bytes moved / bandwidth), and (time / limit)"
    table = _aligned(rows, left=range(2, len(rows[0]), 2))
    return ["\n".join([title, *table])] if len(rows) > 1 else []


def _paths(cells: Sequence[Cell], methods: Sequence[str]) -> str:
    rows = [["", "time", "", "CPU", "written", "peak space", "peak memory"]]
    for cell in cells:
        rows += [
            [
                method,
                _seconds(cell, method, "wall_seconds"),
                _spread(cell, method),
                _seconds(cell, method, "cpu_seconds"),
                _bytes(cell, method, "written_bytes"),
                _bytes(cell, method, "peak_temp_bytes_per_connection"),
                _size(cell, method, "peak_memory_bytes_per_connection"),
            ]
            for method in methods
        ]
    aligned = iter(_aligned(rows, left=[2]))
    lines = [next(aligned)]
    for cell in cells:
        heading = filter(None, [summary.label(cell.first), summary.data_size(cell.first)])
        lines += [_paragraph(", ".join(heading)), *(next(aligned) for _ in methods)]
    return "\n".join(lines)
