"""Write all that the documentation draws from doc/results/*.csv."""

import argparse
import re
from pathlib import Path

from bench.reports import chart, figures, tables
from bench.reports.results import read_results
from tooling.errors import UserError, run_program
from tooling.layout import PROJECT
from tooling.venv import enter_benchmark_venv

_PROGRAM = "scripts/figures"
_GENERATED = re.compile(rf"(?s)(<!-- From here, {_PROGRAM} writes\. -->\n).*(<!-- Up to here)")


def texts(project: Path) -> dict[Path, str]:
    """What each text file should hold."""
    files = sorted((project / figures.DIRECTORY).glob("*.csv"), key=lambda path: path.stem)
    wanted = {path.with_suffix(".txt"): tables.render(read_results(path)) for path in files}
    text = (project / "README.md").read_text("utf-8")
    if not (marks := _GENERATED.search(text)):
        raise UserError("README.md has lost the comments that mark the place of its figures")
    series = figures.of_series(project)
    block = series.markdown() if series else ""
    wanted[project / "README.md"] = f"{text[: marks.end(1)]}\n{block}\n\n{text[marks.start(2) :]}"
    return wanted


def main() -> None:
    argparse.ArgumentParser(prog=_PROGRAM, description=__doc__).parse_args()
    enter_benchmark_venv("bench.reports.publish")
    for path, text in texts(PROJECT).items():
        path.write_text(text, "utf-8")
    if series := figures.of_series(PROJECT):
        chart.draw([series.chart()]).savefig(PROJECT / figures.DIRECTORY / "headline.png", dpi=110)


if __name__ == "__main__":
    run_program(_PROGRAM, main)
