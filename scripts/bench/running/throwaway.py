"""The benchmark's own server."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from bench import database, procfs
from bench.limits import Limits
from bench.options import Options
from bench.reports.results import fingerprint
from bench.running.server import Server, Usage
from bench.workloads.model import Case, Dataset
from tooling import process
from tooling.cluster import Cluster, scratch_directory


def server_settings(options: Options, cases: Sequence[Case]) -> dict[str, object]:
    workers = 2 * max(options.connections) + 8
    settings: dict[str, object] = {
        "max_connections": max(options.connections) + 10,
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
    if any(case.dataset.is_replicated for case in cases):
        settings["wal_level"] = "logical"
        settings["max_logical_replication_workers"] = settings["max_wal_senders"] = workers
        settings["max_replication_slots"] = settings["max_active_replication_origins"] = workers
    if options.paired:
        # Or whichever backend is ahead would read the table for the others.  A scan
        # keeps a table that is under a quarter of the buffers; the rest is never touched.
        tables = max(case.dataset.space()[0] for case in cases)
        size = min(4 * tables, procfs.meminfo()["MemTotal"] // 4)
        settings["shared_buffers"] = f"{max(128, size >> 20)}MB"
    return settings


class ThrowawayServer(Server):
    read_only = False

    def __init__(
        self,
        stack: ExitStack,
        build: tuple[str | None, Path],
        work_dir: Path,
        settings: dict[str, object],
        limits: Limits,
    ) -> None:
        self.label, bindir = build
        self._limits = limits
        self.file_system = limits.file_system
        temp_directory = scratch_directory(stack, limits.temp)
        cluster = Cluster(stack, bindir, scratch_directory(stack, work_dir))
        self._postmaster = limits.start(cluster, settings)
        # A link, unlike temp_tablespaces, also moves the files of WITH HOLD cursors.
        (cluster.data / "base/pgsql_tmp").symlink_to(temp_directory)
        self.spill_directories = (temp_directory, cluster.data / "pg_replslot")
        super().__init__(stack, cluster.conninfo)
        self.build_id = fingerprint((bindir / "postgres").read_bytes())

    def load(self, dataset: Dataset, settings: Mapping[str, str]) -> int | None:
        with database.connect(self.conninfo) as connection:
            pid = connection.info.backend_pid
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            database.configure(connection, settings)
            with connection.transaction():
                rows = dataset.load(connection)
            dataset.finish(connection)
            connection.execute("VACUUM FREEZE")
            connection.execute("CHECKPOINT")
        process.wait_until(lambda: not procfs.exists(pid), "the loading backend to end")
        return rows

    def settle(self) -> None:
        self._limits.settle()

    def disturbance(self) -> AbstractContextManager[None]:
        return self._limits.disturbance()

    def usage(self) -> Usage:
        """The kernel adds a process's accounts to its parent's when it is reaped."""
        self._limits.check_held()
        # In a container, even root may not read this file of another user's process.
        io = procfs.parse_counters(self.ask(f"SELECT pg_read_file('/proc/{self._postmaster}/io')"))
        return Usage(*procfs.reaped_children_seconds(self._postmaster), io["wchar"])
