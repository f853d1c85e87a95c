"""Connections that work at the same moment, each in a transaction that is rolled back."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar

from psycopg.errors import ConfigurationLimitExceeded

from bench import database, procfs
from bench.database import Connection, Row
from bench.running.server import Server
from tooling import interrupt, process

# Short queries are watched closely; long ones no more than they need.
_MIN_PAUSE_SECONDS = 0.002
_MAX_PAUSE_SECONDS = 0.025
_CANCEL_SECONDS = 5

_Outcome = TypeVar("_Outcome")


class AbandonedError(Exception):
    """The session's work is no longer wanted."""


@dataclass(frozen=True)
class Arm:
    """One of the things that are compared."""

    server: Server
    method: str
    settings: Mapping[str, str] = field(default_factory=dict, compare=False)

    def __str__(self) -> str:
        return f"{self.server.label or ''} {self.method}".strip()


class OverLimitError(Exception):
    """An arm's query met temp_file_limit."""

    def __init__(self, arm: Arm, message: str) -> None:
        super().__init__(message)
        self.arm = arm


@dataclass
class Session:
    arm: Arm
    connection: Connection
    pid: int = 0
    abandoned: bool = False

    def begin(self) -> None:
        self.connection.execute("BEGIN" if self.arm.server.limits else "BEGIN READ ONLY")
        database.configure(self.connection, self.arm.settings)

    def run(self, statements: Sequence[str]) -> list[Row]:
        rows = []
        for statement in statements:
            if self.abandoned:
                raise AbandonedError
            try:
                rows += database.fetch(self.connection, statement)
            except ConfigurationLimitExceeded as error:
                raise OverLimitError(self.arm, database.cause(error)) from error
        return rows

    def has_ended(self) -> bool:
        if self.arm.server.is_local:
            return not procfs.exists(self.pid)
        query = "SELECT count(*) FROM pg_stat_activity WHERE pid = %s"
        return not self.arm.server.ask(query, self.pid)


@contextmanager
def opened(arms: Sequence[Arm]) -> Iterator[list[Session]]:
    """Afterwards the backends have ended, and so have reported their temporary files."""
    sessions: list[Session] = []

    def wait_for_ends() -> None:
        what = "the backends to end (is there a connection pooler?)"
        process.wait_until(lambda: all(session.has_ended() for session in sessions), what)

    try:
        with interrupt.cleanup_stack() as stack:
            for arm in arms:
                session = Session(arm, database.connect(arm.server.conninfo))
                stack.callback(session.connection.close)
                session.begin()
                session.pid = database.scalar(session.connection, "SELECT pg_backend_pid()")
                sessions.append(session)
            yield sessions
    except OverLimitError:  # The run goes on, and must not be charged with these files.
        wait_for_ends()
        raise
    wait_for_ends()


def run_together(
    sessions: Sequence[Session],
    work: Callable[[Session], _Outcome],
    watch: Callable[[], bool | None] | None = None,
) -> tuple[float, list[_Outcome]]:
    """Return the seconds until the last session is done, and each one's outcome.

    Meanwhile call watch often.  If that returns True, or on a failure or an
    interruption, the work is cancelled and there are no outcomes.
    """
    futures = []
    with ThreadPoolExecutor(len(sessions)) as pool:
        try:
            started = time.perf_counter()
            with interrupt.shielded():
                futures += [pool.submit(work, session) for session in sessions]
            seconds = 0.0
            while True:
                pause = min(max(seconds / 100, _MIN_PAUSE_SECONDS), _MAX_PAUSE_SECONDS)
                done, running = wait(futures, pause if watch else None, FIRST_EXCEPTION)
                seconds = time.perf_counter() - started
                outcomes = [future.result() for future in futures if future in done]
                if not running or (watch and watch()):
                    return seconds, outcomes if not running else []
        finally:
            # A request that arrives between two statements is lost, so repeat it.
            while wait(futures, _MAX_PAUSE_SECONDS).not_done:
                for session in sessions:
                    session.abandoned = True
                    with suppress(database.DatabaseError):
                        session.connection.cancel_safe(timeout=_CANCEL_SECONDS)
