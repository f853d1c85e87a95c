"""The benchmark's own server, under the limits that the options ask for."""

from __future__ import annotations

import time
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

from bench import cluster, database, neighbour, preflight, processes, procfs, slow_disk, systemd
from bench.memory_cap import MemoryHolder
from bench.model import Dataset
from bench.options import Options
from bench.units import format_size
from tooling.unprivileged import server_user


def _settings(connections: int) -> dict[str, object]:
    workers = 2 * connections + 8
    return {
        "max_connections": connections + 10,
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


class ThrowawayServer:
    read_only = False
    is_local = True

    def __init__(self, stack: ExitStack, options: Options, bindir: Path, temp_space: int) -> None:
        self._options = options
        self._scope = None
        self._holder = None
        self.facts: dict[str, str] = {}
        """How the limits are enforced, for the record."""

        self._work = cluster.scratch_directory(stack, options.work_dir)
        self._cluster = cluster.Cluster(stack, bindir, self._work)
        temp = cluster.scratch_directory(stack, options.temp_dir)
        self.facts["file system of temporary files"] = procfs.filesystem_type(temp)

        launcher = []
        user = server_user()
        needs_scope = options.disk_cap or (options.memory_cap and not options.hold_memory)
        # systemd would cap the server alone, and a neighbour must share its disk.
        if user and needs_scope and not options.neighbour and systemd.works():
            self._scope = systemd.Scope()
            launcher = self._scope.launcher(user)
        elif options.disk_cap:
            temp = self._mount_slow_disk(stack, temp, temp_space, options.disk_cap)

        self._postmaster = self._cluster.start(_settings(max(options.connections)), launcher)
        self.control = self.connect()
        stack.callback(self.control.close)
        self._spill = temp / "spill"
        self._cluster.redirect_temp_files(self._spill)
        self.temp_directory: Path | None = self._spill

        if options.disk_cap and self._scope:
            self._scope.cap_disk(temp, options.disk_cap)
            self.facts["disk cap by"] = "systemd, on the device of the temporary files"
        if options.memory_cap and options.hold_memory:
            self._holder = MemoryHolder(stack, options.memory_cap)
            self.facts["memory cap by"] = "a process that holds the rest"
        elif options.memory_cap:
            self.facts["memory cap by"] = "systemd"

    def _mount_slow_disk(self, stack: ExitStack, directory: Path, size: int, rate: int) -> Path:
        socket = self._cluster.socket_directory / "nbd"
        # The file system's own structures take a few percent.
        mount_point = slow_disk.mount(stack, directory, socket, size + size // 10, rate)
        achieved = format_size(slow_disk.measure_rate(mount_point, rate))
        self.facts["disk cap by"] = f"nbdkit under ext4; writes measured at {achieved}/s"
        return mount_point

    def connect(self) -> database.Connection:
        return self._cluster.connect()

    def load(self, dataset: Dataset) -> int | None:
        connection = self.connect()
        pid = connection.info.backend_pid
        try:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            with connection.transaction():
                rows = dataset.load(connection)
            connection.execute("VACUUM (FREEZE, ANALYZE)")
            connection.execute("CHECKPOINT")
        finally:
            connection.close()
        processes.wait_until(lambda: not procfs.exists(pid), "the loading backend to end")
        return rows

    def settle(self) -> None:
        processes.run(["sync", "--file-system", self._work, self._spill])
        if self._options.drop_caches:
            preflight.DROP_CACHES.write_text("3")
        if self._holder:
            self._holder.adjust()
        elif self._scope and self._options.memory_cap:
            self._scope.cap_memory(self._options.memory_cap)
        if self._options.disk_cap:
            time.sleep(2 * slow_disk.BURST_SECONDS)

    def disturbance(self) -> AbstractContextManager[None]:
        period = self._options.neighbour
        return neighbour.busy(self._spill.parent, period) if period else nullcontext()

    def usage(self) -> database.Usage:
        """The kernel adds a process's accounts to its parent's when it is reaped."""
        if self._holder:
            self._holder.check_alive()  # Or the run that just ended had all the memory.
        # In a container, even root may not read this file of another user's process.
        io = database.scalar(
            self.control, "SELECT pg_read_file(%s)", f"/proc/{self._postmaster}/io"
        )
        return database.Usage(
            procfs.reaped_children_cpu_seconds(self._postmaster), procfs.parse_counters(io)["wchar"]
        )
