"""Run a workload once, untimed and closely watched."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench import database, procfs
from bench.database import Row
from bench.running import sessions
from bench.running.server import Server
from bench.workloads.evidence import Evidence
from bench.workloads.model import Workload

_EXPLAIN_ANALYZE = "EXPLAIN (ANALYZE, TIMING OFF, BUFFERS, FORMAT JSON)"
_TRACE_SORT = {"trace_sort": "on", "client_min_messages": "log"}
_SLOT_STATE = "state"


@dataclass
class Inspection:
    """What the run showed.  A peak that fell between two samples is None: unknown, not empty."""

    evidence: Evidence = field(default_factory=lambda: Evidence({}, []))
    answer: list[Row] = field(default_factory=list)
    temp_bytes: int = 0
    written_bytes: int = 0
    peak_temp_bytes: int | None = None
    peak_memory_bytes: int | None = None

    def sample(self, server: Server, pid: int) -> None:
        files = [file for root in server.spill_directories for file in _files(root)]
        self.evidence.suffixes.update(part for name, _ in files for part in name.split(".")[1:])
        if size := sum(size for name, size in files if not name.startswith(_SLOT_STATE)):
            self.peak_temp_bytes = max(self.peak_temp_bytes or 0, size)
        if server.is_local:
            query = "SELECT pid FROM pg_stat_activity WHERE %s IN (pid, leader_pid)"
            pids = database.fetch(server.control, query, pid)
            memory = sum(procfs.private_memory(each) for (each,) in pids)
            self.peak_memory_bytes = max(self.peak_memory_bytes or 0, memory)


def _files(root: Path) -> Iterator[tuple[str, int]]:
    """The names and sizes of all files below a directory."""
    for directory, _, names in os.walk(root):
        for name in names:
            with suppress(FileNotFoundError):
                yield name, os.stat(os.path.join(directory, name)).st_size


def inspect(arm: sessions.Arm, workload: Workload) -> Inspection:
    server = arm.server
    if not server.read_only:  # It would fill the log of a user's server.
        arm = replace(arm, settings={**arm.settings, **_TRACE_SORT})
    seen = Inspection()
    plan, messages = seen.evidence.plan, seen.evidence.messages
    statements = workload.statements
    if workload.is_query:
        statements = (f"{_EXPLAIN_ANALYZE} {statements[0]}",)
    server.settle()
    before = server.temp_bytes()

    with sessions.opened([arm]) as [session]:
        session.connection.add_notice_handler(lambda n: messages.append(n.message_primary or ""))
        if workload.explain:
            plan.update(session.run([f"EXPLAIN (FORMAT JSON) {workload.explain}"])[0][0][0]["Plan"])
        _, [rows] = sessions.run_together(
            [session], lambda _: session.run(statements), lambda: seen.sample(server, session.pid)
        )
        seen.sample(server, session.pid)  # A cursor's file is still there, and at its largest.
        if workload.audit:
            rows += session.run([workload.audit])

    seen.temp_bytes = seen.written_bytes = server.temp_bytes() - before
    if workload.is_sampled:
        seen.temp_bytes = seen.written_bytes = seen.peak_temp_bytes or 0
    if workload.is_delegated:
        seen.peak_memory_bytes = None
    if workload.is_query:
        plan.update(rows[0][0][0]["Plan"])
        seen.written_bytes = plan["Temp Written Blocks"] * int(server.ask("SHOW block_size"))
    else:
        seen.answer = rows
    return seen
