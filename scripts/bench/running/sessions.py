"""Connections that work at the same moment, each in a transaction that is rolled back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from psycopg.errors import ConfigurationLimitExceeded, DiskFull

from bench import database, procfs
from bench.database import Connection, Row
from bench.running.server import Server
from tooling import interrupt, process


@dataclass(frozen=True)
class Arm:
    """One of the things that are compared."""

    server: Server
    method: str
    settings: Mapping[str, str] = field(default_factory=dict, compare=False)
    room: int | None = field(default=None, compare=False)
    """Bytes for each connection, on a file system that no other arm uses."""

    def __str__(self) -> str:
        return f"{self.server.label or ''} {self.method}".strip()


class OverLimitError(Exception):
    """An arm's query met temp_file_limit, or filled the disk."""

    def __init__(self, arm: Arm, message: str) -> None:
        super().__init__(message)
        self.arm = arm


@dataclass
class Session:
    arm: Arm
    connection: Connection
    pid: int = 0

    def begin(self) -> None:
        self.connection.execute("BEGIN" if self.arm.server.limits else "BEGIN READ ONLY")
        database.configure(self.connection, self.arm.settings)
        if self.arm.room:
            database.configure(self.connection, {"temp_tablespaces": f'"{self.arm.method}"'})

    def run(self, statements: Sequence[str]) -> list[Row]:
        rows = []
        for statement in statements:
            try:
                rows += database.fetch(self.connection, statement)
            except (ConfigurationLimitExceeded, DiskFull) as error:
                if isinstance(error, DiskFull) and not self.arm.room:
                    raise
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

    for arm, count in Counter(arms).items():
        if arm.room:
            arm.server.provide_room(arm.method, count * arm.room)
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
