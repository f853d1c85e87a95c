"""Connections to a server, and work on them that can be interrupted."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
import psycopg.sql

from tooling import interrupt
from tooling.errors import UserError

Row = tuple[Any, ...]
DatabaseError = psycopg.Error

# Short queries are watched closely; long ones no more than they need.
_MIN_PAUSE_SECONDS = 0.002
_MAX_PAUSE_SECONDS = 0.025
_CANCEL_SECONDS = 5

_Outcome = TypeVar("_Outcome")


class Connection(psycopg.Connection[Row]):
    is_abandoned = False

    def check_wanted(self) -> None:
        if self.is_abandoned:
            raise psycopg.errors.QueryCanceled("this work is no longer wanted")


def connect(conninfo: str) -> Connection:
    return Connection.connect(
        conninfo,
        autocommit=True,
        prepare_threshold=None,
        client_encoding="UTF8",
        fallback_application_name="run-hashjoins",
    )


def fetch(connection: Connection, statement: str, *parameters: object) -> list[Row]:
    """Run exactly one statement, verbatim if there are no parameters."""
    connection.check_wanted()
    # Binary results need the extended protocol, which refuses a second statement.
    cursor = connection.execute(statement.encode(), parameters or None, binary=True)
    return [] if cursor.description is None else cursor.fetchall()


def scalar(connection: Connection, query: str, *parameters: object) -> Any:
    [(value,)] = fetch(connection, query, *parameters)
    return value


def configure(connection: Connection, settings: Mapping[str, str]) -> None:
    for name, value in settings.items():
        try:
            fetch(connection, "SELECT set_config(%s, %s, false)", name, value)
        except psycopg.errors.InsufficientPrivilege as error:
            role = psycopg.sql.Identifier(connection.info.user).as_string()
            raise UserError(
                f"{cause(error)}; have a superuser run: GRANT SET ON PARAMETER {name} TO {role}"
            ) from error


def cause(error: DatabaseError) -> str:
    """The full text would point into the query as we wrapped it."""
    return error.diag.message_primary or str(error).strip()


def run_together(
    work: Mapping[Connection, Callable[[], _Outcome]],
    watch: Callable[[], bool | None] | None = None,
) -> tuple[float, list[_Outcome]]:
    """Return the seconds until the last connection's work is done, and each one's outcome.

    Meanwhile call watch often.  If that returns True, or on a failure or an interruption,
    the work is cancelled and there are no outcomes.  It runs in threads, which no signal
    interrupts: an exception in the middle of psycopg leaves a connection in no known state.
    """
    futures = []
    with interrupt.shielded(), ThreadPoolExecutor(len(work)) as pool:
        try:
            started, seconds = time.perf_counter(), 0.0
            futures += [pool.submit(task) for task in work.values()]
            while True:
                pause = min(max(seconds / 100, _MIN_PAUSE_SECONDS), _MAX_PAUSE_SECONDS)
                done, running = wait(futures, pause if watch else 0.1, FIRST_EXCEPTION)
                seconds = time.perf_counter() - started
                interrupt.check()
                outcomes = [future.result() for future in futures if future in done]
                if not running or (watch and watch()):
                    return seconds, outcomes if not running else []
        finally:
            # A request that arrives between two statements is lost, so repeat it.
            while wait(futures, _MAX_PAUSE_SECONDS).not_done:
                for connection in work:
                    connection.is_abandoned = True
                    with suppress(DatabaseError):
                        connection.cancel_safe(timeout=_CANCEL_SECONDS)
