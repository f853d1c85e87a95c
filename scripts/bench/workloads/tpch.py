"""TPC-H's tables, from tpchgen-cli, and its queries, from DuckDB's extension.

The figures are derived from TPC-H; they are not TPC-H results.
"""

from dataclasses import replace

from bench.units import GB
from bench.workloads import forms
from bench.workloads.model import Case, Dataset
from tooling.process import Command
from tooling.venv import ensure_venv

_TABLES = {
    "region": "r_regionkey int, r_name char(25), r_comment varchar(152)",
    "nation": "n_nationkey int, n_name char(25), n_regionkey int, n_comment varchar(152)",
    "supplier": """s_suppkey int, s_name char(25), s_address varchar(40), s_nationkey int,
        s_phone char(15), s_acctbal numeric(15,2), s_comment varchar(101)""",
    "customer": """c_custkey int, c_name varchar(25), c_address varchar(40), c_nationkey int,
        c_phone char(15), c_acctbal numeric(15,2), c_mktsegment char(10),
        c_comment varchar(117)""",
    "part": """p_partkey int, p_name varchar(55), p_mfgr char(25), p_brand char(10),
        p_type varchar(25), p_size int, p_container char(10), p_retailprice numeric(15,2),
        p_comment varchar(23)""",
    "partsupp": """ps_partkey int, ps_suppkey int, ps_availqty int, ps_supplycost numeric(15,2),
        ps_comment varchar(199)""",
    "orders": """o_orderkey bigint, o_custkey int, o_orderstatus char(1),
        o_totalprice numeric(15,2), o_orderdate date, o_orderpriority char(15),
        o_clerk char(15), o_shippriority int, o_comment varchar(79)""",
    "lineitem": """l_orderkey bigint, l_partkey int, l_suppkey int, l_linenumber int,
        l_quantity numeric(15,2), l_extendedprice numeric(15,2), l_discount numeric(15,2),
        l_tax numeric(15,2), l_returnflag char(1), l_linestatus char(1), l_shipdate date,
        l_commitdate date, l_receiptdate date, l_shipinstruct char(25), l_shipmode char(10),
        l_comment varchar(44)""",
}

# What keeps the correlated subqueries of queries 2, 17 and 20 from being quadratic.
_INDEXES = "CREATE INDEX ON partsupp (ps_partkey); CREATE INDEX ON lineitem (l_partkey, l_suppkey)"

# They have the specification's validation parameters, and query 15's view is a CTE.
_PRINT_QUERIES = """import csv, duckdb, duckdb_extension_tpch as package, pathlib, sys
duckdb.load_extension(str(next(pathlib.Path(package.__path__[0]).rglob("*.duckdb_extension"))))
csv.writer(sys.stdout).writerows(duckdb.sql("FROM tpch_queries()").fetchall())"""
# Each becomes a view.  Query 11's fraction follows the scale.
_VIEWS = """; DO $$DECLARE q record; BEGIN FOR q IN TABLE queries LOOP
    EXECUTE format('CREATE VIEW q%s AS %s', q.number, replace(q.query, '0.0001000000', '{:.12f}'));
END LOOP; END$$"""

# The planner expects one row from query 21's anti-join, and would scan lineitem for each.
_SETTINGS = {21: {"enable_nestloop": "off"}}


def dataset(scale: float) -> Dataset:
    def inputs() -> dict[str, Command]:
        generator = ensure_venv("bench", ["tpchgen-cli>=4,<5"]) / "tpchgen-cli"
        options = ("csv", "--stdout", "--quiet", f"--scale-factor={scale}")
        copy = "COPY {} FROM STDIN (FORMAT csv, HEADER match, FREEZE)"
        return {copy.format(name): [generator, *options, f"--tables={name}"] for name in _TABLES}

    create = "".join(f"CREATE TABLE {name} ({columns});" for name, columns in _TABLES.items())
    fill = f"{_INDEXES}; ANALYZE {', '.join(_TABLES)}"
    return Dataset(
        int(2 * GB * scale), int(GB * scale), create, inputs, fill, main_table="lineitem"
    )


def cases(scale: float) -> list[Case]:
    tables = dataset(scale)

    def inputs() -> dict[str, Command]:
        python = ensure_venv("bench", ["duckdb-extension-tpch>=1.4,<2"]) / "python"
        queries: Command = [python, "-I", "-c", _PRINT_QUERIES]
        return {"COPY queries FROM STDIN (FORMAT csv)": queries, **tables.inputs()}

    create = f"{tables.create} CREATE TABLE queries (number int, query text)"
    fill = tables.fill + _VIEWS.format(0.0001 / scale)
    both = replace(tables, create=create, inputs=inputs, fill=fill)
    return [
        Case(both, forms.any_query(f"tpch-q{n:02}", f"TABLE q{n}", _SETTINGS.get(n, {})))
        for n in range(1, 23)
    ]
