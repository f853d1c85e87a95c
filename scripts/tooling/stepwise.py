"""Builds of PostgreSQL with only the first few patches, or none."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from tooling import patched, suites
from tooling.build import Build, Settings
from tooling.patch import Patch, read_patches
from tooling.variants import QUICK_OPTIONS


class PartialBuild(Build):
    """A build, inside the directory of another, of as many patches as it is told."""

    def __init__(self, main: Build) -> None:
        super().__init__(main.path / "variants" / "stepwise")
        self._main = main

    @property
    def patches(self) -> Path:
        return self.path.with_name("stepwise-patches")

    def compile_with(self, patches: Sequence[Patch]) -> None:
        shutil.rmtree(self.patches, ignore_errors=True)
        self.patches.mkdir(parents=True)
        for patch in patches:
            shutil.copy(self._main.patches / patch.name, self.patches)
        self.configure(Settings(str(self._main.upstream), debug=True, options=QUICK_OPTIONS))
        self.compile()

    def _patch(self, pristine: Path) -> None:
        patched.update(pristine, self.patches, self.source, allow_none=True)


def check_each_patch(main: Build) -> None:
    """Build after every patch, and run the SQL tests and the TAP tests that it touches."""
    series = read_patches(main.patches)
    build = PartialBuild(main)
    for count, patch in enumerate(series, start=1):
        print(f"\n--- {patch.name}", flush=True)
        build.compile_with(series[:count])
        touched = [Path(diff.path) for diff in patch.files]
        tests = [
            f"{suite}/{name}"
            for suite, directory in suites.series_suites(series[:count]).items()
            for name in ("regress", *(p.stem for p in touched if _is_tap_test(p, directory)))
        ]
        suites.run_named(build, tests)


def _is_tap_test(path: Path, directory: Path) -> bool:
    return path.parent == directory / "t" and path.suffix == ".pl"
