"""TPC-DS's queries give the same rows under every method.  Run by "scripts/check tpcds"."""

import os
import re
from contextlib import ExitStack
from functools import cache
from importlib.resources import files
from pathlib import Path

import duckdb
import pytest

from bench import database
from tooling.cluster import Cluster, scratch_directory
from tooling.setting import SETTING

SCALE = 0.05
QUERIES = range(1, 100)
METHODS = ("lz4", "zstd", "auto", "auto, short of space")
SETTINGS = {
    "work_mem": "64kB",
    # Every run then has its rows in the same order, also where they tie.
    "max_parallel_workers_per_gather": 0,
    "synchronize_seqscans": "off",
    "autovacuum": "off",
    # The planner expects one row from the CTEs of queries 4, 11 and 74, and would rescan them.
    "enable_nestloop": "off",
    "jit": "off",
    "fsync": "off",
    "log_temp_files": 0,
    "client_min_messages": "log",
}
# What keeps the correlated subqueries from being quadratic.
INDEXES = (
    "catalog_sales (cs_ship_customer_sk)",
    "catalog_sales (cs_item_sk)",
    "web_sales (ws_bill_customer_sk)",
    "web_sales (ws_item_sk)",
    "date_dim (d_date_sk)",
    "item (i_category)",
)


@pytest.fixture(scope="module")
def generator():
    # DuckDB loads an extension only if its makers have signed it.
    (extension,) = Path(files("duckdb_extension_tpcds")).rglob("*.duckdb_extension")
    with duckdb.connect() as duck:
        duck.load_extension(str(extension))
        duck.execute(f"CALL dsdgen(sf = {SCALE})")
        yield duck


@pytest.fixture(scope="module")
def server(generator, tmp_path_factory):
    csv = tmp_path_factory.mktemp("tpcds") / "table.csv"
    with ExitStack() as stack:
        home = scratch_directory(stack, Path("/var/tmp"))
        cluster = Cluster(stack, Path(os.environ["TEST_BINDIR"]), home)
        cluster.start(SETTINGS)
        connection = stack.enter_context(database.connect(cluster.conninfo))
        for table, ddl in generator.sql("SELECT table_name, sql FROM duckdb_tables()").fetchall():
            generator.table(table).write_csv(str(csv), header=False)
            with connection.execute(ddl).copy(f"COPY {table} FROM STDIN (FORMAT csv)") as copy:
                copy.write(csv.read_bytes())
        for index in INDEXES:
            connection.execute(f"CREATE INDEX ON {index}")
        connection.execute("VACUUM ANALYZE")
        yield connection


def run(server, query, method, limit_kb=-1):
    """A query's rows, and the bytes of its temporary files."""
    sizes = []

    def note(notice):
        sizes.extend(re.findall(r"^temporary file: .* size (\d+)", notice.message_primary))

    database.configure(server, {SETTING: method, "temp_file_limit": str(limit_kb)})
    server.add_notice_handler(note)
    try:
        return server.execute(query).fetchall(), sum(map(int, sizes))
    finally:
        server.remove_notice_handler(note)


@pytest.fixture(scope="module")
def outcomes(generator, server):
    """For the number of a query, what run() gives with each method."""
    texts = dict(generator.sql("FROM tpcds_queries()").fetchall())

    @cache
    def run_all(number):
        # Without its limit a query shows all of its rows, and its last sort can spill.
        query = re.sub(r"LIMIT 100\s*;\s*$", "", texts[number])
        found = {method: run(server, query, method) for method in ("none", "lz4", "zstd", "auto")}
        # With room to spare, auto would leave nearly every frame raw.  This is all that it needs.
        limit_kb = int(1.2 * found["zstd"][1]) // 1024 + 1024
        return found | {"auto, short of space": run(server, query, "auto", limit_kb)}

    return run_all


@pytest.mark.parametrize("number", QUERIES)
def test_same_rows(outcomes, number):
    for method in METHODS:
        assert outcomes(number)[method][0] == outcomes(number)["none"][0], method


def test_the_rows_went_through_compressed_files(outcomes):
    telling = [each for each in map(outcomes, QUERIES) if all(each["none"])]
    assert len(telling) > len(QUERIES) / 2
    stored = {method: sum(each[method][1] for each in telling) for method in ("none", *METHODS)}
    print(f"{len(telling)} queries spilled and had rows; bytes: {stored}")
    for method in ("lz4", "zstd", "auto, short of space"):
        assert stored[method] < 0.75 * stored["none"], method
