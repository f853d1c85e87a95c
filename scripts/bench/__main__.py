"""The entry point: check everything that can be checked, then build, then run."""

from __future__ import annotations

import io
import sys
from pathlib import Path

from bench import interrupt, libraries, output, preflight, tables, tpch, workloads
from bench.datasets import UserTables
from bench.model import Case
from bench.options import PROGRAM, Options, parse
from bench.progress import say
from bench.queryfile import read_queries
from bench.results import read_results
from tooling.build import ensure_built
from tooling.errors import report_errors


def _report(path: Path, directory: Path | None) -> None:
    results = read_results(path / output.RESULTS if path.is_dir() else path)
    if directory:
        output.check_free(directory, [output.TABLE, output.CHART])
        output.write_report(directory, results)
    print(tables.render(results), end="")


def _cases(options: Options) -> list[Case]:
    if options.queries:
        queries = read_queries(options.queries)
        return workloads.query_cases(UserTables(), queries, options.work_mem_kb, settings={})
    assert options.work_mem_kb is not None
    sizes = workloads.Sizes(
        options.rows, options.duplicates, options.tpch_scale, options.work_mem_kb
    )
    return workloads.select(options.workloads, sizes)


def _benchmark(options: Options) -> None:
    directory = options.output or output.default_directory()
    output.check_free(directory, [output.RESULTS, output.RECORD, output.TABLE, output.CHART])
    cases = _cases(options)
    bindir = None
    if not options.server:
        preflight.check(options, cases)
        bindir = options.bindir or ensure_built()

    libraries.require("psycopg")
    libraries.require("matplotlib")
    if any(isinstance(case.dataset, tpch.TpchTables) for case in cases):
        tpch.generator()
    from bench import benchmark

    interrupt.install()
    benchmark.run(options, cases, bindir, directory)


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # The locale may not have a query's name.
    options = parse(sys.argv[1:])
    try:
        if options.report:
            _report(options.report, options.output)
        else:
            _benchmark(options)
    except interrupt.Interrupted as interruption:
        say(f"{PROGRAM}: interrupted by {interruption}")
        return 128 + interruption.signum
    return 0


if __name__ == "__main__":
    sys.exit(report_errors(PROGRAM, main))
