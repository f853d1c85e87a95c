"""Builds with autoconf and make."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from tooling.build import Build, run_build_tool
from tooling.errors import UserError
from tooling.packages import ensure_packages
from tooling.suites import series_suites
from tooling.unprivileged import lent, run_unprivileged

_OPTIONS = ("--quiet", "--with-lz4", "--with-zstd", "CFLAGS=-Og")


@contextmanager
def copied(build: Build) -> Iterator[Path]:
    """A copy of the patched source, which is kept if something fails."""
    # Not in the build directory: PostgreSQL's makefiles cannot cope with spaces in a path.
    tree = Path(mkdtemp(dir="/var/tmp", prefix="postgresql-make-"))
    try:
        yield shutil.copytree(build.source, tree, dirs_exist_ok=True)
    except UserError as error:
        raise UserError(f"{error}\nThe build and its logs are kept in {tree}") from error
    except BaseException:
        shutil.rmtree(tree)
        raise
    shutil.rmtree(tree)


def configure(tree: Path, compiler: str, *options: str) -> None:
    ensure_packages(["make"])
    run_build_tool(["./configure", *_OPTIONS, *options], tree, compiler)


def make(tree: Path, *arguments: str) -> None:
    run_build_tool(["make", "--silent", f"--jobs={os.cpu_count() or 1}", *arguments], tree)


def check(build: Build, env: Mapping[str, str]) -> None:
    """Check the headers, and run the series' suites without assertions, as packagers do."""
    # headerscheck compiles every header, also those of the optional parts.
    ensure_packages(["libperl-dev", "llvm-dev", "python3-dev"])
    options = ("--enable-injection-points", "--enable-tap-tests", "--with-perl", "--with-python")
    with copied(build) as tree:
        configure(tree, "" if "CC" in os.environ else "cc", *options)
        make(tree)
        make(tree, "headerscheck")
        with lent(tree):
            for directory in series_suites(build.series).values():
                run_unprivileged(["make", "--silent", "check"], cwd=tree / directory, env=env)
