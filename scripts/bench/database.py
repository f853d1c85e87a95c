"""Connections to a server, and what the benchmark asks of any server."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import psycopg

from bench.model import Dataset
from bench.results import BASELINE
from tooling.errors import UserError

Row = tuple[Any, ...]
Connection = psycopg.Connection[Row]
DatabaseError = psycopg.Error

SETTING = "temp_file_compression"


@dataclass(frozen=True)
class Usage:
    """Running totals over the server processes that have ended."""

    cpu_seconds: float
    written_bytes: int


class Server(Protocol):
    control: Connection
    """A connection for the benchmark's own questions."""
    read_only: bool
    is_local: bool
    """Are its process ids those of this machine?"""
    temp_directory: Path | None
    """Where its temporary files, and no others, can be seen."""

    def connect(self) -> Connection: ...

    def load(self, dataset: Dataset) -> int | None:
        """Replace the tables with a dataset's; return its number of rows."""

    def settle(self) -> None:
        """Bring the machine to the state in which every timed run starts."""

    def disturbance(self) -> AbstractContextManager[None]:
        """What else happens during a timed run."""

    def usage(self) -> Usage | None:
        """None if others use the server too."""


def connect(conninfo: str = "", **parameters: Any) -> Connection:
    return psycopg.connect(
        conninfo,
        autocommit=True,
        prepare_threshold=None,
        client_encoding="UTF8",
        fallback_application_name="run-hashjoins",
        **parameters,
    )


def fetch(connection: Connection, statement: str, *parameters: object) -> list[Row]:
    """Run exactly one statement, verbatim if there are no parameters."""
    # Binary results need the extended protocol, which refuses a second statement.
    cursor = connection.execute(statement.encode(), parameters or None, binary=True)
    return [] if cursor.description is None else cursor.fetchall()


def scalar(connection: Connection, query: str, *parameters: object) -> Any:
    [(value,)] = fetch(connection, query, *parameters)
    return value


def server_methods(connection: Connection) -> list[str]:
    """The values of the setting; none if the server lacks the patches."""
    rows = fetch(connection, "SELECT unnest(enumvals) FROM pg_settings WHERE name = %s", SETTING)
    return [method for (method,) in rows]


def choose_methods(offered: Sequence[str], wanted: Sequence[str] | None) -> list[str]:
    if not offered:
        if wanted is None or list(wanted) != [BASELINE]:
            raise UserError(
                f"this server has no setting {SETTING}: it was built without the patches. "
                f"Only --methods {BASELINE} can run on it"
            )
        return [BASELINE]
    for method in wanted or ():
        if method not in offered:
            raise UserError(f"this server lacks the method {method}; it has {', '.join(offered)}")
    return list(wanted or offered)
