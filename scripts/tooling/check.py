"""Lint and test the project and the series."""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tooling import autoconf, coverage, linters, mingw, round_trip, source, suites, variants
from tooling.build import PACKAGES_WITH_TAP, Build, Settings
from tooling.errors import UserError
from tooling.interrupt import check as check_for_interrupt
from tooling.layout import CHECK_BUILDDIR, PROJECT
from tooling.packages import ensure_packages
from tooling.process import run
from tooling.venv import ensure_venv

# Each part installs its own. Asking for those of the quick parts together means that a user
# who may not install them is given one command, and before anything is built.
_QUICK_PACKAGES = ("abigail-tools", "dpkg-dev", "libperl-critic-perl", "patch", "shellcheck")


class Session:
    """What the parts of one run share: a build, made when the first of them needs it."""

    def __init__(self, build: Build, origin: str | None, full: bool) -> None:
        self._build = build
        self._origin = origin
        self._succeeded: dict[str, bool] = {}
        extra = os.environ.get("PG_TEST_EXTRA", "")
        self.env = {"PG_TEST_EXTRA": f"{extra} tempfile_large".strip()} if full else {}

    def configured(self) -> Build:
        self._once("configuration", self._configure)
        return self._build

    def compiled(self) -> Build:
        self._once("build", self.configured().compile)
        return self._build

    def instrumented(self) -> Build:
        return variants.INSTRUMENTED.compiled(self.configured())

    def _configure(self) -> None:
        settings = self._build.settings()
        if settings is None or self._origin is not None:
            settings = replace(settings or Settings(debug=True), source=self._origin)
            self._build.configure(settings)
        else:
            self._build.refresh()
        if not settings.debug:
            print(f"note: {self._build.path} was configured without --debug")
        if settings.options.get("tap_tests") == "disabled":
            print(f"note: {self._build.path} skips the TAP tests; run ./configure to have them")

    def _once(self, name: str, step: Callable[[], None]) -> None:
        if name not in self._succeeded:
            self._succeeded[name] = False
            step()
            self._succeeded[name] = True
        if not self._succeeded[name]:
            raise UserError(f"not run, because the {name} failed")


class Part(NamedTuple):
    name: str
    summary: str
    run: Callable[[Session], object]


def _pytest(build: Build, *arguments: str, **env: str) -> None:
    env.update(TEST_BUILDDIR=str(build.path), TEST_BINDIR=str(build.bindir))
    run([linters.python_tool("pytest"), "--quiet", *arguments], cwd=PROJECT, env=env)


def _test(build: Build, *names: str, **env: str) -> None:
    _pytest(build, "--capture=no", *(f"tests/server/{name}.py" for name in names), **env)


def _test_tpcds(session: Session) -> None:
    ensure_venv("check", ["duckdb-extension-tpcds"])  # It brings the DuckDB that it was built for.
    _pytest(session.compiled(), "tests/tpcds/same_rows.py")


def _test_upgrade(session: Session) -> None:
    stock = variants.PARTIAL.compiled(session.compiled(), 0).bindir
    _test(session.compiled(), "upgrade", "crash_swap", TEST_STOCK_BINDIR=str(stock))


def _on_18(test: Callable[[Session], None]) -> Callable[[Session], None]:
    def part(session: Session) -> None:
        if source.tree_version(session.configured().upstream).major == 18:
            test(session)
        else:
            print("note: skipped, since the source is not PostgreSQL 18")

    return part


def _with_each_method(name: str, what: str, test: Callable[[Build, str], None]) -> list[Part]:
    def part(method: str) -> Part:
        return Part(
            f"{name}-{method}", f"{what} with {method}", lambda s: test(s.compiled(), method)
        )

    return [part(method) for method in ("lz4", "zstd", "auto")]


def _variant_part(variant: variants.Variant) -> Part:
    def test(session: Session) -> None:
        suites.run_series(variant.compiled(session.configured()), {**session.env, **variant.env})

    return Part(variant.name, variant.summary, test)


