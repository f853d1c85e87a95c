"""A running server.  This class creates and changes nothing, so it can be a user's."""

from __future__ import annotations

import shutil
import socket
import struct
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from psycopg.conninfo import conninfo_to_dict

from bench import database, procfs
from bench.reports.results import fingerprint
from bench.workloads.model import Dataset
from tooling import process, unprivileged
from tooling.errors import UserError
from tooling.setting import SETTING


@dataclass(frozen=True)
class Usage:
    """Running totals over the server processes that have ended."""

    user_seconds: float
    system_seconds: float
    written_bytes: int


class Server:
    read_only = True
    label: str | None = None
    file_system: str | None = None
    spill_directories: tuple[Path, ...] = ()
    """Where its temporary files, and no other server's, can be seen."""

    def __init__(self, stack: ExitStack, conninfo: str) -> None:
        try:
            conninfo_to_dict(conninfo)
        except database.DatabaseError:
            # libpq's message quotes the string, which may hold a password.
            raise UserError(
                '--server is not a connection string, such as "host=/tmp dbname=shop" '
                "or postgresql://user@host/shop"
            ) from None
        self.conninfo = conninfo
        self.control = database.connect(conninfo)
        """A connection for the benchmark's own questions."""
        stack.callback(self.control.close)
        self.is_local = self._shares_our_processes()
        self.version = self.ask("SELECT version()")
        # After a restart it may be another build, and after a reload have other settings.
        state = "SELECT (pg_postmaster_start_time(), pg_conf_load_time(), current_database())::text"
        self.build_id = fingerprint(self.ask(state))
        values = "SELECT ARRAY(SELECT unnest(enumvals) FROM pg_settings WHERE name = %s)"
        self.methods: list[str] = self.ask(values, SETTING)
        """Empty if it lacks the patches."""

    def _shares_our_processes(self) -> bool:
        """Is the backend a child of the process that listens on our Unix socket?"""
        with socket.fromfd(self.control.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as peer:
            credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        listener, _, _ = struct.unpack("iII", credentials)
        try:
            return bool(listener) and procfs.parent(self.control.info.backend_pid) == int(listener)
        except OSError:
            return False

    def ask(self, query: str, *parameters: object) -> Any:
        return database.scalar(self.control, query, *parameters)

    def temp_bytes(self) -> int:
        query = "SELECT temp_bytes FROM pg_stat_database WHERE datname = current_database()"
        return int(self.ask(query))

    def temp_file_limit(self, value: str | None) -> int | None:
        """The bytes that a value of the setting, or else its default, allows."""
        query = "SELECT set_config('temp_file_limit', %s, true)"
        text = self.ask(query, value) if value else self.ask("SHOW temp_file_limit")
        return None if text == "-1" else int(self.ask("SELECT pg_size_bytes(%s)", text))

    def pin(self, pid: int, cpu: int) -> None:
        # In a container, even root may not move another user's process.
        identity = {} if self.read_only else unprivileged.identity()
        command = ["taskset", "--cpu-list", "--pid", str(cpu), str(pid)]
        if not (self.is_local and process.succeeds(command, **identity)):
            raise UserError(
                "--paired cannot pin a backend to one CPU; it needs taskset, a Unix socket "
                "to the server, and to run as root or as the server's user"
            )

    def load(self, dataset: Dataset, settings: Mapping[str, str]) -> int | None:
        """Replace the tables with a dataset's; return its number of rows."""
        return None

    def settle(self) -> None:
        """Bring the machine to the state in which every timed run starts."""

    def disturbance(self) -> AbstractContextManager[None]:
        """What else happens during a timed run."""
        return nullcontext()

    def free_bytes(self) -> int | None:
        """Of the file system that the temporary files are on."""
        return next((shutil.disk_usage(each).free for each in self.spill_directories), None)

    def usage(self) -> Usage | None:
        """None if others use the server too."""
        return None
