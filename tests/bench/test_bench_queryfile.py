"""Splitting a user's file into queries."""

import pytest

from bench.workloads.queryfile import read_queries
from tooling.errors import UserError


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "queries.sql"
    path.write_bytes(text.encode(encoding))
    return read_queries(path)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT ';', 'it''s;', \"a;b\"",
        r"SELECT E'\';', 'C:\'",
        "SELECT $$;'$$, $a$ $$; $a$, price$usd$ FROM t",
        "SELECT /* ; /* ' */ ; */ 1",
        "SELECT -- ;'\n 1",
        "(SELECT :name, '%s', '{x}', 'é')",
    ],
)
def test_text_stays_text(tmp_path, query):
    assert read(tmp_path, f"{query};\nTABLE t") == {"query1": query, "query2": "TABLE t"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_names_encodings_and_line_ends(tmp_path, encoding, newline):
    text = "-- name: été\nselect 1;;\n\n-- other\nVALUES (2); -- end\n".replace("\n", newline)
    assert read(tmp_path, text, encoding) == {"été": "select 1", "query2": "VALUES (2)"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT 1;\nCOMMIT; DROP TABLE t", "line 2: expected a query.*'COMMIT'"),
        ("SET work_mem = 64", "--set NAME=VALUE"),
        ("SELECT 1 \\gexec", "backslash commands"),
        ("\nSELECT 'a;", "line 2: the quote ' is never closed"),
        ("SELECT $x$;", "never closed"),
        ("SELECT 1 /* /* */", "comment is never closed"),
        ("SELECT 1) AS a, (SELECT 2", "closes nothing"),
        ("SELECT (1;", "leaves a parenthesis open"),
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
