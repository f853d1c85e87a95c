"""Draw results as bars, with a panel for each measure."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from bench.reports import summary
from bench.reports.figures import REAL, Figures
from bench.reports.results import BASELINE, CONTROL, Result
from bench.reports.summary import Cell, Section

# Column, title, and the unit for when there is nothing to compare with.
_PANELS = (
    ("wall_seconds", "Time", "seconds"),
    ("cpu_seconds", "Server CPU time", "seconds"),
    ("written_bytes", "Bytes written", "bytes"),
)
# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = {"lz4": "#0072b2", "zstd": "#e69f00", "auto": "#009e73"}
_GREYS = {BASELINE: "#999999", CONTROL: "#cccccc"}
_HATCHES = ("", "////", "....", "xxxx")  # One for each build.
_LABEL_WIDTH = 28
_CAPTION_WIDTH = 125


def draw(results: Sequence[Result]) -> Figure:
    sections = summary.sections(results)
    heights = [2.2 + len(each.cells) * (0.12 + 0.11 * len(each.arms)) for each in sections]
    figure = Figure(figsize=(11, sum(heights)), layout="constrained")
    parts = figure.subfigures(len(sections), squeeze=False, height_ratios=heights)
    for part, section in zip(parts.flat, sections):
        _draw_section(part, section)
    return figure


def draw_headline(figures: Figures) -> Figure:
    """Real data alone: time beside space, and a row for each kind of storage."""
    measures = {title: kinds[REAL] for title, kinds in figures.percents.items() if REAL in kinds}
    figure = Figure(figsize=(9, 1 + 0.8 * len(measures)), layout="constrained")
    panels = figure.subplots(len(measures) // 2, 2, sharex="col")
    for axes, (title, bars) in zip(panels.flat, measures.items()):
        for method, (middle, low, high) in bars.items():
            errors = [[abs(middle - low)], [abs(high - middle)]]
            axes.barh(f"{method}: {middle:.0f}%", middle, xerr=errors, color=_COLOURS[method])
        axes.axvline(100, color="black", linewidth=0.8, linestyle="--")
        axes.set_title(title, loc="left")
        axes.set_ylim(len(bars) - 0.5, -0.5)
        axes.xaxis.set_major_formatter("{x:.0f}%")
        axes.tick_params(labelbottom=True)
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle("Queries that spill real data, against no compression: shorter is better")
    caption = (
        "Bars and numbers: the mean. Lines: the best query to the worst. Dashes: uncompressed."
    )
    figure.supxlabel(caption, size=10)
    return figure


def _draw_section(figure: Any, section: Section) -> None:
    measures = _PANELS[1:] if section.is_paired else _PANELS
    panels = figure.subplots(1, len(measures), sharey=True)
    for axes, (column, title, unit) in zip(panels, measures):
        _draw_bars(axes, section, column)
        axes.set(title=title, xlabel="% of uncompressed" if section.baseline else unit)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="x", alpha=0.3)
        axes.set_axisbelow(True)
        if section.baseline:
            axes.axvline(100, color="black", linewidth=0.8, linestyle="--")
        axes.set_xlim(0, max(axes.get_xlim()[1], 110 if section.baseline else 0))

    labels = [textwrap.fill(label, _LABEL_WIDTH, max_lines=3) for label in section.labels()]
    panels[0].set_yticks(range(len(labels)), labels, parse_math=False)
    panels[0].set_ylim(len(labels) - 0.5, -0.5)
    bars, names = panels[0].get_legend_handles_labels()
    legend = panels[-1].legend(bars, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    sizes = "" if section.is_grid else summary.data_sizes(section)
    middle = "mean" if section.is_paired else "median"
    caption = f"{sizes} Bars: the {middle} and range of {section.run_count()}. {section.glossary()}"
    figure.suptitle(textwrap.fill(section.title, 100), parse_math=False)
    figure.supxlabel(textwrap.fill(caption.strip(), _CAPTION_WIDTH), size=10, parse_math=False)


def _draw_bars(axes: Any, section: Section, column: str) -> None:
    thickness = 0.8 / len(section.arms)
    measure = Cell.percent if section.baseline else Cell.value
    for slot, arm in enumerate(section.arms):
        bars = {
            row - 0.4 + (slot + 0.5) * thickness: spread
            for row, cell in enumerate(section.cells)
            if (spread := measure(cell, arm, column))
        }
        if bars:
            errors = ((abs(s.middle - s.low), abs(s.high - s.middle)) for s in bars.values())
            axes.barh(
                list(bars),
                [spread.middle for spread in bars.values()],
                thickness,
                xerr=list(zip(*errors)),
                error_kw={"linewidth": 0.8},
                color={**_COLOURS, **_GREYS}.get(arm.method, "#cc79a7"),
                hatch=_HATCHES[section.builds.index(arm.build) % len(_HATCHES)],
                label=section.name(arm),
            )