QUICK_PARTS = (
    Part("ruff", "style and layout of the Python", lambda _: linters.ruff()),
    Part("mypy", "types in scripts/ and tests/server/", lambda _: linters.mypy()),
    Part("shellcheck", "the shell scripts", lambda _: linters.shellcheck()),
    Part("series", "scripts/series check", lambda _: run([PROJECT / "scripts/series", "check"])),
    Part(
        "no-fuzz", "dpkg-source takes 18's form", _on_18(lambda s: linters.no_fuzz(s.configured()))
    ),
    Part("perlcritic", "the series' Perl", lambda s: linters.perlcritic(s.configured())),
    Part("pgindent", "layout of the series' C", lambda s: linters.pgindent(s.configured())),
    Part("build", "compile, with warnings as errors", Session.compiled),
    Part("abi", "18's structs keep their layout", _on_18(lambda s: _test(s.compiled(), "abi"))),
    Part("scripts", "the tests of the scripts", lambda s: _pytest(s.compiled(), "tests")),
    Part("suites", "the series' test suites", lambda s: suites.run_series(s.compiled(), s.env)),
    *_with_each_method("regress", "the main regression suite", suites.run_regression),
)
SLOW_PARTS = (
    Part("sgml", "validity of the manual", lambda s: linters.sgml(s.configured())),
    Part("postgres", "all of PostgreSQL's suites", lambda s: suites.run_all(s.compiled(), s.env)),
    Part("make", "the suites under make; headers", lambda s: autoconf.check(s.configured(), s.env)),
    *_with_each_method("contrib", "isolation, subscription and contrib", suites.run_forced),
    Part("tpcds", "TPC-DS's queries give the same rows under every method", _test_tpcds),
    *map(_variant_part, variants.VARIANTS),
    Part("coverage", "95% of the new lines run", lambda s: coverage.check(s.instrumented(), s.env)),
    Part(
        "valgrind", "the tests in SQL and of auto", lambda s: suites.run_valgrind(s.instrumented())
    ),
    Part("upgrade", "a cluster, from stock to patched and back", _test_upgrade),
    Part("packages", "Debian's packages, likewise", lambda _: round_trip.check()),
    Part("each-patch", "every patch passes", lambda s: variants.each_patch(s.configured())),
    Part("aarch64", "the NEON code, under qemu", lambda s: _test(s.configured(), "aarch64")),
    Part("mingw", "a build for Windows; Core's tests in Wine", lambda s: mingw.check(s.compiled())),
    Part("fuzz", "20 minutes of libFuzzer on the decoder", lambda s: _test(s.compiled(), "fuzz")),
)
PARTS = QUICK_PARTS + SLOW_PARTS


def select_parts(names: Sequence[str], full: bool) -> Sequence[Part]:
    """The named parts in their usual order, or the default ones."""
    known = [part.name for part in PARTS]
    if unknown := [name for name in names if name not in known]:
        raise UserError(f'there is no part "{unknown[0]}"; the parts are {", ".join(known)}')
    if names:
        return [part for part in PARTS if part.name in names]
    return PARTS if full else QUICK_PARTS


def run_parts(parts: Sequence[Part], session: Session) -> int:
    """Run every part, whatever became of the others; return the exit status."""
    report = []
    failed = 0
    for part in parts:
        print(f"\n=== {part.name}: {part.summary}", flush=True)
        started = time.monotonic()
        verdict = "ok"
        try:
            part.run(session)
        except (UserError, OSError) as error:
            check_for_interrupt()  # An error in clean-up can have taken its place.
            sys.stdout.flush()
            print(f"{part.name}: {error}", file=sys.stderr)
            verdict = "FAILED"
            failed += 1
        report.append(f"{part.name:14}{verdict:7}{time.monotonic() - started:5.0f} s")
    print("", *report, f"{len(parts) - failed} passed, {failed} failed", sep="\n")
    return 1 if failed else 0


def _parser() -> argparse.ArgumentParser:
    listing = (f"  {p.name:14}{p.summary}{' (--full)' if p in SLOW_PARTS else ''}" for p in PARTS)
    parser = argparse.ArgumentParser(
        prog="scripts/check",
        description=__doc__,
        epilog="\n".join(["parts:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="run only these parts")
    add("--full", action="store_true", help="add the slow parts, and the suites' long tests")
    source.add_option(parser, "as for ./configure (default: as the build has, or download 18)")
    reuse = "a new one gets --debug, an existing one keeps its options (default: build-check/)"
    add("--builddir", type=Path, default=CHECK_BUILDDIR, metavar="DIR", help=reuse)
    return parser


def main() -> int:
    args = _parser().parse_intermixed_args()
    parts = select_parts(args.parts, args.full)
    build = Build(args.builddir)
    build.validate(Settings(source=args.source))
    if not args.parts:
        ensure_packages([*PACKAGES_WITH_TAP, *_QUICK_PACKAGES])
    return run_parts(parts, Session(build, args.source, args.full))
