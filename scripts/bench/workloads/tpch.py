"""TPC-H's tables, from tpchgen-cli, and its queries.

The figures are derived from TPC-H; they are not TPC-H results.
"""

from pathlib import Path

from bench.units import GB
from bench.workloads import forms
from bench.workloads.model import Case, Dataset
from bench.workloads.queryfile import read_queries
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

# The planner expects one row from query 21's anti-join, and would scan lineitem for each.
_SETTINGS = {"tpch-q21": {"enable_nestloop": "off"}}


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
    return [
        Case(dataset(scale), forms.any_query(name, query.text, _SETTINGS.get(name, {})))
        for name, query in read_queries(Path(__file__).with_suffix(".sql")).items()
    ]
