"""The servers that are measured: a user's, or the benchmark's own."""

from __future__ import annotations

import re
import socket
import struct
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

from psycopg.conninfo import conninfo_to_dict

from bench import database, procfs
from bench.limits import Limits, disk
from bench.options import Options
from bench.reports.results import fingerprint
from bench.workloads.model import Case, Dataset
from tooling import interrupt, process, unprivileged
from tooling.cluster import Cluster, scratch_directory
from tooling.errors import UserError
from tooling.setting import SETTING

_RECORDED_SETTINGS = [
    *("block_size", "debug_assertions", "hash_mem_multiplier", "io_method", "jit"),
    *("max_parallel_workers_per_gather", "shared_buffers", "work_mem"),
]


class Usage(NamedTuple):
    """Running totals over the server processes that have ended."""

    user_seconds: float
    system_seconds: float
    written_bytes: int


class Server:
    """This class creates and changes nothing, so it can be a user's."""

    label: str | None = None
    limits: Limits | None = None
    """None for a user's server."""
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

    def facts(self) -> list[str]:
        """For the record."""
        query = "SELECT string_agg(name || '=' || current_setting(name), ' ' ORDER BY name)"
        settings = self.ask(f"{query} FROM pg_settings WHERE name = ANY (%s)", _RECORDED_SETTINGS)
        facts = [
            f"server: {self.ask('SELECT version()')}; build {self.label or ''} {self.build_id}"
        ]
        facts += [f"machine: {procfs.machine()}"] if self.is_local else []
        if self.limits:
            maps = self.ask("SELECT pg_read_file('/proc/self/maps')")
            facts += sorted(set(re.findall(r"(?m)/(lib(?:lz4|zstd)\.so\.[0-9.]+)$", maps)))
            facts.append(f"file system of temporary files: {self.limits.file_system}")
        return [*facts, f"its defaults: {settings}"]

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
        identity = unprivileged.identity() if self.limits else {}
        command = ["taskset", "--cpu-list", "--pid", str(cpu), str(pid)]
        if not (self.is_local and process.succeeds(command, **identity)):
            raise UserError(
                "--paired cannot pin a backend to one CPU; it needs taskset, a Unix socket "
                "to the server, and to run as root or as the server's user"
            )

    def load(self, dataset: Dataset, settings: Mapping[str, str]) -> int | None:
        """Replace the tables with a dataset's; return its number of rows."""
        return None

    def provide_room(self, tablespace: str, size: int) -> None:
        """Make a tablespace, unless it exists, and give it so many free bytes."""
        raise NotImplementedError

    def usage(self) -> Usage | None:
        """None if others use the server too."""
        return None


class ThrowawayServer(Server):
    def __init__(
        self,
        stack: ExitStack,
        build: tuple[str | None, Path],
        work_dir: Path,
        settings: dict[str, object],
        limits: Limits,
    ) -> None:
        self.label, bindir = build
        self.limits = limits
        temp_directory = scratch_directory(stack, limits.temp)
        cluster = Cluster(stack, bindir, scratch_directory(stack, work_dir))
        self._postmaster = cluster.start(settings, limits.launcher)
        # A link, unlike temp_tablespaces, also moves the files of WITH HOLD cursors.
        (cluster.data / "base/pgsql_tmp").symlink_to(temp_directory)
        self._stack, self._tablespaces = stack, cluster.data / "pg_tblspc"
        self.spill_directories = (temp_directory, self._tablespaces, cluster.data / "pg_replslot")
        super().__init__(stack, cluster.conninfo)
        self.build_id = fingerprint((bindir / "postgres").read_bytes())

    def load(self, dataset: Dataset, settings: Mapping[str, str]) -> int | None:
        inputs = dataset.inputs()

        def fill() -> int:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            database.configure(connection, settings)
            connection.execute(f"BEGIN; {dataset.create}")
            for statement, command in inputs.items():
                _copy(connection, statement, command)
            for sql in (dataset.fill, "COMMIT", *dataset.replicate, "VACUUM FREEZE", "CHECKPOINT"):
                connection.check_wanted()
                connection.execute(sql)
            return int(database.scalar(connection, f"SELECT count(*) FROM {dataset.main_table}"))

        # Closing is all the rollback that it needs, and cannot fail or wait.
        with closing(database.connect(self.conninfo)) as connection:
            pid = connection.info.backend_pid
            _, [rows] = database.run_together({connection: fill})
        process.wait_until(lambda: not procfs.exists(pid), "the loading backend to end")
        return rows

    def provide_room(self, tablespace: str, size: int) -> None:
        find = "SELECT max(oid) FROM pg_tablespace WHERE spcname = %s"
        if is_new := not self.ask(find, tablespace):
            self.control.execute("SET allow_in_place_tablespaces = on")
            self.control.execute(f"CREATE TABLESPACE \"{tablespace}\" LOCATION ''")
        [directory] = (self._tablespaces / str(self.ask(find, tablespace))).iterdir()
        if is_new:
            disk.mount(self._stack, directory, "-t", "tmpfs", "tmpfs")
        process.capture(["mount", "--options-mode=ignore", f"-oremount,size={size}", directory])

    def usage(self) -> Usage:
        """The kernel adds a process's accounts to its parent's when it is reaped."""
        # In a container, even root may not read this file of another user's process.
        io = procfs.parse_counters(self.ask(f"SELECT pg_read_file('/proc/{self._postmaster}/io')"))
        return Usage(*procfs.reaped_children_seconds(self._postmaster), io["wchar"])


def _copy(connection: database.Connection, statement: str, command: process.Command) -> None:
    with interrupt.cleanup_stack() as stack, connection.cursor().copy(statement) as copy:
        child = process.start(stack, command, stdout=subprocess.PIPE)
        while child.stdout and (data := child.stdout.read(2**20)):
            connection.check_wanted()
            copy.write(data)
        if child.wait() != 0:
            raise UserError(f"{command[0]} failed to give the data for {statement}")


def server_settings(options: Options, cases: Sequence[Case]) -> dict[str, object]:
    workers = 2 * max(options.connections) + 8
    settings: dict[str, object] = {
        "max_connections": options.most_sessions + 10,
        "max_locks_per_transaction": 1024,  # For the partitions.
        "max_worker_processes": workers,
        "max_parallel_workers": workers,
        # Tables that are filled where they are created need no WAL.  Unlogged
        # ones would keep dirty buffers past a checkpoint, for queries to write.
        "wal_level": "minimal",
        "max_wal_senders": 0,
        "full_page_writes": "off",
        "fsync": "off",
        # Nothing but the queries runs, and all their work is in their own processes.
        "autovacuum": "off",
        "checkpoint_timeout": "1d",
        "io_method": "sync",
        # Every run does the same work, in the same order.
        "jit": "off",
        "synchronize_seqscans": "off",
    }
    if any(case.dataset.replicate for case in cases):
        settings["wal_level"] = "logical"
        settings["max_logical_replication_workers"] = settings["max_wal_senders"] = workers
        settings["max_replication_slots"] = settings["max_active_replication_origins"] = workers
    if options.paired and cases:
        # Or whichever backend is ahead would read the table for the others.  A scan
        # keeps a table that is under a quarter of the buffers; the rest is never touched.
        tables = max(case.dataset.table_bytes for case in cases)
        size = min(4 * tables, procfs.meminfo()["MemTotal"] // 4)
        settings["shared_buffers"] = f"{max(128, size >> 20)}MB"
    return settings
