"""A cross-build for Windows, and Core's regression tests on it under Wine."""

import secrets
import socket
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling import autoconf
from tooling.apt import Apt, debian_sources, os_release
from tooling.build import Build
from tooling.contents import parts_of_form
from tooling.errors import UserError
from tooling.layout import PATCHES_MASTER, PROJECT
from tooling.packages import ensure_packages
from tooling.patch import touched
from tooling.process import capture, run
from tooling.suites import series_suites
from tooling.unprivileged import lent, run_unprivileged

_HOST = "x86_64-w64-mingw32"


def check(build: Build) -> None:
    """Build the patched source of a compiled build, whose psql and pg_regress run the tests."""
    ensure_packages(["dpkg-dev", "gcc-mingw-w64-x86-64-win32", "make", "wine", "wine64"])
    core = parts_of_form(PROJECT, PATCHES_MASTER, "Core")["Core"]
    if not (tests := [path for path in map(Path, touched(core)) if path.match("sql/*.sql")]):
        raise UserError("Core has no regression test")
    with autoconf.copied(build) as tree:
        # PostgreSQL insists on a function that older Wine lacks, but only calls it to sync.
        ntdll = tree / "src/port/win32ntdll.c"
        ntdll.write_text(
            ntdll.read_text().replace('"NtFlushBuffersFileEx"', '"NtFlushBuffersFile"')
        )
        without = [f"--without-{library}" for library in ("icu", "readline", "zlib")]
        options = [f"--host={_HOST}", f"--prefix={tree}/pgsql", "--enable-cassert", *without]
        libraries = [*_library(tree, "lz4", "lz4"), *_library(tree, "zstd", "libzstd")]
        autoconf.configure(tree, f"{_HOST}-gcc", *options, *libraries)
        for directory in (Path(), *series_suites(build.series).values()):
            autoconf.make(tree / directory, "COPT=-Werror", "install")
        _test(build, tree, tests)


def _library(tree: Path, name: str, package: str) -> list[str]:
    """Build a codec, which Debian has for Windows only as source; return what configure needs."""
    release = os_release().get("VERSION_CODENAME", "stable")
    with TemporaryDirectory() as scratch:
        apt = Apt(Path(scratch), debian_sources("deb-src", release))
        capture(
            ["dpkg-source", "--extract", "--no-copy", apt.download_source(package), tree / name]
        )
    lib = tree / name / "lib"
    autoconf.make(lib, f"CC={_HOST}-gcc", f"AR={_HOST}-ar", "CFLAGS=-O1", f"lib{name}.a")
    return [f"{name.upper()}_CFLAGS=-I{lib}", f"{name.upper()}_LIBS=-L{lib}"]


def _test(build: Build, tree: Path, tests: list[Path]) -> None:
    # Wine has no Unix-domain sockets, so other users can connect, and there is a password.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tree / "password").write_text(password := secrets.token_hex())
    (tree / "password").chmod(0o600)

    def unprivileged(*command: str) -> None:
        # Wine's programs find each other through TMPDIR, so it must outlast each of them.
        env = {
            "WINEPREFIX": f"{tree}/wine",
            "WINEPATH": f"/usr/{_HOST}/lib",
            "TMPDIR": str(tree),
            "WINEDEBUG": "-all",
            "LC_ALL": "C",
        }
        run_unprivileged(command, cwd=tree, env=env)

    with lent(tree):
        try:
            access = ("--username=postgres", "--auth=scram-sha-256", "--pwfile=password")
            unprivileged(
                "wine", "pgsql/bin/initdb.exe", "--no-sync", "--no-locale", *access, "data"
            )
            options = f"--options=-F -h 127.0.0.1 -p {port}"
            unprivileged("wine", "pgsql/bin/pg_ctl.exe", "start", "-Ddata", "-llog", options)
            suite = tests[0].parents[1]
            command = [f"{build.pg}/src/test/regress/pg_regress", f"--bindir={build.bindir}"]
            command += [f"--inputdir={suite}", f"--expecteddir={suite}"]
            command += ["--host=127.0.0.1", f"--port={port}", "--user=postgres"]
            run([*command, *(test.stem for test in tests)], cwd=tree, env={"PGPASSWORD": password})
        finally:
            with suppress(UserError):  # It fails if nothing runs in our prefix.
                unprivileged("wineserver", "--kill")
