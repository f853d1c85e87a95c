"""Splitting a user's file into queries."""

import pytest

from bench.workloads.queryfile import PARSER, read_queries
from tooling.errors import UserError
from tooling.venv import ensure_venv


@pytest.fixture(scope="module", autouse=True)
def parser():
    ensure_venv("check", [PARSER])


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "queries.sql"
    path.write_bytes(text.encode(encoding))
    return {name: query.text for name, query in read_queries(path).items()}


@pytest.mark.parametrize(
    "query",
    [
        "SELECT ';', 'it''s;', \"a;b\"",
        r"SELECT E'\';', 'C:\'",
        "SELECT $$;'$$, $a$ $$; $a$, price$usd$ FROM t",
        "SELECT /* ; /* ' */ ; */ 1",
        "SELECT -- ;'\n 1",
        "(SELECT ':name', '%s', '{x}', 'é')",
    ],
)
def test_text_stays_text(tmp_path, query):
    assert read(tmp_path, f"{query};\nTABLE t") == {"query1": query, "query2": "TABLE t"}


@pytest.mark.parametrize(
    ("before", "query", "after"),
    [
        ("INSERT INTO t", "SELECT 1", ""),
        ('insert into s.values AS "select" (a, "with")', "TABLE u", "RETURNING *"),
        ("INSERT INTO t OVERRIDING SYSTEM VALUE", "((SELECT 1) UNION SELECT 2)", ""),
        ("INSERT INTO t (a)", "WITH w AS (TABLE u) TABLE w", "ON CONFLICT (a) DO UPDATE SET a = 1"),
        ("INSERT INTO t", "SELECT u.returning FROM u JOIN conflict ON conflict.a = 'on x'", ""),
        ("INSERT /* select */ INTO été", "SELECT 1 AS returning", ""),
        ("CREATE TABLE t AS", "SELECT a AS b FROM u", ""),
        ("CREATE TEMP TABLE IF NOT EXISTS t (a) WITH (fillfactor = 9) AS", "TABLE u", "WITH DATA"),
        ("CREATE MATERIALIZED VIEW v AS", "WITH data AS (TABLE u) TABLE data", "WITH NO DATA"),
    ],
)
def test_of_a_statement_that_writes_only_the_query_is_kept(tmp_path, before, query, after):
    from pglast import prettify

    kept = read(tmp_path, f"{before} {query} {after};")
    assert {name: prettify(text) for name, text in kept.items()} == {"query1": prettify(query)}


def test_an_insert_keeps_its_ctes(tmp_path):
    [kept] = read(tmp_path, "WITH RECURSIVE j AS (SELECT 1) INSERT INTO t SELECT a FROM j").values()
    assert kept == "WITH RECURSIVE j AS (SELECT 1) SELECT * FROM (SELECT a FROM j) AS inserted"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_names_encodings_and_line_ends(tmp_path, encoding, newline):
    text = "-- name: été\nselect 1;;\n\n-- other\nVALUES (2); -- end\n".replace("\n", newline)
    assert read(tmp_path, text, encoding) == {"été": "select 1", "query2": "VALUES (2)"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT 1;\nCOMMIT; DROP TABLE t", "line 2: expected a query.*'COMMIT'"),
        ("INSERT INTO t DEFAULT VALUES", "expected a query, INSERT ... SELECT or CREATE TABLE AS"),
        ("CREATE TABLE t (a int)", "expected a query"),
        ("DELETE FROM t WHERE a IN (SELECT 1)", "found 'DELETE'"),
        ("SET work_mem = 64", "--set NAME=VALUE"),
        ("SELECT 1 \\gexec", "backslash commands"),
        ("\nSELECT 'a;", "line 2: unterminated quoted string"),
        ("SELECT $x$;", "unterminated dollar-quoted string"),
        ("SELECT 1 /* /* */", r"unterminated /\* comment"),
        ("SELECT 1) AS a, (SELECT 2", r'line 1: syntax error at or near "\)"'),
        ("SELECT (1;", 'line 1: syntax error at or near ";"'),
        ("SELECT 'éééé',\n(1", "line 2: syntax error at end of input"),
        ("CREATE TABLE t AS EXECUTE p", "expected a query"),
        ("-- name: a\nSELECT 1;\n-- name: a\nSELECT 2", "line 4: a second query is named 'a'"),
        ("SELECT '$2';\nSELECT $1", r"line 2: \$1 needs a value"),
        ("-- nothing\n", "holds no query"),
    ],
)
def test_refusal(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_unknown_encoding_is_not_guessed(tmp_path):
    with pytest.raises(UserError, match="line 2: not valid UTF-8"):
        read(tmp_path, "SELECT\n'é'", "latin-1")
    with pytest.raises(UserError, match="save the file as UTF-8"):
        read(tmp_path, "SELECT 1", "utf-16")
