"""Three ways to run a workload: closely watched, by the clock, and paired by CPU time."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from bench import database, procfs
from bench.database import Row
from bench.running import sessions
from bench.running.server import Server
from bench.running.sessions import Arm
from bench.workloads.evidence import Evidence
from bench.workloads.model import Workload

_EXPLAIN_ANALYZE = "EXPLAIN (ANALYZE, TIMING OFF, BUFFERS, FORMAT JSON)"
_TRACE_SORT = {"trace_sort": "on", "client_min_messages": "log"}
_SLOT_STATE = "state"
# The kernel counts in ticks, which would show as load in a short run.
_SLACK_SECONDS = 0.05


@dataclass
class Run:
    """What a run showed.  By the clock, sums over the connections; paired, means of a query."""

    columns: dict[str, float] = field(default_factory=dict)
    """Figures, by their names in results.csv.  One that is not known is left out."""
    answers: list[list[Row]] = field(default_factory=list)
    evidence: Evidence = field(default_factory=Evidence)

    def sample(self, server: Server, pid: int) -> None:
        files = [file for root in server.spill_directories for file in procfs.file_sizes(root)]
        named = [(os.path.basename(path), size) for path, size in files]
        self.evidence.suffixes.update(part for name, _ in named for part in name.split(".")[1:])
        self._peak("temp", sum(size for name, size in named if not name.startswith(_SLOT_STATE)))
        if server.is_local:
            query = "SELECT pid FROM pg_stat_activity WHERE %s IN (pid, leader_pid)"
            pids = database.fetch(server.control, query, pid)
            self._peak("memory", sum(procfs.private_memory(each) for (each,) in pids))

    def _peak(self, kind: str, size: int) -> None:
        if size > self.columns.get(column := f"peak_{kind}_bytes_per_connection", 0):
            self.columns[column] = size


def inspect(arm: Arm, workload: Workload) -> Run:
    """An untimed run, for the plan, the peaks, and whatever a timed one cannot see."""
    server, run = arm.server, Run()
    if server.limits:  # The trace would fill the log of a user's server.
        arm = replace(arm, settings={**arm.settings, **_TRACE_SORT})
        server.limits.settle()
    plan, messages, statements = run.evidence.plan, run.evidence.messages, workload.statements
    if workload.is_query:
        statements = (f"{_EXPLAIN_ANALYZE} {statements[0]}",)
    before = server.temp_bytes()

    with sessions.opened([arm]) as [session]:
        session.connection.add_notice_handler(lambda n: messages.append(n.message_primary or ""))
        if workload.explain:
            plan.update(session.run([f"EXPLAIN (FORMAT JSON) {workload.explain}"])[0][0][0]["Plan"])
        _, [rows] = sessions.run_together(
            [session], lambda _: session.run(statements), lambda: run.sample(server, session.pid)
        )
        run.sample(server, session.pid)  # A cursor's file is still there, and at its largest.
        if workload.audit:
            rows += session.run([workload.audit])

    size: float = server.temp_bytes() - before
    if workload.is_sampled:
        size = run.columns.get("peak_temp_bytes_per_connection", 0)
    run.columns.update(temp_bytes=size, written_bytes=size)
    if workload.is_delegated:
        del run.columns["peak_memory_bytes_per_connection"]
    if workload.is_query:
        plan.update(rows[0][0][0]["Plan"])
        block_size = int(server.ask("SHOW block_size"))
        run.columns["written_bytes"] = plan["Temp Written Blocks"] * block_size
    else:
        run.answers = [rows]
    if batches := run.evidence.batches():
        run.columns["batches"] = batches
    return run


def by_clock(arm: Arm, workload: Workload, count: int, seen: Run) -> Run:
    server, limits = arm.server, arm.server.limits
    if limits:
        limits.settle()
    columns = {**seen.columns}
    temp_before, before, others = server.temp_bytes(), server.usage(), procfs.others_seconds()
    other_writes, ours = 0, None
    with sessions.opened([arm] * count) as opened:
        with limits.in_force(columns) if limits else nullcontext():
            columns["wall_seconds"], answers = sessions.run_together(
                opened, lambda session: session.run(workload.statements)
            )
        # Without the postmaster's accounts, only a query without workers has a known CPU time.
        if server.is_local and not seen.evidence.used_workers():
            columns["cpu_seconds"] = ours = sum(procfs.cpu_seconds(each.pid) for each in opened)
        if workload.other_writes:
            other_writes = sum(each.run([workload.other_writes])[0][0] for each in opened)

    others, after = procfs.others_seconds() - others, server.usage()
    columns["written_bytes"] *= count
    columns["temp_bytes"] *= count
    if not workload.is_sampled:
        columns["temp_bytes"] = server.temp_bytes() - temp_before
    if before and after:
        ours = after.user_seconds - before.user_seconds
        columns["cpu_seconds"] = ours + after.system_seconds - before.system_seconds
        if not workload.is_sampled:
            columns["written_bytes"] = after.written_bytes - before.written_bytes - other_writes
    if ours is not None:
        columns["other_load"] = max(0, others - ours - _SLACK_SECONDS) / columns["wall_seconds"]
        cpus = len(os.sched_getaffinity(0))
        is_serial = not (workload.needs_workers or seen.evidence.used_workers())
        columns["cpus"] = min(count, cpus) if is_serial else cpus
    return Run(columns, answers)


def paired(arms: Sequence[tuple[Arm, Run]], workload: Workload, seconds: float) -> list[Run]:
    """Let a backend for each arm repeat the workload, all on one CPU.

    They take turns every few milliseconds, so whatever slows the machine slows them
    alike.  All go on until each has finished a query after the time is up, so that
    their finished queries, which are the ones counted, span nearly the same period.
    """
    runs = {arm: Run({**seen.columns}) for arm, seen in arms}
    done: set[Arm] = set()

    def repeat(session: sessions.Session) -> None:
        run, cpu_before = runs[session.arm], procfs.cpu_seconds(session.pid)
        while True:
            answer = session.run(workload.statements)
            session.run(["ROLLBACK", "CLOSE ALL"])  # Deleting the files is part of the cost.
            wall, cpu = time.monotonic() - started, procfs.cpu_seconds(session.pid) - cpu_before
            if len(done) < len(arms):
                run.answers.append(answer)
                n = len(run.answers)
                run.columns.update(wall_seconds=wall / n, cpu_seconds=cpu / n, paired_queries=n)
            if wall >= seconds:
                done.add(session.arm)
            session.begin()

    if limits := arms[0][0].server.limits:
        limits.settle()
    with sessions.opened(list(runs)) as opened:
        for session in opened:
            session.arm.server.pin(session.pid, max(os.sched_getaffinity(0)))
        started = time.monotonic()
        sessions.run_together(opened, repeat, lambda: len(done) == len(arms))
    return list(runs.values())
