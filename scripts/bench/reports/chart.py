"""Draw figures as bars, with a panel for each measure."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from bench.reports import summary, tables
from bench.reports.results import BASELINE, CONTROL, Result
from bench.reports.summary import Cell, Section, Spread

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart, and greys.
_COLOURS = {"lz4": "#0072b2", "zstd": "#e69f00", "auto": "#009e73", BASELINE: ".6", CONTROL: ".8"}
_HATCHES = ("", "////", "....", "xxxx")  # One for each build.


class Chart(NamedTuple):
    title: str
    caption: str
    labels: Sequence[str]
    panels: Mapping[str, Mapping[str, Sequence[Spread | None]]]
    """By measure and by "[BUILD] METHOD", a bar for each label."""
    is_percent: bool = True


def of_results(results: Sequence[Result]) -> list[Chart]:
    return [_of_section(section) for section in summary.sections(results)]


def _of_section(section: Section) -> Chart:
    measure = Cell.percent if section.baseline else Cell.value
    panels = {
        tables.TITLES[column][0]: {
            section.name(arm): [measure(cell, arm, column) for cell in section.cells.values()]
            for arm in section.arms
        }
        for column in ("wall_seconds", "cpu_seconds", "written_bytes")[section.is_paired :]
    }
    sizes = "; ".join(summary.grouped(section.runs, summary.data_size)) + ". "
    caption = sizes * (not section.is_grid and not section.is_paired) + tables.legend(section)
    caption = f"Bars and lines: the middle and the range. {caption}"
    return Chart(section.title, caption, list(section.cells), panels, bool(section.baseline))


def draw(charts: Sequence[Chart]) -> Figure:
    from matplotlib.figure import Figure  # It is not there until the environment is.

    bars = [max(map(len, chart.panels.values())) for chart in charts]
    heights = [2.4 + len(chart.labels) * (0.12 + 0.11 * n) for chart, n in zip(charts, bars)]
    figure = Figure(figsize=(11, sum(heights)), layout="constrained")
    parts = figure.subfigures(len(charts), squeeze=False, height_ratios=heights)
    for part, chart in zip(parts.flat, charts):
        panels = part.subplots(1, len(chart.panels), sharey=True)
        for axes, (title, series) in zip(panels, chart.panels.items()):
            axes.set(title=title, xlabel="%" if chart.is_percent else "seconds or bytes")
            _draw_bars(axes, series, chart.is_percent)
        labels = [textwrap.fill(label, 34, max_lines=3) for label in chart.labels]
        panels[0].set_yticks(range(len(labels)), labels, parse_math=False)
        panels[0].set_ylim(len(labels) - 0.5, -0.5)
        entries = panels[0].get_legend_handles_labels()
        for text in panels[-1].legend(*entries, loc=(1.02, 0), frameon=False).get_texts():
            text.set_parse_math(False)
        part.suptitle(textwrap.fill(chart.title, 100), parse_math=False)
        part.supxlabel(textwrap.fill(chart.caption, 135), size=9, parse_math=False)
    return figure


def _draw_bars(axes: Any, series: Mapping[str, Sequence[Spread | None]], is_percent: bool) -> None:
    thickness = 0.8 / len(series)
    builds = list(dict.fromkeys(name.rpartition(" ")[0] for name in series))
    for slot, (name, spreads) in enumerate(series.items()):
        build, _, method = name.rpartition(" ")
        if bars := {row - 0.4 + (slot + 0.5) * thickness: s for row, s in enumerate(spreads) if s}:
            errors = ((abs(s.middle - s.low), abs(s.high - s.middle)) for s in bars.values())
            axes.barh(
                list(bars),
                [spread.middle for spread in bars.values()],
                thickness,
                xerr=list(zip(*errors)),
                error_kw={"linewidth": 0.8},
                color=_COLOURS.get(method, "#cc79a7"),
                hatch=_HATCHES[builds.index(build) % len(_HATCHES)],
                label=name,
            )
    axes.spines[["top", "right"]].set_visible(False)
    if is_percent:
        axes.axvline(100, color="black", linewidth=0.8, linestyle="--")
        axes.set_xlim(0, max(axes.get_xlim()[1], 110))
