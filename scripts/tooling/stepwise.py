"""Each patch builds and passes its tests with only those before it."""

from tooling import suites
from tooling.build import Build
from tooling.variants import PARTIAL


def check(main: Build) -> None:
    """Build after every patch, and run the SQL tests and the TAP tests that it touches."""
    series = main.series
    for count, patch in enumerate(series, start=1):
        print(f"\n--- {patch.name}", flush=True)
        build = PARTIAL.compiled(main, count)
        sql_tests = [f"{suite}/regress" for suite in suites.series_suites(series[:count])]
        suites.run_named(build, sql_tests + suites.tap_tests([patch]))
