"""Workloads on public data: narrow rows with NULLs, prose, and wide rows with jsonb."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from bench.units import MB
from bench.workloads import evidence, forms, public_data
from bench.workloads.forms import query
from bench.workloads.model import Case, Dataset


@dataclass(frozen=True)
class PublicTable:
    """A source's columns, after a unique id and a key to sort and group by."""

    source: Callable[[Path], public_data.Rows]
    columns: str
    key: str
    index: str
    copies: int = 1
    copy_bytes: int = 70 * MB

    def dataset(self, scale: float) -> Dataset:
        copies = max(1, round(self.copies * scale))
        copy = f"COPY source ({self.names()}) FROM STDIN (FORMAT csv)"
        # Copies differ in id and in how key begins, so no join or sort brings them together.
        fill = f"""CREATE TABLE t WITH (parallel_workers = 2) AS
            SELECT n * (SELECT count(*) FROM source) + line AS id, concat(n, {self.key}) AS key,
                {self.names()} FROM generate_series(0, {copies - 1}) n,
            LATERAL (SELECT * FROM source WHERE n >= 0 OFFSET 0) s; ANALYZE t"""
        return Dataset(
            (copies + 1) * self.copy_bytes,
            2 * copies * self.copy_bytes,
            f"CREATE TEMP TABLE source (line serial, {self.columns})",
            lambda: {copy: ["cat", public_data.cached_csv(self.source)]},
            fill,
        )

    def names(self, form: str = "{0}") -> str:
        return ", ".join(form.format(column.split()[0]) for column in self.columns.split(","))

    def sums(self, alias: str = "") -> str:
        """Aggregates that need every column, and cost little beside the spill."""
        return f"sum(hashtext({alias}key)), sum(num_nonnulls({self.names(alias + '{0}')}))"


_FLIGHTS = PublicTable(
    public_data.flights,
    """year int, month int, day int, dep_time int, sched_dep_time int, dep_delay int,
    arr_time int, sched_arr_time int, arr_delay int, carrier text, flight int, tailnum text,
    origin text, dest text, air_time int, distance int, hour int, minute int,
    time_hour timestamptz""",
    key="tailnum, '/', month, '/', day",
    index="key, dest, id",
)
# A dictionary is in order already, so its entries are sorted as in a rhyming one.
_GCIDE = PublicTable(
    public_data.gcide, "word text, body text", "reverse(word)", index="key, left(body, 200), id"
)
_MANUAL = PublicTable(
    public_data.manual,
    "title text, body text, markup jsonb",
    key="title, line",
    index="key, left(body, 400), id",
    copies=8,
    copy_bytes=6 * MB,
)
TABLES = (_FLIGHTS, _GCIDE, _MANUAL)

_PARTS = 200
_PARTITION = f"""; CREATE TABLE parts (LIKE t) PARTITION BY HASH (id);
    DO $$BEGIN FOR n IN 0..{_PARTS - 1} LOOP EXECUTE format('CREATE TABLE part_%s PARTITION OF parts
        FOR VALUES WITH (MODULUS {_PARTS}, REMAINDER %1$s)', n); END LOOP; END$$;
    INSERT INTO parts TABLE t; CREATE TABLE piece AS SELECT * FROM t WHERE id % 128 = 0;
    ANALYZE parts, piece"""


def _rescans(table: PublicTable, rows: str, times: int) -> str:
    return (
        f"WITH c AS MATERIALIZED ({rows}) SELECT s.* FROM generate_series(1, {times}) g,"
        f" LATERAL (SELECT g, {table.sums()} FROM c WHERE id > g) s"
    )


