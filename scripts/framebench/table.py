"""The frame benchmark's result, as plain text."""

from collections.abc import Mapping
from statistics import geometric_mean

from bench.reports.tables import aligned
from bench.units import MB
from framebench.measure import CODECS, Figures


def render(results: Mapping[str, Mapping[str, Figures]]) -> str:
    rows = [["", *next(iter(results.values()))]]
    for name, result in results.items():
        rows.append([name, *(f"{x.ratio:.1%} {x.speed / MB:4.0f}" for x in result.values())])
    title = "Stored size as % of raw, and MB/s through encoding plus decoding"
    lines = [title, "", *aligned(rows, left=[0]), ""]
    for codec in CODECS:
        pairs = [(result[codec], result[f"plain {codec}"]) for result in results.values()]
        sizes = [ours.ratio / plain.ratio for ours, plain in pairs]
        times = [plain.speed / ours.speed for ours, plain in pairs]
        lines.append(
            f"{codec}, geometric mean against plain: size {geometric_mean(sizes):.1%} "
            f"(worst {max(sizes):.1%}), time {geometric_mean(times):.0%}"
        )
    return "\n".join(lines) + "\n"
