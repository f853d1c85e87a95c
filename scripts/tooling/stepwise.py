"""Builds of PostgreSQL with only the first few patches, or none."""

from __future__ import annotations

from pathlib import Path

from tooling import suites
from tooling.build import Build, Settings
from tooling.variants import QUICK_OPTIONS


def partial_build(main: Build, patches: int) -> Build:
    """Build the first few patches, inside the directory of another build."""
    build = Build(main.path / "variants" / "stepwise")
    build.configure(
        Settings(str(main.upstream), debug=True, options=QUICK_OPTIONS, patches=patches)
    )
    build.compile()
    return build


def check_each_patch(main: Build) -> None:
    """Build after every patch, and run the SQL tests and the TAP tests that it touches."""
    series = main.series
    for count, patch in enumerate(series, start=1):
        print(f"\n--- {patch.name}", flush=True)
        build = partial_build(main, count)
        scripts = [path for path in map(Path, patch.diffs) if path.match("t/*.pl")]
        tests = [
            f"{suite}/{name}"
            for suite, directory in suites.series_suites(series[:count]).items()
            for name in ("regress", *(p.stem for p in scripts if p.parents[1] == directory))
        ]
        suites.run_named(build, tests)
