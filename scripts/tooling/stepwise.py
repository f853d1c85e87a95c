"""Each patch builds and passes its tests with only those before it."""

from pathlib import Path

from tooling import suites
from tooling.build import Build
from tooling.variants import PARTIAL


def check(main: Build) -> None:
    """Build after every patch, and run the SQL tests and the TAP tests that it touches."""
    series = main.series
    for count, patch in enumerate(series, start=1):
        print(f"\n--- {patch.name}", flush=True)
        build = PARTIAL.compiled(main, count)
        scripts = [path for path in map(Path, patch.diffs) if path.match("t/*.pl")]
        tests = [
            f"{suite}/{name}"
            for suite, directory in suites.series_suites(series[:count]).items()
            for name in ("regress", *(p.stem for p in scripts if p.parents[1] == directory))
        ]
        suites.run_named(build, tests)
