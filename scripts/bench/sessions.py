"""Connections that run a workload at the same moment, each in one transaction."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from threading import Event

from bench import database, interrupt, processes, procfs
from bench.database import Connection, Row, Server

# Short queries are watched closely; long ones no more than they need.
_MIN_PAUSE_SECONDS = 0.002
_MAX_PAUSE_SECONDS = 0.025
_CANCEL_SECONDS = 5


@contextmanager
def opened(server: Server, count: int, settings: Mapping[str, str]) -> Iterator[list[Connection]]:
    """Begin transactions that are rolled back; afterwards their backends have ended.

    A backend reports its temporary files, and is accounted for, when it ends.
    """
    connections = []
    with interrupt.cleanup_stack() as stack:
        for _ in range(count):
            connection = server.connect()
            stack.callback(connection.close)
            connection.execute("BEGIN READ ONLY" if server.read_only else "BEGIN")
            for name, value in settings.items():
                database.fetch(connection, "SELECT set_config(%s, %s, false)", name, value)
            connections.append(connection)
        pids = [database.scalar(each, "SELECT pg_backend_pid()") for each in connections]
        yield connections
    processes.wait_until(
        lambda: _have_ended(server, pids), "the backends to end (is there a connection pooler?)"
    )


def _have_ended(server: Server, pids: list[int]) -> bool:
    if server.is_local:
        return not any(map(procfs.exists, pids))
    query = "SELECT FROM pg_stat_activity WHERE pid = ANY (%s)"
    return not database.scalar(server.control, f"SELECT EXISTS ({query})", pids)


def _pause(elapsed: float) -> float:
    return min(max(elapsed / 100, _MIN_PAUSE_SECONDS), _MAX_PAUSE_SECONDS)


def run_together(
    connections: Sequence[Connection],
    statements: Sequence[str],
    watch: Callable[[], None] | None = None,
) -> tuple[float, list[list[Row]]]:
    """Return the seconds until the last connection is done, and each one's rows.

    Meanwhile call watch often.  A failure or an interruption cancels the rest.
    """
    abandoned = Event()

    def work(connection: Connection) -> list[Row]:
        rows = []
        for statement in statements:
            if not abandoned.is_set():
                rows += database.fetch(connection, statement)
        return rows

    futures = []
    with ThreadPoolExecutor(len(connections)) as pool:
        try:
            started = time.perf_counter()
            with interrupt.shielded():
                futures += [pool.submit(work, connection) for connection in connections]
            seconds = 0.0
            while True:
                done, running = wait(futures, _pause(seconds) if watch else None, FIRST_EXCEPTION)
                seconds = time.perf_counter() - started
                for future in done:
                    future.result()
                if not running:
                    return seconds, [future.result() for future in futures]
                if watch:
                    watch()
        finally:
            abandoned.set()
            # A request that arrives between two statements is lost, so repeat it.
            while wait(futures, _MAX_PAUSE_SECONDS).not_done:
                for connection in connections:
                    with suppress(database.DatabaseError):
                        connection.cancel_safe(timeout=_CANCEL_SECONDS)
