"""Split a file of SQL into named queries.

Splitting is a convenience, not the safeguard: the server gets each query as a
subquery, by a protocol that admits one statement, in a read-only transaction.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from bench.textfile import read_text
from tooling.errors import UserError

_QUERY_STARTS = ("select", "with", "values", "table", "(")
_NAME = re.compile(r"--\s*name:\s*(.*?)\s*", re.IGNORECASE)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_TOKEN = re.compile(
    r"""
      (?P<blank>    \s+ | --[^\n]* )
    | (?P<comment>  /\* )
    | (?P<quoted>   [eE]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*"
                  | (?P<tag> \$(?:[^\W\d]\w*)?\$ ) .*? (?P=tag) )
    | (?P<unclosed> [eE]?' | " | \$(?:[^\W\d]\w*)?\$ )
    | (?P<other>    \w[\w$]* | \$[0-9]+ | . )
    """,
    re.VERBOSE | re.DOTALL,
)


class _BadSqlError(Exception):
    """Its arguments are an offset, and what is wrong there."""


def read_queries(path: Path) -> dict[str, str]:
    """Return the file's queries by name: a preceding "-- name: x", or query1, ..."""
    text = read_text(path)
    try:
        queries = _split(text)
    except _BadSqlError as error:
        offset, problem = error.args
        line = text.count("\n", 0, offset) + 1
        raise UserError(f"{path}, line {line}: {problem}") from error
    if not queries:
        raise UserError(f"{path} holds no query")
    return queries


def _split(text: str) -> dict[str, str]:
    queries: dict[str, str] = {}
    name = ""
    start = None
    depth = 0
    for offset, token, is_blank in [*_tokens(text), (len(text), ";", False)]:
        if is_blank:
            if start is None and (label := _NAME.fullmatch(token)):
                name = label[1]
        elif token == "\\":
            raise _BadSqlError(offset, "psql's backslash commands are not supported")
        elif re.fullmatch(r"\$[0-9]+", token):
            raise _BadSqlError(offset, f"{token} needs a value; write one in its place")
        elif token != ";":
            if start is None:
                _check_start(offset, token)
                start = offset
            depth += (token == "(") - (token == ")")
            if depth < 0:
                raise _BadSqlError(offset, "this parenthesis closes nothing")
        elif start is not None:
            name = name or f"query{len(queries) + 1}"
            if depth:
                raise _BadSqlError(start, "this query leaves a parenthesis open")
            if name in queries:
                raise _BadSqlError(start, f"a second query is named {name!r}")
            queries[name] = text[start:offset].strip()
            name, start = "", None
    return queries


def _check_start(offset: int, token: str) -> None:
    if token.lower() not in _QUERY_STARTS:
        hint = "; give settings with --set NAME=VALUE" if token.lower() == "set" else ""
        raise _BadSqlError(
            offset, f"expected a query (SELECT, WITH, VALUES or TABLE), found {token!r}{hint}"
        )


def _tokens(text: str) -> Iterator[tuple[int, str, bool]]:
    """Yield each token's offset, its text, and whether it is space or a comment."""
    offset = 0
    while match := _TOKEN.match(text, offset):
        if match["unclosed"]:
            raise _BadSqlError(offset, f"the quote {match[0]} is never closed")
        end = _comment_end(text, offset) if match["comment"] else match.end()
        yield offset, text[offset:end], bool(match["blank"] or match["comment"])
        offset = end


def _comment_end(text: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    raise _BadSqlError(start, "this comment is never closed")
