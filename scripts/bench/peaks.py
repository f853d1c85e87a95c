"""Sample the disk space and the memory that one connection's query takes."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from bench import database, procfs


class Peaks:
    """The highest values seen; None for what was not seen."""

    def __init__(self, server: database.Server, backend_pid: int) -> None:
        self._server = server
        self._pid = backend_pid
        self.temp_bytes: int | None = None
        self.memory_bytes: int | None = None

    def sample(self) -> None:
        # A spill that falls between two samples is of unknown size, not empty.
        if self._server.temp_directory and (size := _tree_size(self._server.temp_directory)):
            self.temp_bytes = max(self.temp_bytes or 0, size)
        if self._server.is_local:
            query = "SELECT pid FROM pg_stat_activity WHERE %s IN (pid, leader_pid)"
            pids = database.fetch(self._server.control, query, self._pid)
            memory = sum(procfs.private_memory(pid) for (pid,) in pids)
            self.memory_bytes = max(self.memory_bytes or 0, memory)


def _tree_size(root: Path) -> int:
    size = 0
    for directory, _, names in os.walk(root):
        for name in names:
            with suppress(FileNotFoundError):
                size += os.stat(os.path.join(directory, name)).st_size
    return size
