"""Create and run a PostgreSQL cluster that nothing else knows of."""

from __future__ import annotations

import os
import re
import shutil
import signal
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from tooling import interrupt, process
from tooling.unprivileged import identity, server_user


def scratch_directory(stack: ExitStack, parent: Path) -> Path:
    """A new directory that only the server's user can enter, removed with the stack."""
    with interrupt.shielded():
        directory = Path(tempfile.mkdtemp(prefix="temp-file-bench-", dir=parent.resolve()))
        stack.callback(shutil.rmtree, directory)
    if user := server_user():
        os.chown(directory, user.pw_uid, user.pw_gid)
    return directory


class Cluster:
    """A server on the data in a scratch directory.  It stops with the stack."""

    def __init__(self, stack: ExitStack, bindir: Path, directory: Path) -> None:
        self._stack = stack
        self._bindir = bindir.resolve()
        self.data = directory / "data"
        self.log = directory / "postgres.log"
        # A socket's path is limited to about 100 bytes, whatever TMPDIR may be.
        self.socket_directory = scratch_directory(stack, Path("/tmp"))
        self.conninfo = f"host={self.socket_directory} port=5432 user=bench dbname=postgres"

        # libpq and the server both take settings, even a host, from these.
        for name in [name for name in os.environ if re.match("PG(?!_TEST)", name)]:
            del os.environ[name]
        self._env = {"LC_ALL": "C"}
        if not process.succeeds([self._bindir / "initdb", "--version"], cwd="/", **identity()):
            self._copy_installation(scratch_directory(stack, directory))

    def _copy_installation(self, target: Path) -> None:
        """Move to where the server's user can read; an installation is relocatable."""
        query = ("--bindir", "--libdir", "--pkglibdir", "--sharedir")
        parts = process.capture([self._bindir / "pg_config", *query]).splitlines()
        copies = [target / os.path.relpath(part, os.path.commonpath(parts)) for part in parts]
        for part, copy in zip(parts, copies):
            if not copy.exists():
                shutil.copytree(part, copy, ignore_dangling_symlinks=True)
        process.run(["chmod", "-R", "a+rX", target])
        self._bindir = copies[0]
        self._env["LD_LIBRARY_PATH"] = str(copies[1])

    def run(self, program: str, *arguments: str | Path, stdin: str = "") -> str:
        """Run one of the installation's programs as the server's user."""
        command: process.Command = [self._bindir / program, *arguments]
        return process.capture(command, input=stdin.encode(), cwd="/", env=self._env, **identity())

    def start(self, settings: Mapping[str, object], launcher: Sequence[str] = ()) -> int:
        """Return the postmaster's process id.  A launcher changes user by itself."""
        if not self.data.exists():
            options = ("--username=bench", "--auth=trust", "--encoding=UTF8", "--locale=C")
            self.run("initdb", "--no-sync", *options, self.data)
        private = {"listen_addresses": "", "unix_socket_directories": self.socket_directory}
        words = [f"--{name}={value}" for name, value in {**private, **settings}.items()]
        self._postmaster = process.start_daemon(
            self._stack,
            [*launcher, self._bindir / "postgres", "-D", self.data, "--port=5432", *words],
            lambda: "ready to accept connections" in self.log.read_text(errors="replace"),
            self.log,
            stop_signal=signal.SIGQUIT,  # Immediate shutdown: the data is worth nothing.
            cwd="/",
            env=self._env,
            **({} if launcher else identity()),
        )
        return self._postmaster.pid