def _operations(table: PublicTable, name: str, scale: float) -> list[Case]:
    sums = table.sums()
    both = f"{table.sums('a.')}, {table.sums('b.')}"
    # Skipping rows makes the sums depend on the order.
    sort = f"SELECT {sums} FROM (SELECT * FROM t ORDER BY key, id OFFSET 1000) s"
    values = table.names("any_value({0}) AS {0}")
    groups = f"SELECT {sums} FROM (SELECT key, {values} FROM t GROUP BY key) s"
    window = f"SELECT {sums}, max(n) FROM (SELECT *, count(*) OVER () AS n FROM t) s"
    workloads = [
        forms.join(f"{name}-join", both),
        forms.join(f"{name}-parallel-join", both, workers=2),
        query(f"{name}-sort", sort, evidence.SORT),
        forms.index_build(f"{name}-index", table.index),
        query(f"{name}-aggregate", groups, evidence.HASH_AGGREGATE, enable_sort="off"),
        query(f"{name}-cte", _rescans(table, "TABLE t", 3), evidence.rescanned("CTE Scan")),
        query(f"{name}-window", window, evidence.WINDOW),
    ]
    return [Case(table.dataset(scale), workload) for workload in workloads]


def cases(scale: float) -> list[Case]:
    return [c for table in TABLES for c in _operations(table, table.source.__name__, scale)]


def _small(table: PublicTable, name: str, scale: float) -> list[Case]:
    sums, whole = table.sums(), table.dataset(scale)
    each = " UNION ALL ".join(f"(SELECT * FROM part_{n} ORDER BY key, id)" for n in range(_PARTS))
    merged = f"SELECT {sums} FROM (SELECT * FROM ({each}) u ORDER BY key, id OFFSET 1000) s"
    again = (
        f"SELECT sum(x), sum(y) FROM generate_series(1, 2000) g, LATERAL (SELECT {sums}"
        " FROM (SELECT * FROM piece WHERE id > -g ORDER BY key, id OFFSET 10) s) r (x, y)"
    )
    join = f"SELECT {table.sums('a.')}, {table.sums('b.')} FROM {{0}} a JOIN {{0}} b USING (id)"
    # The planner expects this of one row in 200, and it is true of all.
    growing = join.format("t") + " WHERE b.id % 1 = 0"
    by_part = {**forms.HASH_JOIN, "enable_partitionwise_join": "on", "hash_mem_multiplier": "1"}
    tiny = [
        query(f"{name}-merge-append", merged, evidence.merged_sorts(_PARTS)),
        query(f"{name}-partitions", join.format("parts"), evidence.joins(_PARTS), **by_part),
        query(f"{name}-resort", again, evidence.REPEATED_SORT),
    ]
    workloads = [replace(workload, work_mem_kb=64) for workload in tiny]
    workloads.append(query(f"{name}-doubling", growing, evidence.GROWING_JOIN, **forms.HASH_JOIN))
    dataset = replace(whole, table_bytes=2 * whole.table_bytes, fill=whole.fill + _PARTITION)
    return [Case(dataset, workload) for workload in workloads]


def small(scale: float) -> list[Case]:
    """Many spills of a few hundred kB, and a join that has to split its batches."""
    return [c for table in TABLES for c in _small(table, table.source.__name__, scale)]


def large(scale: float) -> list[Case]:
    """A join and a sort that each spill about 6 GB of wide rows."""
    return [
        case
        for name, times in (("large-join", 110), ("large-sort", 217))
        for case in _operations(_MANUAL, "large", times * scale)
        if case.workload.name == name
    ]


def rereading(scale: float) -> list[Case]:
    """Prose that is written once and read very often."""
    rescans = _rescans(_GCIDE, "SELECT * FROM t LIMIT 20000", 100)
    leads = " + ".join(f"lead(id, {100 * k}, 0) OVER ()" for k in range(1, 101))
    readers = f"SELECT sum(x), max(body) FROM (SELECT body, {leads} AS x FROM t LIMIT 2000) s"
    workloads = [
        query("many-rescans", rescans, evidence.rescanned("CTE Scan")),
        replace(query("many-readers", readers, evidence.WINDOW), work_mem_kb=64),
    ]
    return [Case(_GCIDE.dataset(scale), workload) for workload in workloads]
