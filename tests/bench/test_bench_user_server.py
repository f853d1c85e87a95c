"""A user's queries on a user's server, which here is a cluster of the test's."""

import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

from bench import database
from bench.reports.results import read_results
from bench_command import run, start
from tooling import cluster
from tooling.process import wait_until

JOIN = "SELECT a.* FROM t a JOIN t b USING (id)"


@pytest.fixture(scope="module")
def server(bindir):
    """A superuser's connection, and the connection string of an ordinary user."""
    with ExitStack() as stack:
        instance = cluster.Cluster(stack, bindir, cluster.scratch_directory(stack, Path("/tmp")))
        instance.start({"fsync": "off"})
        admin = stack.enter_context(database.connect(instance.conninfo))
        admin.execute(
            "CREATE TABLE t AS SELECT id, md5(id::text) FROM generate_series(1, 20000) id;"
            "CREATE SEQUENCE s; CREATE USER alice; GRANT ALL ON t, s TO alice; ANALYZE t;"
            'GRANT SET ON PARAMETER temp_file_compression TO alice; CREATE USER "Bob B";'
            "CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM t RETURNING 1'"
        )
        yield admin, f"host={instance.socket_directory} dbname=postgres user=alice password=sesame"


@pytest.fixture
def command(server, tmp_path):
    def arguments(sql):
        (tmp_path / "q.sql").write_text(sql)
        return (
            *("--server", server[1], "--queries", tmp_path / "q.sql", "--output", tmp_path / "out"),
            *("--work-mem=64kB", "--methods=none,lz4", "--runs=1"),
        )

    return arguments


def test_spilling_queries_are_timed(command, tmp_path):
    sql = f"-- name: join\n{JOIN} WHERE a.md5 NOT LIKE '%s;:x' -- why\n;\nSELECT 1"
    stdout, stderr = run(*command(sql), "--set=enable_mergejoin=off")
    plain, compressed = read_results(tmp_path / "out/results.csv")
    assert (plain.workload, plain.method, compressed.method) == ("join", "none", "lz4")
    assert 0 < compressed.temp_bytes < plain.temp_bytes
    assert 0 < compressed.written_bytes < plain.written_bytes
    assert plain.cpu_seconds is not None
    assert "query2 does not spill" in stderr
    written = b"".join(file.read_bytes() for file in (tmp_path / "out").iterdir())
    assert b"sesame" not in written + (stdout + stderr).encode()


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT wipe()", "read-only transaction"),
        ("INSERT INTO t SELECT wipe()", "read-only transaction"),
        ("SELECT nextval('s')", "read-only transaction"),
        ("SELECT * INTO u FROM t", "INTO is not allowed"),
        ("WITH d AS (DELETE FROM t RETURNING 1) TABLE d", "data-modifying"),
        ("SELECT set_config('transaction_read_only', 'off', false), wipe()", "read-write mode"),
    ],
)
def test_nothing_is_written(server, command, sql, message):
    assert message in run(*command(sql), status=1)[1]
    state = "SELECT count(*), to_regclass('u'), (SELECT is_called FROM s) FROM t"
    assert server[0].execute(state).fetchall() == [(20000, None, False)]


def test_statements_that_write_are_timed_and_leave_nothing(server, command, tmp_path):
    state = """SELECT count(*), pg_relation_size('t'), (SELECT is_called FROM s),
        (SELECT count(*) FROM pg_class) FROM t"""
    before = server[0].execute(state).fetchall()
    sql = f"""INSERT INTO t (id, md5) {JOIN} RETURNING nextval('s');
        WITH j AS ({JOIN}) INSERT INTO t WITH k AS (TABLE j) TABLE k ON CONFLICT DO NOTHING;
        CREATE TABLE u AS {JOIN} WITH DATA"""
    run(*command(sql), "--connections=2")
    spilled = {row.workload for row in read_results(tmp_path / "out/results.csv") if row.temp_bytes}
    assert spilled == {"query1", "query2", "query3"}
    assert server[0].execute(state).fetchall() == before


def test_every_query_is_checked_before_any_runs(command, tmp_path):
    _, stderr = run(*command(f"{JOIN}; SELECT nonsense; {JOIN}; TABLE absent"), status=1)
    assert 'query2 failed: column "nonsense" does not exist' in stderr
    assert 'query4 failed: relation "absent" does not exist' in stderr
    assert "spills" not in stderr

    _, stderr = run(*command(f"{JOIN}; {JOIN}; SELECT 1 / (id - 7) FROM t"), status=1)
    assert "query3 failed: division by zero" in stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("setting", "role", "options"),
    [("temp_file_compression", "Bob B", ()), ("temp_file_limit", "alice", ("--temp-limits=2",))],
)
def test_a_missing_right_names_the_grant(server, command, setting, role, options):
    context = "SELECT context FROM pg_settings WHERE name = %s"
    if database.scalar(server[0], context, setting) == "user":
        pytest.skip(f"anyone may set {setting} on this server")
    _, stderr = run(*command(JOIN), f"--server={server[1]} user='{role}'", *options, status=1)
    assert f'GRANT SET ON PARAMETER {setting} TO "{role}"' in stderr


def test_the_protocol_admits_one_statement(server):
    with pytest.raises(database.DatabaseError, match="multiple commands"):
        database.fetch(server[0], "SELECT 1; SELECT 2")


def test_differing_answers(command):
    sql = f"SELECT current_setting('temp_file_compression'), * FROM ({JOIN}) j"
    assert "with lz4 differs from an earlier one with none" in run(*command(sql), status=1)[1]


def test_differing_answers_can_be_accepted(command, tmp_path):
    run(*command(f"SELECT random(), * FROM ({JOIN}) j"), "--ignore-answers")
    assert len(read_results(tmp_path / "out/results.csv")) == 2


def test_interruption_cancels_the_query(server, command):
    def count(condition):
        query = f"SELECT count(*) FROM pg_stat_activity WHERE usename = 'alice' AND {condition}"
        return server[0].execute(query).fetchone()[0]

    process = start(*command("SELECT pg_sleep(600)"))
    wait_until(lambda: count("wait_event = 'PgSleep'"), "the query")
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=30)
    assert process.returncode == 130
    assert count("state = 'active'") == 0


def test_a_bad_connection_string_is_not_echoed(command):
    _, stderr = run(*command("SELECT 1"), "--server", "password=open sesame", status=1)
    assert "not a connection string" in stderr
    assert "sesame" not in stderr
