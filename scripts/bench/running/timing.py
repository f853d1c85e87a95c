"""Time a workload by the clock, or against others by CPU time."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from bench import procfs
from bench.database import Row
from bench.running import sessions
from bench.running.inspection import Inspection
from bench.workloads.model import Workload

# The kernel counts in ticks, which would show as load in a short run.
_SLACK_SECONDS = 0.05


@dataclass
class Timing:
    """By the clock, sums over the connections.  Paired, means over the queries."""

    wall_seconds: float = 0
    cpu_seconds: float | None = None
    temp_bytes: int | None = None
    written_bytes: int | None = None
    other_load: float | None = None
    answers: list[list[Row]] = field(default_factory=list)


def by_clock(arm: sessions.Arm, workload: Workload, count: int, seen: Inspection) -> Timing:
    server = arm.server
    server.settle()
    run = Timing(written_bytes=seen.written_bytes * count)
    temp_before, before, others = server.temp_bytes(), server.usage(), procfs.others_seconds()
    other_writes = 0
    with sessions.opened([arm] * count) as opened:
        with server.disturbance():
            run.wall_seconds, run.answers = sessions.run_together(
                opened, lambda session: session.run(workload.statements)
            )
        # Without the postmaster's accounts, only a query without workers has a known CPU time.
        if server.is_local and not seen.evidence.used_workers():
            run.cpu_seconds = sum(procfs.cpu_seconds(each.pid) for each in opened)
        if workload.other_writes:
            other_writes = sum(each.run([workload.other_writes])[0][0] for each in opened)

    others, after, ours = procfs.others_seconds() - others, server.usage(), run.cpu_seconds
    if before and after:
        ours = after.user_seconds - before.user_seconds
        run.cpu_seconds = ours + after.system_seconds - before.system_seconds
        run.written_bytes = after.written_bytes - before.written_bytes - other_writes
    if ours is not None:
        run.other_load = max(0, others - ours - _SLACK_SECONDS) / run.wall_seconds
    run.temp_bytes = server.temp_bytes() - temp_before
    if workload.is_sampled:
        run.temp_bytes = run.written_bytes = seen.temp_bytes * count
    return run


def paired(arms: Sequence[sessions.Arm], workload: Workload, seconds: float) -> list[Timing]:
    """Let a backend for each arm repeat the workload, all on one CPU.

    They take turns every few milliseconds, so whatever slows the machine slows them
    alike.  All go on until each has finished a query after the time is up, so that
    their finished queries, which are the ones counted, span nearly the same period.
    """
    timings: dict[int, Timing] = {}
    done: set[int] = set()

    def repeat(session: sessions.Session) -> None:
        answers: list[list[Row]] = []
        cpu_before = procfs.cpu_seconds(session.pid)
        while True:
            answers.append(session.run(workload.statements))
            session.run(["ROLLBACK", "CLOSE ALL"])  # Deleting the files is part of the cost.
            wall, cpu = time.monotonic() - started, procfs.cpu_seconds(session.pid) - cpu_before
            if len(done) < len(arms):
                count = len(answers)
                timings[session.pid] = Timing(wall / count, cpu / count, answers=answers[:])
            if wall >= seconds:
                done.add(session.pid)
            session.begin()

    arms[0].server.settle()
    with sessions.opened(arms) as opened:
        for session in opened:
            session.arm.server.pin(session.pid, max(os.sched_getaffinity(0)))
        started = time.monotonic()
        sessions.run_together(opened, repeat, lambda: len(done) == len(arms))
    return [timings[session.pid] for session in opened]
