"""The frame benchmark's result, as plain text."""

from __future__ import annotations

from collections.abc import Mapping
from statistics import geometric_mean

from bench.units import MB
from framebench.measure import CODECS, Comparison, Figures

_NAME_WIDTH = 29
_CELL_WIDTH = 12


def _line(name: str, cells: list[str]) -> str:
    return name.ljust(_NAME_WIDTH) + "".join(cell.rjust(_CELL_WIDTH) for cell in cells) + "\n"


def _cell(figures: Figures) -> str:
    return f"{figures.ratio:.1%} {figures.speed / MB:4.0f}"


def render(results: Mapping[str, Mapping[str, Comparison]]) -> str:
    text = "Stored size as % of raw, and MB/s through encoding plus decoding\n\n"
    text += _line("", [title for codec in CODECS for title in (f"plain {codec}", codec)])
    for name, result in results.items():
        pairs = [(result[codec].plain, result[codec].series) for codec in CODECS]
        text += _line(name, [_cell(figures) for pair in pairs for figures in pair])

    text += "\n"
    for codec in CODECS:
        comparisons = [result[codec] for result in results.values()]
        sizes = [each.series.ratio / each.plain.ratio for each in comparisons]
        times = [each.plain.speed / each.series.speed for each in comparisons]
        text += (
            f"{codec}, geometric mean against plain: size {geometric_mean(sizes):.1%} "
            f"(worst {max(sizes):.1%}), time {geometric_mean(times):.0%}\n"
        )
    return text
