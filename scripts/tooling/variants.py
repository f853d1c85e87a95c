"""Other ways to build the series, each in a directory of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tooling import suites
from tooling.build import Build, Settings
from tooling.packages import ensure_packages

# Assertions and warnings as errors stay; the rest would only make the build slower.
_QUICK_OPTIONS = {"auto_features": "disabled", "debug": "false", "optimization": "0"}


class Variant(NamedTuple):
    name: str
    summary: str
    options: dict[str, str]
    compiler: str | None = None
    packages: Sequence[str] = ()
    env: Mapping[str, str] = {}

    def compiled(self, main: Build, patches: int | None = None) -> Build:
        """Build this variant of the PostgreSQL that `main` has, inside its directory."""
        ensure_packages(self.packages)
        build = Build(main.path / "variants" / self.name)
        settings = Settings(str(main.upstream), debug=True, options=_QUICK_OPTIONS | self.options)
        build.configure(replace(settings, compiler=self.compiler, patches=patches))
        build.compile()
        return build


def _clang(name: str, summary: str, **options: str) -> Variant:
    return Variant(name, f"clang, {summary}", options, compiler="clang", packages=["clang"])


VARIANTS = (
    _clang("no-libraries", "without lz4 and zstd", lz4="disabled", zstd="disabled"),
    _clang(
        "lz4-only",
        "lz4 alone, 1 kB blocks, EXEC_BACKEND",
        zstd="disabled",
        blocksize="1",
        c_args="-DEXEC_BACKEND",
    ),
    _clang("zstd-only", "zstd alone, 32 kB blocks", lz4="disabled", blocksize="32"),
    Variant(
        "32-bit",
        "gcc for i386, which also has no vector code",
        {"pkg_config_path": "/usr/lib/i386-linux-gnu/pkgconfig"},
        compiler="i686-linux-gnu-gcc",
        packages=["gcc-i686-linux-gnu", "libc6-dev:i386", "liblz4-dev:i386", "libzstd-dev:i386"],
    ),
    Variant(
        "sanitizers",
        "gcc with AddressSanitizer and UndefinedBehaviorSanitizer",
        {
            "b_sanitize": "address,undefined",
            "c_args": "-fno-sanitize-recover=all",
            "optimization": "g",  # Without it, the long tests outlast their time limit.
        },
        # PostgreSQL does not free at exit, and measures its stack by comparing addresses.
        env={"ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0"},
    ),
)

PARTIAL = Variant("stepwise", "for the first few patches, or none", {})
INSTRUMENTED = Variant(
    "instrumented",
    "for Valgrind and for coverage",
    {"b_coverage": "true", "c_args": "-DUSE_VALGRIND", "debug": "true", "optimization": "g"},
    compiler="gcc",
    packages=["valgrind"],
)


def each_patch(main: Build) -> None:
    """Build after every patch, and run the SQL tests and the TAP tests that it touches."""
    series = main.series
    for count, patch in enumerate(series, start=1):
        print(f"\n--- {patch.name}", flush=True)
        build = PARTIAL.compiled(main, count)
        sql_tests = [f"{suite}/regress" for suite in suites.series_suites(series[:count])]
        suites.run_named(build, sql_tests + suites.tap_tests([patch]))
