"""Running PostgreSQL's test suites on a compiled build, never as root."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import mkdtemp

from tooling.build import Build, run_build_tool
from tooling.errors import UserError
from tooling.exported import added_files
from tooling.packages import ensure_packages
from tooling.patch import Patch, touched
from tooling.process import Command
from tooling.setting import SETTING
from tooling.small_filesystem import small_filesystem
from tooling.unprivileged import is_reachable, lent, run_unprivileged

# All that the tests write to in PostgreSQL's build directory.
_WRITABLE = ("meson-logs", "portlock", "testrun", "tmp_install")
_SUITE_NAME = re.compile(r"^tests \+= \{\s*'name': '([^']+)'", re.MULTILINE)
_AUTOCONF_OPTIONS = (
    "--quiet",
    "--enable-cassert",
    "--enable-injection-points",
    "--enable-tap-tests",
    "--with-lz4",
    "--with-zstd",
    "--with-perl",
    "--with-python",
    "CFLAGS=-Og",
)
# headerscheck compiles every header, also those of the optional parts.
_HEADER_PACKAGES = ("libperl-dev", "llvm-dev", "python3-dev")


def series_suites(series: Sequence[Patch]) -> dict[str, Path]:
    """The meson suites that the series adds, with the directory of each."""
    return {
        name: Path(path).parent
        for path, entry in added_files(series).items()
        if path.endswith("/meson.build")
        for name in _SUITE_NAME.findall(entry.content)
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
    with small_filesystem() as filesystem:
        _meson_test(build, _by_suite(["setup", *own]), {**env, **filesystem})
        if guests:
            _meson_test(build, guests, {**env, **filesystem})


def run_named(build: Build, tests: Sequence[str]) -> None:
    """Run tests with names like "test_tempfile/regress"."""
    if tests:  # Meson takes no names to mean all.
        _meson_test(build, _by_suite(["setup"]), {})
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
    env = {"PG_TEST_INITDB_EXTRA_OPTS": f"-c {SETTING}={method}"}
    _meson_test(build, _by_suite(["setup", "isolation", "subscription", *names]), env)


def run_under_valgrind(build: Build) -> None:
    """Run the SQL tests, and those of auto, on a server that Valgrind stops at any complaint."""
    _meson_test(build, _by_suite(["setup"]), {})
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
        tests.append("test_tempfile/007_auto")
        patience = {"PGCTLTIMEOUT": "600", "PG_TEST_TIMEOUT_DEFAULT": "1800"}
        # A build for coverage writes its counts beside the object files.
        with lent(build.pg.resolve()), small_filesystem() as filesystem:
            _meson_test(build, ["--timeout-multiplier=10", *tests], {**patience, **filesystem})
    finally:
        real.replace(server)


def run_regression(build: Build, method: str) -> None:
    """Run the main regression suite on a server that compresses with `method` by default.

    The command is taken from meson's, with one more test at its end,
    which fails unless the method is in force.
    """
    _meson_test(build, _by_suite(["setup"]), {})
    pg = build.pg.resolve()
    tests = json.loads((pg / "meson-info/intro-tests.json").read_text())
    (test,) = (test for test in tests if test["name"] == "regress/regress")

    output = pg / "testrun" / f"regress-{method}"
    shutil.rmtree(output, ignore_errors=True)
    probe = f"\\pset tuples_only on\n\\pset format unaligned\nSHOW {SETTING};\n"
    for name, text in (
        ("forced.conf", f"{SETTING} = {method}\n"),
        ("sql/method_in_force.sql", probe),
        ("expected/method_in_force.out", f"{probe}{method}\n"),
    ):
        (output / name).parent.mkdir(parents=True, exist_ok=True)
        (output / name).write_text(text)

    # Only the start of the command is the same in 18 and master. For files that are not
    # in the output directory, pg_regress falls back on its input directory.
    words = test["cmd"]
    command = [
        *words[words.index("--") + 1 : words.index("--outputdir")],
        f"--schedule={build.source.resolve() / 'src/test/regress/parallel_schedule'}",
        f"--outputdir={output}",
        f"--expecteddir={output}",
        f"--temp-instance={output / 'tmp_check'}",
        f"--temp-config={output / 'forced.conf'}",
        "method_in_force",
    ]
    path = os.pathsep.join([test["env"]["PATH"], os.defpath])
    try:
        _run_in_build(build, command, {**test["env"], "PATH": path})
    except UserError as error:
        raise UserError(f"the regression suite failed with {method}; see {output}") from error


def run_series_with_make(build: Build, env: Mapping[str, str]) -> None:
    """Build a copy of the patched source with autoconf and make; check its headers and suites."""
    ensure_packages(["make", *_HEADER_PACKAGES])
    directories = series_suites(build.series).values()
    # Not in the build directory: PostgreSQL's makefiles cannot cope with spaces in a path.
    tree = Path(mkdtemp(dir="/var/tmp", prefix="postgresql-make-"))
    try:
        shutil.copytree(build.source, tree, dirs_exist_ok=True)
        compiler = ["CC=ccache cc"] if shutil.which("ccache") and "CC" not in os.environ else []
        run_build_tool(["./configure", *_AUTOCONF_OPTIONS, *compiler], tree)
        run_build_tool(["make", "--silent", f"--jobs={os.cpu_count() or 1}"], tree)
        run_build_tool(["make", "--silent", "headerscheck"], tree)
        with lent(tree):
            for directory in directories:
                run_unprivileged(["make", "--silent", "check"], cwd=tree / directory, env=env)
    except UserError as error:
        raise UserError(f"{error}\nThe build and its logs are kept in {tree}") from error
    except KeyboardInterrupt:
        shutil.rmtree(tree)
        raise
    shutil.rmtree(tree)


def _by_suite(names: Sequence[str]) -> list[str]:
    return [f"--suite={name}" for name in names]


def _meson_test(build: Build, selection: Sequence[str], env: Mapping[str, str]) -> None:
    _run_in_build(build, ["meson", "test", "--no-rebuild", "--print-errorlogs", *selection], env)


def _run_in_build(build: Build, command: Command, env: Mapping[str, str]) -> None:
    pg = build.pg.resolve()
    if not is_reachable(pg):
        raise UserError(
            f"the tests cannot run as root, and other users can no longer reach {pg}; "
            f"delete {build.path} and run ./configure again"
        )
    with lent(*(pg / name for name in _WRITABLE)):
        run_unprivileged(command, cwd=pg, env=env)
