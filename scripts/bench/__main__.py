"""The entry point."""

import io
import sys

from bench import options
from bench.reports import output, tables
from bench.reports.results import read_results
from tooling.errors import run_program
from tooling.venv import enter_benchmark_venv


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # The locale may not have a query's name.
    parts = options.parts(sys.argv[1:])
    report, directory = parts[0].report, parts[0].output
    if directory or not report:  # A table alone needs no library.
        enter_benchmark_venv("bench")
    if not report:
        from bench.running import benchmark

        benchmark.run(parts)
        return
    results = read_results(report / output.RESULTS if report.is_dir() else report)
    if directory:
        output.check_free(directory, [output.TABLE, output.CHART])
        output.write_report(directory, results)
    print(tables.render(results), end="")


if __name__ == "__main__":
    run_program(options.PROGRAM, main)
