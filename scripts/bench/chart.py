"""Draw the results as bars: a row for each cell, a panel for each measure."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from bench import summary
from bench.results import BASELINE, Result
from bench.summary import Cell

# Column, title, and the unit for when there is nothing to compare with.
_PANELS = (
    ("wall_seconds", "Time", "seconds"),
    ("cpu_seconds", "Server CPU time", "seconds"),
    ("written_bytes", "Bytes written", "bytes"),
)
# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9")


def draw(results: Sequence[Result], path: Path) -> None:
    cells = summary.cells(results)
    methods = summary.methods(results)
    relative = BASELINE in methods and len(methods) > 1
    if relative:
        methods.remove(BASELINE)

    height = 1.8 + len(cells) * (0.1 + 0.16 * len(methods))
    figure = Figure(figsize=(11, height), layout="constrained")
    panels = figure.subplots(1, len(_PANELS), sharey=True)
    for axes, (column, title, unit) in zip(panels, _PANELS):
        _draw_bars(axes, cells, methods, column, relative)
        axes.set_title(title)
        axes.set_xlabel("% of uncompressed" if relative else unit)
        axes.set_xlim(left=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="x", alpha=0.3)
        axes.set_axisbelow(True)
        if relative:
            axes.axvline(100, color="black", linewidth=0.8, linestyle="--")

    panels[0].set_yticks(range(len(cells)), _labels(cells), parse_math=False)
    panels[0].set_ylim(len(cells) - 0.5, -0.5)
    panels[-1].legend(
        *panels[0].get_legend_handles_labels(),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
    )
    limits = {summary.limits(cell.first) for cell in cells}
    conditions = f", {limits.pop()}" if len(limits) == 1 else ""
    figure.suptitle(f"temp_file_compression{conditions} (median, and range of the runs)")
    with path.open("xb") as file:
        figure.savefig(file, format="png", dpi=110)


def _draw_bars(
    axes: Any, cells: Sequence[Cell], methods: Sequence[str], column: str, relative: bool
) -> None:
    thickness = 0.8 / len(methods)
    measure = Cell.percent if relative else Cell.value
    for slot, method in enumerate(methods):
        bars = {
            row - 0.4 + (slot + 0.5) * thickness: spread
            for row, cell in enumerate(cells)
            if (spread := measure(cell, method, column))
        }
        if bars:
            axes.barh(
                list(bars),
                [spread.median for spread in bars.values()],
                thickness,
                xerr=list(zip(*((s.median - s.low, s.high - s.median) for s in bars.values()))),
                error_kw={"linewidth": 0.8},
                color=_COLOURS[slot % len(_COLOURS)],
                label=method,
            )


def _labels(cells: Sequence[Cell]) -> list[str]:
    """The shortest labels that tell the cells apart."""
    labels = [summary.label(cell.first) for cell in cells]
    for detail in (summary.data_size, summary.limits):
        details = [detail(cell.first) for cell in cells]
        if len(set(labels)) < len(labels) and len(set(details)) > 1:
            labels = [f"{label}\n{text}" for label, text in zip(labels, details)]
    return labels
