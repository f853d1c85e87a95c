"""The entry point: check everything that can be checked, then build, then run."""

from __future__ import annotations

import io
import sys
import time
from dataclasses import replace
from pathlib import Path

from bench import workloads
from bench.options import PROGRAM, Options, parse
from bench.reports import output, tables
from bench.reports.results import read_results
from bench.running import preflight
from bench.workloads import forms
from bench.workloads.model import Case, Dataset
from bench.workloads.queryfile import read_queries
from tooling.build import ensure_built
from tooling.errors import run_program
from tooling.venv import enter_benchmark_venv


def _report(path: Path, directory: Path | None) -> None:
    results = read_results(path / output.RESULTS if path.is_dir() else path)
    if directory:
        output.check_free(directory, [output.TABLE, output.CHART])
        output.write_report(directory, results)
    print(tables.render(results), end="")


def _cases(options: Options) -> list[Case]:
    if options.queries:
        queries = read_queries(options.queries).items()
        return [Case(Dataset(), forms.any_query(name, text, {})) for name, text in queries]
    assert options.work_mem_kb is not None
    scales = (options.tpch_scale, options.real_scale)
    sizes = workloads.Sizes(options.rows, options.duplicates, *scales, options.work_mem_kb)
    return workloads.select(options.workloads, sizes)


def _benchmark(options: Options) -> None:
    from bench.running import benchmark  # Its libraries are not there until the environment is.

    directory = options.output or Path("results", time.strftime("%Y%m%d-%H%M%S"))
    output.check_free(directory, [output.RESULTS, output.RECORD, output.TABLE, output.CHART])
    parts = [(part, _cases(part)) for part in options.parts()]
    if not options.server:
        for part in parts:
            preflight.check(*part)
        builds = options.builds or [(None, ensure_built())]
        parts = [(replace(part, builds=builds), cases) for part, cases in parts]
    benchmark.run(parts, directory)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # The locale may not have a query's name.
    options = parse(sys.argv[1:])
    if options.output or not options.report:  # A table alone needs no library.
        enter_benchmark_venv("bench")
    if options.report:
        _report(options.report, options.output)
    else:
        _benchmark(options)


if __name__ == "__main__":
    run_program(PROGRAM, main)
