"""Write all that the documentation draws from doc/results/*.csv."""

import argparse
import re
from pathlib import Path

from bench.reports import figures, tables
from bench.reports.results import read_results
from tooling.contents import read_parts
from tooling.errors import UserError, run_program
from tooling.layout import PATCHES_18, PROJECT
from tooling.patch import read_patches
from tooling.venv import enter_benchmark_venv

_PROGRAM = "scripts/figures"
_CHART = "headline.png"
_GENERATED = re.compile(rf"(?s)(<!-- From here, {_PROGRAM} writes\. -->\n).*(<!-- Up to here)")


def texts(project: Path) -> dict[Path, str]:
    """What each text file should hold."""
    files = (project / figures.DIRECTORY).glob("*.csv")
    wanted = {path.with_suffix(".txt"): tables.render(read_results(path)) for path in files}
    series = figures.of_series(project)
    parts = [
        f"### Through {name}\n\n{table.markdown()}"
        for name in read_parts(project, read_patches(project / PATCHES_18))
        if (table := figures.of_part(project, name))
    ]
    for name, block in (
        ("README.md", series.markdown() if series else ""),
        ("doc/results.md", "\n\n".join(parts) or "The parts have not been measured."),
    ):
        text = (project / name).read_text("utf-8")
        if not (marks := _GENERATED.search(text)):
            raise UserError(f"{name} has lost the comments that mark the place of its figures")
        wanted[project / name] = f"{text[: marks.end(1)]}\n{block}\n\n{text[marks.start(2) :]}"
    return wanted


def main() -> None:
    argparse.ArgumentParser(prog=_PROGRAM, description=__doc__).parse_args()
    enter_benchmark_venv("bench.reports.publish")
    from bench.reports import chart  # Its library is not there until the environment is.

    for path, text in texts(PROJECT).items():
        path.write_text(text, "utf-8")
    if series := figures.of_series(PROJECT):
        chart.draw_headline(series).savefig(PROJECT / figures.DIRECTORY / _CHART, dpi=110)


if __name__ == "__main__":
    run_program(_PROGRAM, main)
