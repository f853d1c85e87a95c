"""TPC-H's tables, from tpchgen-cli, and its queries.

The figures are derived from TPC-H; they are not TPC-H results.
"""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from bench.units import GB
from bench.workloads import forms
from bench.workloads.model import Case, Connection, Dataset
from bench.workloads.queryfile import read_queries
from tooling import interrupt, process
from tooling.errors import UserError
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
_INDEXES = ("partsupp (ps_partkey)", "lineitem (l_partkey, l_suppkey)")

# The planner expects one row from query 21's anti-join, and would scan lineitem for each.
_SETTINGS = {"tpch-q21": {"enable_nestloop": "off"}}


def _generator() -> Path:
    return ensure_venv("bench", ["tpchgen-cli>=4,<5"]) / "tpchgen-cli"


def cases(scale: float) -> list[Case]:
    return [
        Case(TpchTables(scale), forms.any_query(name, text, _SETTINGS.get(name, {})))
        for name, (text, _) in read_queries(Path(__file__).with_name("tpch.sql")).items()
    ]


@dataclass(frozen=True)
class TpchTables(Dataset):
    scale: float

    def space(self) -> tuple[int, int]:
        return int(2 * GB * self.scale), int(GB * self.scale)

    def fetch(self) -> None:
        _generator()

    def load(self, connection: Connection) -> int:
        counts = {table: self._load_table(connection, table) for table in _TABLES}
        for index in _INDEXES:
            connection.execute(f"CREATE INDEX ON {index}")
        connection.execute(f"ANALYZE {', '.join(_TABLES)}")
        return counts["lineitem"]

    def _load_table(self, connection: Connection, table: str) -> int:
        options = ("--stdout", "--quiet", f"--scale-factor={self.scale}", f"--tables={table}")
        with interrupt.cleanup_stack() as stack:
            child = process.start(stack, [_generator(), "csv", *options], stdout=subprocess.PIPE)
            assert child.stdout is not None
            cursor = connection.execute(f"CREATE TABLE {table} ({_TABLES[table]})")
            with cursor.copy(f"COPY {table} FROM STDIN (FORMAT csv, HEADER match, FREEZE)") as copy:
                while data := child.stdout.read(2**20):
                    copy.write(data)
            if child.wait() != 0:
                raise UserError(f"tpchgen-cli failed to generate {table}")
        return cursor.rowcount
