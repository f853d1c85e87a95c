"""Connections that work at the same moment, each in a transaction that is rolled back."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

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


@dataclass
class Session:
    server: Server
    settings: Mapping[str, str]
    connection: Connection
    pid: int = 0
    abandoned: bool = False

    def begin(self) -> None:
        self.connection.execute("BEGIN READ ONLY" if self.server.read_only else "BEGIN")
        database.configure(self.connection, self.settings)

    def run(self, statements: Sequence[str]) -> list[Row]:
        rows = []
        for statement in statements:
            if self.abandoned:
                raise AbandonedError
            rows += database.fetch(self.connection, statement)
        return rows

    def has_ended(self) -> bool:
        if self.server.is_local:
            return not procfs.exists(self.pid)
        return not self.server.ask("SELECT count(*) FROM pg_stat_activity WHERE pid = %s", self.pid)


@contextmanager
def opened(wanted: Sequence[tuple[Server, Mapping[str, str]]]) -> Iterator[list[Session]]:
    """Afterwards the backends have ended, and so have reported their temporary files."""
    sessions = []
    with interrupt.cleanup_stack() as stack:
        for server, settings in wanted:
            session = Session(server, settings, database.connect(server.conninfo))
            stack.callback(session.connection.close)
            session.begin()
            session.pid = database.scalar(session.connection, "SELECT pg_backend_pid()")
            sessions.append(session)
        yield sessions
    process.wait_until(
        lambda: all(session.has_ended() for session in sessions),
        "the backends to end (is there a connection pooler?)",
    )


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
