"""Create and run a PostgreSQL cluster that nothing else knows of."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bench import database, interrupt, processes
from tooling.unprivileged import server_user

_SUPERUSER = "bench"
_PORT = 5432  # Only names the socket, which is in a private directory.


def as_server_user() -> dict[str, Any]:
    """Popen's arguments for running a program as the server does."""
    user = server_user()
    identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if user else {}
    return {"cwd": "/", **identity}


def _give_to_server_user(directory: Path) -> None:
    if user := server_user():
        os.chown(directory, user.pw_uid, user.pw_gid)


def scratch_directory(stack: ExitStack, parent: Path) -> Path:
    """A new directory that only the server's user can enter, removed with the stack."""
    with interrupt.shielded():
        directory = Path(tempfile.mkdtemp(prefix="temp-file-bench-", dir=parent.resolve()))
        stack.callback(shutil.rmtree, directory)
    _give_to_server_user(directory)
    return directory


class Cluster:
    def __init__(self, stack: ExitStack, bindir: Path, directory: Path) -> None:
        self._stack = stack
        self._directory = directory
        self._data = directory / "data"
        # A socket's path is limited to about 100 bytes, whatever TMPDIR may be.
        self.socket_directory = scratch_directory(stack, Path("/tmp"))

        # libpq and the server both take settings, even a host, from these.
        for name in [name for name in os.environ if name.startswith("PG")]:
            del os.environ[name]
        self._environment = {**os.environ, "LC_ALL": "C"}

        self._bindir = bindir.resolve()
        if server_user() and not self._can_run_initdb():
            self._copy_installation()

    def _can_run_initdb(self) -> bool:
        return processes.succeeds([self._bindir / "initdb", "--version"], **as_server_user())

    def _copy_installation(self) -> None:
        """Move to where the server's user can read; an installation is relocatable."""
        query = ("--bindir", "--libdir", "--pkglibdir", "--sharedir")
        parts = processes.run([self._bindir / "pg_config", *query]).splitlines()
        prefix = os.path.commonpath(parts)
        copies = [self._directory / "install" / os.path.relpath(part, prefix) for part in parts]
        for part, copy in zip(parts, copies):
            if not copy.exists():
                shutil.copytree(part, copy, ignore_dangling_symlinks=True)
        processes.run(["chmod", "-R", "a+rX", self._directory / "install"])
        self._bindir = copies[0]
        self._environment["LD_LIBRARY_PATH"] = str(copies[1])

    def start(self, settings: Mapping[str, object], launcher: Sequence[str] = ()) -> int:
        """Return the postmaster's process id.  A launcher changes user by itself."""
        initdb: processes.Command = [
            *(self._bindir / "initdb", "--pgdata", self._data, "--username", _SUPERUSER),
            *("--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C"),
        ]
        processes.run(initdb, env=self._environment, **as_server_user())

        settings = {
            "listen_addresses": "",
            "port": _PORT,
            "unix_socket_directories": self.socket_directory,
            **settings,
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        log = self._directory / "postgres.log"
        with log.open("w") as output:
            postmaster = processes.start(
                self._stack,
                [*launcher, self._bindir / "postgres", "-D", self._data, *options],
                signal.SIGQUIT,  # Immediate shutdown: the data is worth nothing.
                stdout=output,
                stderr=subprocess.STDOUT,
                env=self._environment,
                **({"cwd": "/"} if launcher else as_server_user()),
            )
        processes.wait_for_start(postmaster, self._accepts_connections, log)
        return postmaster.pid

    def redirect_temp_files(self, directory: Path) -> None:
        """A link, unlike temp_tablespaces, also moves the files of WITH HOLD cursors."""
        directory.mkdir()
        _give_to_server_user(directory)
        (self._data / "base" / "pgsql_tmp").symlink_to(directory)

    def connect(self) -> database.Connection:
        return database.connect(
            host=str(self.socket_directory), port=_PORT, user=_SUPERUSER, dbname="postgres"
        )

    def _accepts_connections(self) -> bool:
        try:
            self.connect().close()
        except database.DatabaseError:
            return False
        return True
