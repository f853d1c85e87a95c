"""The linters, for the project's scripts and for the code in the series."""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling.build import Build
from tooling.errors import UserError
from tooling.layout import PATCHES_18, PROJECT
from tooling.packages import ensure_packages
from tooling.patch import read_patches, touched
from tooling.process import capture, decode, run
from tooling.source import copy_files
from tooling.venv import BENCHMARK_PACKAGES, ensure_venv

# The checkers are pinned, so that a new release cannot fail code that has not changed.
_PYTHON_TOOLS = ("ruff==0.8.4", "mypy==1.14.1", "pytest==8.3.4")
_SHELL_SCRIPTS = (".ci/run", "run-hashjoins.sh", "scripts/bench-frames", "scripts/figures")
_MANUAL = "doc/src/sgml/postgres-full.xml"
_INDENT = "src/tools/pg_bsd_indent/pg_bsd_indent"


def python_tool(name: str) -> Path:
    """The path of ruff, mypy or pytest, installed on first use."""
    return ensure_venv("check", _PYTHON_TOOLS + BENCHMARK_PACKAGES) / name


def ruff() -> None:
    run([python_tool("ruff"), "check"], cwd=PROJECT)
    run([python_tool("ruff"), "format", "--diff"], cwd=PROJECT)


def mypy() -> None:
    run([python_tool("mypy")], cwd=PROJECT)


def shellcheck() -> None:
    ensure_packages(["shellcheck"])
    run(["shellcheck", *_SHELL_SCRIPTS], cwd=PROJECT)


def pgindent(build: Build) -> None:
    """Check the layout of the C files that the series adds or changes, and the project's own."""
    build.ninja(_INDENT)
    own = sorted(str(path) for top in ("scripts", "tests") for path in (PROJECT / top).rglob("*.c"))
    # Pgindent does not quote the program's path, so it has to be found through PATH.
    path = os.pathsep.join([str((build.pg / _INDENT).parent), *os.get_exec_path()])
    options = ["--check", "--diff", "--indent=pg_bsd_indent"]
    typedefs = "--typedefs=src/tools/pgindent/typedefs.list"
    command = ["env", f"PATH={path}", "perl", "src/tools/pgindent/pgindent", *options, typedefs]

    def complaints(tree: Path, name: str) -> list[str]:
        result = subprocess.run([*command, name], cwd=tree, capture_output=True)
        lines = decode(result.stdout + result.stderr).splitlines()
        return [line for line in lines if not line.startswith((" ", "@@", "---", "+++"))]

    for name in [*_series_files(build, ".c", ".h"), *own]:
        # What pgindent would change in PostgreSQL's own lines is not ours to mend.
        found = complaints(build.source, name)
        is_stock = name not in own and (build.upstream / name).exists()
        if found and not (is_stock and found == complaints(build.upstream, name)):
            raise UserError("\n".join([f"pgindent would change {name}:", *found]))


def perlcritic(build: Build) -> None:
    """Check the series' Perl against PostgreSQL's profile."""
    if files := _series_files(build, ".pl", ".pm"):
        ensure_packages(["libperl-critic-perl"])
        options = ["--program-extensions=.pl", "--profile=src/tools/perlcheck/perlcriticrc"]
        run(["perlcritic", *options, *files], cwd=build.source)


def sgml(build: Build) -> None:
    """Validate the manual against the DocBook DTD."""
    ensure_packages(["docbook-xml", "libxml2-utils"])
    # The target exists only if meson found xmllint, which may have been installed since.
    if _MANUAL not in (build.pg / "build.ninja").read_text():
        build.ninja("reconfigure")
    build.ninja(_MANUAL)


def no_fuzz(build: Build) -> None:
    """Apply the series as dpkg-source does, which is stricter than git."""
    ensure_packages(["patch"])
    with TemporaryDirectory() as tree:
        copy_files(
            build.upstream, touched(series := read_patches(PROJECT / PATCHES_18)), Path(tree)
        )
        for path in (PROJECT / PATCHES_18 / patch.name for patch in series):
            capture(["patch", "--batch", "--forward", "--fuzz=0", "-p1", "-i", path], cwd=tree)


def _series_files(build: Build, *suffixes: str) -> list[str]:
    return [
        p for p in touched(build.series) if p.endswith(suffixes) and (build.source / p).exists()
    ]
