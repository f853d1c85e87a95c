"""Run a workload once: untimed and closely watched, or timed and left alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from bench import database, procfs, sessions
from bench.database import Row, Server
from bench.evidence import Evidence
from bench.model import Workload
from bench.peaks import Peaks

_EXPLAIN_ANALYZE = "EXPLAIN (ANALYZE, TIMING OFF, BUFFERS, FORMAT JSON)"
_TRACE_SORT = {"trace_sort": "on", "client_min_messages": "log"}


@dataclass(frozen=True)
class Inspection:
    """What an untimed run on one connection showed."""

    evidence: Evidence
    spilled_bytes: int
    answer: list[Row]
    peak_temp_bytes: int | None
    peak_memory_bytes: int | None


@dataclass(frozen=True)
class Timing:
    """A timed run, summed over its connections."""

    wall_seconds: float
    cpu_seconds: float | None
    temp_bytes: int
    written_bytes: int
    answers: list[list[Row]]


def _temp_bytes(server: Server) -> int:
    query = "SELECT temp_bytes FROM pg_stat_database WHERE datname = current_database()"
    return int(database.scalar(server.control, query))


def inspect(server: Server, workload: Workload, settings: Mapping[str, str]) -> Inspection:
    if not server.read_only:  # It would fill the log of a user's server.
        settings = {**settings, **_TRACE_SORT}
    messages: list[str] = []
    plan = {}
    answer: list[Row] = []
    temp_before = _temp_bytes(server)

    with sessions.opened(server, 1, settings) as [connection]:
        connection.add_notice_handler(lambda notice: messages.append(notice.message_primary or ""))
        peaks = Peaks(server, connection.info.backend_pid)
        peaks.sample()
        if workload.is_query:
            explain = f"{_EXPLAIN_ANALYZE} {workload.statements[0]}"
            _, [[(output,)]] = sessions.run_together([connection], [explain], peaks.sample)
            plan = output[0]["Plan"]
        else:
            if workload.explain:
                output = database.scalar(connection, f"EXPLAIN (FORMAT JSON) {workload.explain}")
                plan = output[0]["Plan"]
            _, [answer] = sessions.run_together([connection], workload.statements, peaks.sample)
        peaks.sample()  # A cursor's file is still there, and at its largest.
        if workload.audit:
            answer += database.fetch(connection, workload.audit)

    if workload.is_query:
        block_size = int(database.scalar(server.control, "SHOW block_size"))
        spilled = plan["Temp Written Blocks"] * block_size
    else:
        spilled = _temp_bytes(server) - temp_before
    return Inspection(
        Evidence(plan, messages), spilled, answer, peaks.temp_bytes, peaks.memory_bytes
    )


def time_run(
    server: Server, workload: Workload, settings: Mapping[str, str], count: int, seen: Inspection
) -> Timing:
    server.settle()
    temp_before = _temp_bytes(server)
    before = server.usage()
    # Without the postmaster's accounts, only a query without workers has a known CPU time.
    use_backends = before is None and server.is_local and not seen.evidence.used_workers()
    cpu = None
    other_writes = 0

    with sessions.opened(server, count, settings) as connections:
        with server.disturbance():
            wall, answers = sessions.run_together(connections, workload.statements)
        if use_backends:
            cpu = sum(procfs.cpu_seconds(each.info.backend_pid) for each in connections)
        if workload.other_writes:
            other_writes = sum(database.scalar(each, workload.other_writes) for each in connections)

    after = server.usage()
    if before and after:
        cpu = after.cpu_seconds - before.cpu_seconds
        written = after.written_bytes - before.written_bytes - other_writes
    else:
        written = seen.spilled_bytes * count
    return Timing(wall, cpu, _temp_bytes(server) - temp_before, written, answers)
