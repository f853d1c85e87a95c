"""Connections to a server."""

from collections.abc import Mapping
from typing import Any

import psycopg
import psycopg.sql

from tooling.errors import UserError

Row = tuple[Any, ...]
Connection = psycopg.Connection[Row]
DatabaseError = psycopg.Error


def connect(conninfo: str) -> Connection:
    return psycopg.connect(
        conninfo,
        autocommit=True,
        prepare_threshold=None,
        client_encoding="UTF8",
        fallback_application_name="run-hashjoins",
    )


def fetch(connection: Connection, statement: str, *parameters: object) -> list[Row]:
    """Run exactly one statement, verbatim if there are no parameters."""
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
