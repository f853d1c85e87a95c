"""Running PostgreSQL's test suites on a compiled build, never as root."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling.build import Build
from tooling.errors import UserError
from tooling.patch import Patch, side, touched
from tooling.process import run, succeeds
from tooling.setting import SETTING
from tooling.unprivileged import is_reachable, lent, run_unprivileged

# All that the tests write to in PostgreSQL's build directory.
_WRITABLE = ("meson-logs", "portlock", "testrun", "tmp_install")
_SUITE_NAME = re.compile(r"^tests \+= \{\s*'name': '([^']+)'", re.MULTILINE)
_SMALL = "PG_TEST_SMALL_FILESYSTEM"


def series_suites(series: Sequence[Patch]) -> dict[str, Path]:
    """The meson suites that the series adds, with the directory of each."""
    return {
        name: Path(path).parent
        for patch in series
        for path, diff in patch.diffs.items()
        if path.endswith("/meson.build")
        for name in _SUITE_NAME.findall(side(diff, "+"))
    }


def tap_tests(patches: Sequence[Patch]) -> list[str]:
    """The TAP tests that patches add or change, with names like "test_misc/002_tablespace"."""
    scripts = (path for path in map(Path, touched(patches)) if path.match("t/*.pl"))
    return [f"{path.parents[1].name}/{path.stem}" for path in scripts]


def run_series(build: Build, env: Mapping[str, str]) -> None:
    """Run the suites that the series adds, and its tests in PostgreSQL's own."""
    own = list(series_suites(build.series))
    guests = [test for test in tap_tests(build.series) if test.partition("/")[0] not in own]
    if not (own or guests):
        raise UserError("the series adds no test")
    with _small_filesystem() as filesystem:
        _meson_test(build, _by_suite(["setup", *own]), {**env, **filesystem})
        if guests:
            _meson_test(build, guests, {**env, **filesystem})


def run_named(build: Build, tests: Sequence[str]) -> None:
    """Run tests with names like "test_tempfile/regress"."""
    if tests:  # Meson takes no names to mean all.
        _meson_test(build, ["--suite=setup"], {})
        _meson_test(build, tests, {})


def run_all(build: Build, env: Mapping[str, str]) -> None:
    """Run every suite of the patched PostgreSQL."""
    # The tests of ecpg's preprocessor write beside their sources.
    with lent(build.source / "src/interfaces/ecpg/preproc/t"):
        _meson_test(build, [], env)


def run_forced(build: Build, method: str) -> None:
    """Run the isolation, subscription and contrib suites with `method` as the default."""
    contrib = (build.source / "contrib").glob("*/meson.build")
    names = sorted(name for path in contrib for name in _SUITE_NAME.findall(path.read_text()))
    _meson_test(build, _by_suite(["setup", "isolation", "subscription", *names]), _forcing(method))


def run_valgrind(build: Build) -> None:
    """Run the SQL tests, and those of auto, on a server that Valgrind stops at any complaint."""
    _meson_test(build, ["--suite=setup"], {})
    (server,) = (build.pg.resolve() / "tmp_install").glob("**/bin/postgres")
    real = server.rename(server.with_name("postgres.real"))
    valgrind = [
        *("valgrind", "--quiet", "--exit-on-first-error=yes", "--error-exitcode=128"),
        f"--suppressions={build.source.resolve() / 'src/tools/valgrind.supp'}",
        str(real),
    ]
    try:
        server.write_text(f'#!/bin/sh\nexec {shlex.join(valgrind)} "$@"\n')
        server.chmod(0o755)
        tests = [f"{suite}/regress" for suite in series_suites(build.series)]
        tests += [test for test in dict.fromkeys(tap_tests(build.series)) if test.endswith("_auto")]
        patience = {"PGCTLTIMEOUT": "600", "PG_TEST_TIMEOUT_DEFAULT": "1800"}
        # A build for coverage writes its counts beside the object files.
        with lent(build.pg.resolve()), _small_filesystem() as filesystem:
            _meson_test(build, ["--timeout-multiplier=10", *tests], {**patience, **filesystem})
    finally:
        real.replace(server)


def run_regression(build: Build, method: str) -> None:
    """Run the main regression suite with `method` as the default, and a test that it is so."""
    output = build.pg.resolve() / "testrun" / f"regress-{method}"
    _meson_test(build, ["--suite=setup"], {})
    probe = f"\\pset tuples_only on\n\\pset format unaligned\nSHOW {SETTING};\n"
    for kind, suffix, text in (("sql", "sql", probe), ("expected", "out", f"{probe}{method}\n")):
        (output / kind).mkdir(parents=True, exist_ok=True)
        (output / kind / f"method_in_force.{suffix}").write_text(text)
    # For files that are not in these directories, pg_regress falls back on its input directory.
    more = shlex.join([f"--outputdir={output}", f"--expecteddir={output}", "method_in_force"])
    _meson_test(build, ["regress/regress", f"--test-args={more}"], _forcing(method))


def _forcing(method: str) -> dict[str, str]:
    return {"PG_TEST_INITDB_EXTRA_OPTS": f"-c {SETTING}={method}"}


@contextmanager
def _small_filesystem() -> Iterator[dict[str, str]]:
    """Mount one that the tests can fill, if we may; yield the environment that tells them."""
    with TemporaryDirectory(dir="/tmp", prefix="postgresql-small-") as directory:
        mount = ["mount", "-t", "tmpfs", "-o", "size=16m,mode=1777", "tmpfs", directory]
        is_mounted = _SMALL not in os.environ and succeeds(mount)
        if not (is_mounted or _SMALL in os.environ):
            print(f"note: cannot mount a tmpfs and {_SMALL} is not set; no disk will be filled")
        try:
            yield {_SMALL: directory} if is_mounted else {}
        finally:
            if is_mounted:
                run(["umount", "--lazy", directory])


def _by_suite(names: Sequence[str]) -> list[str]:
    return [f"--suite={name}" for name in names]


def _meson_test(build: Build, selection: Sequence[str], env: Mapping[str, str]) -> None:
    if not is_reachable(pg := build.pg.resolve()):
        raise UserError(
            f"the tests cannot run as root, and other users can no longer reach {pg}; "
            f"delete {build.path} and run ./configure again"
        )
    with lent(*(pg / name for name in _WRITABLE)):
        command = ["meson", "test", "--no-rebuild", "--print-errorlogs", *selection]
        run_unprivileged(command, cwd=pg, env=env)
