"""Split a file of SQL into named queries.

Of INSERT ... SELECT and CREATE TABLE AS only the query is kept, since that is what
spills.  Even rolled back, the write would leave dead rows and advance sequences.

Splitting is a convenience, not the safeguard: the server gets each query as a
subquery, by a protocol that admits one statement, in a read-only transaction.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench.textfile import read_text
from bench.workloads import forms
from bench.workloads.model import SERIAL, Case, Dataset
from tooling.errors import UserError

_QUERY = r"(?<!\. )(?P<query>\(?(select|with|values|table) (\S+ )*?)"
# Statements, as their words outside parentheses.
_FORMS = [
    re.compile(form + "; ")
    for form in (
        rf"(?P<ctes>with .*? )?insert into \S+ (\S+ )*?(?<!default ){_QUERY}"
        r"((?<!\. )(?<!as )(on conflict (?!\. )|returning ).*)?",
        rf"create (\w+ ){{0,2}}(table|materialized view) .*? as {_QUERY}(with (no )?data )?",
        _QUERY,
    )
]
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
    try:
        queries = _split(text)
    except _BadSqlError as error:
        offset, problem = error.args
        line = text.count("\n", 0, offset) + 1
        raise UserError(f"{path}, line {line}: {problem}") from error
    if not queries:
        raise UserError(f"{path} holds no query")
    return queries


def _split(text: str) -> dict[str, Query]:
    queries: dict[str, Query] = {}
    name, depth = "", 0
    words: list[tuple[int, str]] = []  # Those outside parentheses, and the first inside.
    for offset, token, is_blank in [*_tokens(text), (len(text), ";", False)]:
        if is_blank:
            if not words and (label := _NAME.fullmatch(token)):
                name = label[1]
        elif token == "\\":
            raise _BadSqlError(offset, "psql's backslash commands are not supported")
        elif re.fullmatch(r"\$[0-9]+", token):
            raise _BadSqlError(offset, f"{token} needs a value; write one in its place")
        elif token != ";":
            if not depth:
                words.append((offset, token))
            elif words[-1][1] == "(" and token != "(":
                words[-1] = (words[-1][0], f"({token}")
            depth += (token == "(") - (token == ")")
            if depth < 0:
                raise _BadSqlError(offset, "this parenthesis closes nothing")
        elif words:
            name = name or f"query{len(queries) + 1}"
            if depth:
                raise _BadSqlError(words[0][0], "this query leaves a parenthesis open")
            if name in queries:
                raise _BadSqlError(words[0][0], f"a second query is named {name!r}")
            queries[name] = _query(text, [*words, (offset, token)])
            name, words = "", []
    return queries


def _query(text: str, words: list[tuple[int, str]]) -> Query:
    """The query in a statement, of which the words outside parentheses are given."""
    outline = "".join(f"{re.sub(r'[^(.;a-z_]', '?', word.lower())} " for _, word in words)
    if not (match := next(filter(None, (form.fullmatch(outline) for form in _FORMS)), None)):
        offset, word = words[0]
        hint = "; give settings with --set NAME=VALUE" if word.lower() == "set" else ""
        expected = "a query, INSERT ... SELECT or CREATE TABLE AS"
        raise _BadSqlError(offset, f"expected {expected}, found {word!r}{hint}")

    def part(group: str) -> str:
        start, end = (words[outline.count(" ", 0, each)][0] for each in match.span(group))
        return text[start:end].strip()

    is_insert = "ctes" in match.groupdict()
    if is_insert and match["ctes"]:
        return Query(f"{part('ctes')}\nSELECT * FROM (\n{part('query')}\n) AS inserted", True)
    return Query(part("query"), is_insert)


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
