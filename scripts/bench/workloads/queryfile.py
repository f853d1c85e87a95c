"""Split a file of SQL into named queries.

Of INSERT ... SELECT and CREATE TABLE AS only the query is kept, since that is what
spills.  Even rolled back, the write would leave dead rows and advance sequences.

Splitting is a convenience, not the safeguard: the server gets each query as a
subquery, by a protocol that admits one statement, in a read-only transaction.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple

from bench.textfile import read_text
from bench.workloads import forms
from bench.workloads.model import SERIAL, Case, Dataset
from tooling.errors import UserError
from tooling.venv import ensure_venv

PARSER = "pglast>=7"
"""PostgreSQL's own, as a library."""
_NAME = re.compile(r"--\s*name:\s*(.*?)\s*", re.IGNORECASE)
_BETWEEN_STATEMENTS = ("SQL_COMMENT", "C_COMMENT", "ASCII_59")


class Query(NamedTuple):
    text: str
    is_serial: bool
    """The query of an INSERT never gets parallel workers."""


def cases(path: Path) -> list[Case]:
    return [
        Case(Dataset(), forms.any_query(name, text, SERIAL if is_serial else {}))
        for name, (text, is_serial) in read_queries(path).items()
    ]


def read_queries(path: Path) -> dict[str, Query]:
    """Return the file's queries by name: a preceding "-- name: x", or query1, ..."""
    text = read_text(path)
    ensure_venv("bench", [PARSER])
    from pglast import parse_sql, parser

    def refusal(offset: int | None, problem: str) -> UserError:
        line = text[:offset].count("\n") + 1
        return UserError(f"{path}, line {line}: {problem.splitlines()[0]}")

    try:
        statements, tokens = parse_sql(text), parser.scan(text)
    except parser.ParseError as error:
        problem, offset = error.args
        is_psql = problem.endswith('near "\\"')
        hint = "; psql's backslash commands are not supported" * is_psql
        raise refusal(offset, problem + hint) from error
    words = [(token.start, token.name, text[token.start : token.end + 1]) for token in tokens]
    for offset, kind, word in words:
        if kind == "PARAM":
            raise refusal(offset, f"{word} needs a value; write one in its place")

    queries: dict[str, Query] = {}
    end = 0
    for each in statements:
        name = f"query{len(queries) + 1}"
        for start, kind, word in words:
            if start >= end and kind not in _BETWEEN_STATEMENTS:
                break
            if start >= end and (label := _NAME.fullmatch(word)):
                name = label[1] or name
        end = (each.stmt_location or 0) + each.stmt_len if each.stmt_len else len(text)
        if name in queries:
            raise refusal(start, f"a second query is named {name!r}")
        if not (query := _query(each.stmt, text[start:end].strip())):
            hint = "; give settings with --set NAME=VALUE" * (word.lower() == "set")
            expected = "a query, INSERT ... SELECT or CREATE TABLE AS"
            raise refusal(start, f"expected {expected}, found {word!r}{hint}")
        queries[name] = query
    if not queries:
        raise UserError(f"{path} holds no query")
    return queries


def _query(statement: Any, text: str) -> Query | None:
    from pglast import ast
    from pglast.stream import RawStream

    if isinstance(statement, ast.SelectStmt):
        return Query(text, False)
    if isinstance(statement, ast.CreateTableAsStmt) and isinstance(statement.query, ast.SelectStmt):
        return Query(RawStream()(statement.query), False)
    if not (isinstance(statement, ast.InsertStmt) and statement.selectStmt):
        return None
    text = RawStream()(statement.selectStmt)
    if statement.withClause:
        text = f"WITH {RawStream()(statement.withClause)} SELECT * FROM ({text}) AS inserted"
    return Query(text, True)
