"""Three ways to run a workload: closely watched, by the clock, and paired by CPU time."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial

from bench import database, procfs
from bench.database import Connection, Row
from bench.running import sessions
from bench.running.sessions import Arm, Session
from bench.workloads import evidence
from bench.workloads.model import Workload

_EXPLAIN_ANALYZE = "EXPLAIN (ANALYZE, TIMING OFF, BUFFERS)"
_TRACE_SORT = {"trace_sort": "on", "client_min_messages": "log"}
_SLOT_STATE = ("/state", "/state.tmp")
PEAK_SPACE = "peak_temp_bytes_per_connection"
_PEAK_MEMORY = "peak_memory_bytes_per_connection"
_SIZES = ("temp_bytes", "written_bytes")
# The kernel counts in ticks, which would show as load in a short run.
_SLACK_SECONDS = 0.05


@dataclass
class Run:
    """What a run showed.  Sums over the connections; if paired, of each one's mean query."""

    columns: dict[str, float] = field(default_factory=dict)
    """Figures, by their names in results.csv.  One that is not known is left out."""
    answers: list[list[Row]] = field(default_factory=list)
    evidence: str = ""


def _work(opened: list[Session], sql: Sequence[str]) -> dict[Connection, Callable[[], list[Row]]]:
    return {session.connection: partial(session.run, sql) for session in opened}


def inspect(arm: Arm, workload: Workload) -> Run:
    """An untimed run, for the plan, the peaks, and whatever a timed one cannot see."""
    server, run, statements = arm.server, Run(), workload.statements
    if server.limits:  # The trace would fill the log of a user's server.
        arm = replace(arm, settings={**arm.settings, **_TRACE_SORT})
        server.limits.settle()
    if workload.is_query:
        statements = (f"{_EXPLAIN_ANALYZE} {statements[0]}",)
    before = server.temp_bytes()
    messages: list[str] = []
    names: set[str] = set()

    def sample() -> None:
        files = [file for root in server.spill_directories for file in procfs.file_sizes(root)]
        names.update(os.path.basename(path) for path, _ in files)
        sizes = {PEAK_SPACE: sum(size for path, size in files if not path.endswith(_SLOT_STATE))}
        if server.is_local and not workload.is_delegated:
            query = "SELECT pid FROM pg_stat_activity WHERE %s IN (pid, leader_pid)"
            pids = database.fetch(server.control, query, session.pid)
            sizes[_PEAK_MEMORY] = sum(procfs.private_memory(pid) for (pid,) in pids)
        run.columns.update({k: size for k, size in sizes.items() if size > run.columns.get(k, 0)})

    with sessions.opened([arm]) as [session]:
        session.connection.add_notice_handler(lambda n: messages.append(n.message_primary or ""))
        plan = session.run([f"EXPLAIN {workload.explain}"]) if workload.explain else []
        _, [rows] = database.run_together(_work([session], statements), sample)
        sample()  # A cursor's file is still there, and at its largest.
        if workload.audit:
            rows += database.run_together(_work([session], [workload.audit]))[1][0]

    plan, run.answers = (rows, []) if workload.is_query else (plan, [rows])
    run.evidence = "\n".join([*(line for (line,) in plan), *messages, *names])
    size = run.columns.get(PEAK_SPACE, 0) if workload.is_sampled else server.temp_bytes() - before
    run.columns.update(temp_bytes=size, written_bytes=size)
    if workload.is_query:
        block_size = int(server.ask("SHOW block_size"))
        run.columns["written_bytes"] = evidence.blocks_written(run.evidence) * block_size
    if batches := evidence.batches(run.evidence):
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
        work = _work(opened, workload.statements)
        with limits.in_force(columns) if limits else nullcontext():
            columns["wall_seconds"], answers = database.run_together(work)
        # Without the postmaster's accounts, only a query without workers has a known CPU time.
        if server.is_local and not evidence.used_workers(seen.evidence):
            columns["cpu_seconds"] = ours = sum(procfs.cpu_seconds(each.pid) for each in opened)
        if workload.other_writes:
            other_writes = sum(each.run([workload.other_writes])[0][0] for each in opened)

    others, after = procfs.others_seconds() - others, server.usage()
    columns.update({name: count * columns[name] for name in _SIZES})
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
        is_serial = not (workload.needs_workers or evidence.used_workers(seen.evidence))
        columns["cpus"] = min(count, cpus) if is_serial else cpus
    return Run(columns, answers)


def paired(arms: dict[Arm, Run], workload: Workload, count: int, seconds: float) -> dict[Arm, Run]:
    """Let `count` backends for each arm repeat the workload, the nth of each on the same CPU.

    They take turns every few milliseconds, so whatever slows the machine slows them
    alike.  All go on until each has finished a query after the time is up, so that
    their finished queries, which are the ones counted, span nearly the same period.
    """
    runs = {arm: Run({**seen.columns}) for arm, seen in arms.items()}
    means: dict[Connection, tuple[float, float]] = {}
    done: set[Connection] = set()

    def repeat(session: Session) -> None:
        cpu_before = procfs.cpu_seconds(session.pid)
        for n in itertools.count(1):
            answer = session.run(workload.statements)
            session.run(["ROLLBACK", "CLOSE ALL"])  # Deleting the files is part of the cost.
            wall, cpu = time.monotonic() - started, procfs.cpu_seconds(session.pid) - cpu_before
            if len(done) < len(opened):
                runs[session.arm].answers.append(answer)
                means[session.connection] = (wall / n, cpu / n)
            if wall >= seconds:
                done.add(session.connection)
            session.begin()

    if limits := next(iter(arms)).server.limits:
        limits.settle()
    cpus = sorted(os.sched_getaffinity(0), reverse=True)
    with sessions.opened([*arms] * count) as opened:
        for number, session in enumerate(opened):
            session.arm.server.pin(session.pid, cpus[number // len(arms) % len(cpus)])
        started = time.monotonic()
        work = {session.connection: partial(repeat, session) for session in opened}
        database.run_together(work, lambda: len(done) == len(opened))
    for arm, run in runs.items():
        walls, used = zip(*(means[each.connection] for each in opened if each.arm == arm))
        run.columns.update({name: count * run.columns[name] for name in _SIZES})
        run.columns.update(wall_seconds=max(walls), cpu_seconds=sum(used))
        run.columns["paired_queries"] = len(run.answers)
    return runs
