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

from tooling import (
    coverage,
    debian_source,
    linters,
    round_trip,
    series,
    source,
    stepwise,
    suites,
    variants,
)
from tooling.build import PACKAGES_WITH_TAP, Build, Settings
from tooling.errors import UserError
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


def _is_18(session: Session) -> bool:
    is_18 = source.tree_version(session.configured().upstream).major == 18
    if not is_18:
        print("note: skipped, since the source is not PostgreSQL 18")
    return is_18


def _check_no_fuzz(session: Session) -> None:
    if _is_18(session):
        debian_source.check_no_fuzz(session.configured().upstream)


def _test_abi(session: Session) -> None:
    if _is_18(session):
        _test(session.compiled(), "abi")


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
    Part("series", "scripts/series check", lambda _: series.check(PROJECT)),
    Part("no-fuzz", "patches/18 applies as dpkg-source applies it", _check_no_fuzz),
    Part("perlcritic", "the series' Perl", lambda s: linters.perlcritic(s.configured())),
    Part("pgindent", "layout of the series' C", lambda s: linters.pgindent(s.configured())),
    Part("build", "compile, with warnings as errors", Session.compiled),
    Part("abi", "on 18, installed structs keep their layout", _test_abi),
    Part("scripts", "the tests of the scripts", lambda s: _pytest(s.compiled(), "tests")),
    Part("suites", "the series' test suites", lambda s: suites.run_series(s.compiled(), s.env)),
    *_with_each_method("regress", "the main regression suite", suites.run_regression),
)
SLOW_PARTS = (
    Part("sgml", "validity of the manual", lambda s: linters.sgml(s.configured())),
    Part("postgres", "all of PostgreSQL's suites", lambda s: suites.run_all(s.compiled(), s.env)),
    Part(
        "make",
        "the series' suites under autoconf and make, and headerscheck",
        lambda s: suites.run_series_with_make(s.configured(), s.env),
    ),
    *_with_each_method("contrib", "isolation, subscription and contrib", suites.run_forced),
    Part("tpcds", "TPC-DS's queries give the same rows under every method", _test_tpcds),
    *map(_variant_part, variants.VARIANTS),
    Part(
        "coverage",
        "the suites execute 95% of the new lines",
        lambda s: coverage.check(variants.INSTRUMENTED.compiled(s.configured()), s.env),
    ),
    Part(
        "valgrind",
        "the series' SQL tests, and those of auto, under Valgrind",
        lambda s: suites.run_under_valgrind(variants.INSTRUMENTED.compiled(s.configured())),
    ),
    Part("upgrade", "a cluster, from stock to patched and back", _test_upgrade),
    Part("packages", "Debian's packages, likewise", lambda _: round_trip.check()),
    Part("each-patch", "every patch builds and passes", lambda s: stepwise.check(s.configured())),
    Part("aarch64", "the NEON code, under qemu", lambda s: _test(s.configured(), "aarch64")),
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
    parser.add_argument("parts", nargs="*", metavar="PART", help="run only these parts")
    parser.add_argument(
        "--full", action="store_true", help="add the slow parts, and the suites' long tests"
    )
    source.add_option(parser, "as for ./configure (default: as the build has, or download 18)")
    parser.add_argument(
        "--builddir",
        type=Path,
        default=CHECK_BUILDDIR,
        metavar="DIR",
        help="a new one is configured with --debug, an existing one keeps its options "
        "(default: build-check/)",
    )
    return parser


def main() -> int:
    args = _parser().parse_intermixed_args()
    parts = select_parts(args.parts, args.full)
    build = Build(args.builddir)
    build.validate(Settings(source=args.source))
    if not args.parts:
        ensure_packages([*PACKAGES_WITH_TAP, *_QUICK_PACKAGES])
    return run_parts(parts, Session(build, args.source, args.full))
