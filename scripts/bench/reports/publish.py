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
    results = {path: read_results(path) for path in files}
    wanted = {path.with_suffix(".txt"): tables.render(runs) for path, runs in results.items()}
    labels = (
        run.build or "" for path in files if path.match(figures.PARTS) for run in results[path]
    )
    parts = [
        f"### Through {label.capitalize()}\n\n{table.markdown()}"
        for label in dict.fromkeys(labels)
        if (table := figures.of_part(project, label))
    ]
    series = figures.of_series(project)
    blocks = {
        "README.md": series.markdown() if series else "",
        "doc/results.md": "\n\n".join(parts),
    }
    for name, block in blocks.items():
        text = (project / name).read_text("utf-8")
        if marks := _GENERATED.search(text):
            wanted[project / name] = f"{text[: marks.end(1)]}\n{block}\n\n{text[marks.start(2) :]}"
        elif name == "README.md":
            raise UserError(f"{name} has lost the comments that mark the place of its figures")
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
