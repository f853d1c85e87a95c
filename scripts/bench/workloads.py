"""The catalogue of workloads, by name and by group."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from bench import datasets, evidence, tpch
from bench.model import Case, Dataset, Workload, digest
from bench.units import MB

# The text and bytea tables store this many bytes for each row asked for.
_WIDE_BYTES_PER_ROW = 200

_SERIAL = {"max_parallel_workers_per_gather": "0", "max_parallel_maintenance_workers": "0"}
_HASH_JOIN = {**_SERIAL, "enable_mergejoin": "off", "enable_nestloop": "off"}

_SUMS = "count(*), sum(id), sum(hashtext(val))"
_SELF_JOIN = "SELECT count(*), sum(hashtext(a.val)), sum(hashtext(b.val)) FROM t a JOIN t b"

_TEXT_WIDTHS = {"400b": 400, "4kb": 4000, "64kb": 64_000, "1mb": MB}
_TEXT_STORAGE = {
    "400b": ("plain",),  # Too short for TOAST to touch, whatever the column says.
    "4kb": ("plain", "external", "pglz", "lz4"),
    "64kb": ("external", "pglz", "lz4"),  # PLAIN values must fit a page.
    "1mb": ("external", "pglz", "lz4"),
}


@dataclass(frozen=True)
class Sizes:
    rows: Sequence[int]
    duplicates: Sequence[int]
    tpch_scale: float
    work_mem_kb: int


def _query(
    name: str,
    query: str,
    expected: str,
    check: evidence.Check,
    work_mem_kb: int,
    settings: Mapping[str, str] = _SERIAL,
) -> Workload:
    return Workload(name, (query,), expected, check, work_mem_kb, settings)


def _joins(work_mem_kb: int) -> list[Workload]:
    query = f"{_SELF_JOIN} ON a.id = b.id"
    parallel = {
        **_HASH_JOIN,
        "max_parallel_workers_per_gather": "2",
        "parallel_setup_cost": "0",
        "parallel_tuple_cost": "0",
    }
    return [
        _query(
            "hashjoin",
            query,
            "a serial hash join",
            evidence.serial_hash_join,
            work_mem_kb,
            _HASH_JOIN,
        ),
        _query(
            "parallel-hashjoin",
            query,
            "a parallel hash join",
            evidence.parallel_hash_join,
            work_mem_kb,
            parallel,
        ),
    ]


def _rescans(work_mem_kb: int) -> Workload:
    """One long query whose spill stays small, to meet a change of load."""
    return _query(
        "hashjoin-rescans",
        "SELECT sum((SELECT sum(hashtext(a.val) # hashtext(b.val) # g)"
        " FROM t a JOIN t b ON a.id = b.id WHERE g > 0)) FROM generate_series(1, 40) g",
        "a serial hash join",
        evidence.serial_hash_join,
        work_mem_kb,
        _HASH_JOIN,
    )


def _tuplestores(rows: int, work_mem_kb: int) -> list[Workload]:
    distance = rows // 4
    step = max(1, rows // 10 - 100)
    scroll = "DECLARE c SCROLL CURSOR FOR SELECT row_number() OVER (), id, val FROM t"
    return [
        _query(
            "materialize",
            f"SELECT {_SUMS} FROM (VALUES (0), (1), (2)) v (k)"
            " LEFT JOIN (SELECT id, val FROM t OFFSET 0) s ON id % 3 BETWEEN k AND k",
            "a rescanned Materialize node",
            evidence.rescanned_materialize,
            work_mem_kb,
        ),
        _query(
            "cte",
            "WITH c AS MATERIALIZED (TABLE t) "
            + " UNION ALL ".join(f"SELECT {_SUMS} FROM c WHERE id % 3 = {k}" for k in range(3)),
            "a CTE with several readers",
            evidence.shared_cte,
            work_mem_kb,
        ),
        _query(
            "window",
            "SELECT sum(hashtext(behind) # id), sum(hashtext(ahead) # id) FROM"
            f" (SELECT id, lag(val, {distance}) OVER () AS behind,"
            f" lead(val, {distance}) OVER () AS ahead FROM t) s",
            "a window function",
            evidence.window,
            work_mem_kb,
        ),
        _query(
            "srf",
            f"SELECT {_SUMS} FROM all_rows()",
            "a set-returning function",
            evidence.function_scan,
            work_mem_kb,
        ),
        # A WindowAgg cannot run backward, so the cursor gets a Materialize
        # node.  MOVE BACKWARD ALL would rewind it without reading anything.
        Workload(
            "scroll-cursor",
            (scroll, "MOVE FORWARD ALL c")
            + (f"MOVE BACKWARD {step} c", "FETCH BACKWARD 100 c") * 10,
            "a scrollable cursor",
            evidence.materialized_cursor,
            work_mem_kb,
            _SERIAL,
            is_query=False,
            explain=scroll,
        ),
        _held_cursor("hold-cursor", work_mem_kb, fetch=1000),
    ]


def _held_cursor(name: str, work_mem_kb: int, fetch: int) -> Workload:
    """Store the table at commit, read it through, and fetch rows at both ends."""
    declare = "DECLARE c SCROLL CURSOR WITH HOLD FOR TABLE t"
    return Workload(
        name,
        (declare, "COMMIT", f"FETCH {fetch} c", "MOVE ALL c", f"FETCH BACKWARD {fetch} c"),
        "a WITH HOLD cursor",
        evidence.held_cursor,
        work_mem_kb,
        _SERIAL,
        is_query=False,
        explain=declare,
    )


def _sorts(rows: int, work_mem_kb: int) -> list[Workload]:
    # The sums cover the upper half alone, and so depend on the order.
    query = f"SELECT {_SUMS} FROM (SELECT * FROM t ORDER BY val, id OFFSET {rows // 2}) s"
    # A sort of about 100 bytes a row makes size / work_mem runs, and merges
    # work_mem / 272 kB of them at once, but never fewer than 6.
    size_kb = rows // 10
    one_pass_kb = max(work_mem_kb, 1024 * math.ceil(1.1 * math.sqrt(size_kb * 272) / 1024))
    many_passes_kb = min(work_mem_kb, 256)
    return [
        _query(
            "mergejoin",
            f"{_SELF_JOIN} ON a.id / 2 = b.id / 2",
            "a merge join that restores marks in a sort",
            evidence.merge_join_over_sort,
            work_mem_kb,
            {
                **_SERIAL,
                "enable_hashjoin": "off",
                "enable_nestloop": "off",
                "enable_material": "off",
            },
        ),
        _query("sort", query, "a sort with one merge pass", evidence.single_pass_sort, one_pass_kb),
        _query(
            "sort-multipass",
            query,
            "a sort with several merge passes",
            evidence.multi_pass_sort,
            many_passes_kb,
        ),
        _index_build("btree", "a serial index build", evidence.serial_index_sort, work_mem_kb, 0),
        _index_build(
            "parallel-btree", "a parallel index build", evidence.parallel_index_sort, work_mem_kb, 2
        ),
    ]


def _index_build(
    name: str, expected: str, check: evidence.Check, work_mem_kb: int, workers: int
) -> Workload:
    # Concurrent connections need an index name each.
    create = (
        "DO $$BEGIN EXECUTE format('CREATE INDEX t_%s ON t (val, id)', pg_backend_pid()); END$$"
    )
    in_order = "SELECT row_number() OVER (ORDER BY val, id), * FROM t"
    return Workload(
        name,
        (create, f"{in_order} LIMIT 100"),
        expected,
        check,
        work_mem_kb,
        {
            **_SERIAL,
            "maintenance_work_mem": f"{work_mem_kb}kB",
            "max_parallel_maintenance_workers": str(workers),
            "enable_sort": "off",
        },
        is_query=False,
        audit=digest(in_order),
        other_writes="SELECT pg_relation_size('t_' || pg_backend_pid())",
    )


def _paths(rows: int, work_mem_kb: int) -> list[Workload]:
    aggregate = _query(
        "hashagg",
        f"SELECT {_SUMS}, max(n) FROM (SELECT id, val, count(*) AS n FROM t GROUP BY id, val) s",
        "a hash aggregation",
        evidence.hash_aggregate,
        work_mem_kb,
        {**_SERIAL, "enable_sort": "off"},
    )
    return [
        *_joins(work_mem_kb),
        *_tuplestores(rows, work_mem_kb),
        *_sorts(rows, work_mem_kb),
        aggregate,
    ]


def _text(volume: int, work_mem_kb: int) -> list[Case]:
    # Joins and sorts spill an out-of-line value as a pointer.  A held cursor
    # spills the value itself, compressed or not as TOAST left it.
    return [
        Case(
            datasets.repetitive_text(width, storage, volume),
            _held_cursor(f"text-{label}-{storage}", work_mem_kb, fetch=max(1, 400_000 // width)),
        )
        for label, width in _TEXT_WIDTHS.items()
        for storage in _TEXT_STORAGE[label]
    ]


def _bytea(volume: int, work_mem_kb: int) -> list[Case]:
    join = _query(
        "bytea-1kb",
        "SELECT count(*), sum(hashbytea(a.val)), sum(hashbytea(b.val))"
        " FROM t a JOIN t b ON a.id = b.id",
        "a serial hash join",
        evidence.serial_hash_join,
        work_mem_kb,
        _HASH_JOIN,
    )
    return [
        Case(datasets.random_bytes(1000, volume), join),
        Case(datasets.random_bytes(MB, volume), _held_cursor("bytea-1mb", work_mem_kb, fetch=1)),
    ]


def query_cases(
    dataset: Dataset,
    queries: Mapping[str, str],
    work_mem_kb: int | None,
    settings: Mapping[str, Mapping[str, str]],
) -> list[Case]:
    """Cases for arbitrary queries; settings are by the name of the query."""
    return [
        Case(
            dataset,
            Workload(
                name,
                (digest(text),),
                "any node",
                evidence.any_plan,
                work_mem_kb,
                settings.get(name, {}),
                may_fit=True,
            ),
        )
        for name, text in queries.items()
    ]


def _catalogue(sizes: Sizes) -> dict[str, list[Case]]:
    memory = sizes.work_mem_kb
    volumes = [rows * _WIDE_BYTES_PER_ROW for rows in sizes.rows]
    return {
        "paths": [
            Case(datasets.Md5Rows(rows, duplicates), workload)
            for rows in sizes.rows
            for duplicates in sizes.duplicates
            for workload in _paths(rows, memory)
        ],
        "long": [
            Case(datasets.Md5Rows(rows, duplicates), _rescans(memory))
            for rows in sizes.rows
            for duplicates in sizes.duplicates
        ],
        "text": [case for volume in volumes for case in _text(volume, memory)],
        "bytea": [case for volume in volumes for case in _bytea(volume, memory)],
        "tpch": query_cases(
            tpch.TpchTables(sizes.tpch_scale), tpch.queries(), memory, tpch.SETTINGS
        ),
    }


def groups() -> dict[str, list[str]]:
    """The names of the workloads in each group."""
    catalogue = _catalogue(Sizes(rows=[1], duplicates=[1], tpch_scale=1, work_mem_kb=64))
    return {group: [case.workload.name for case in cases] for group, cases in catalogue.items()}


def select(names: Iterable[str], sizes: Sizes) -> list[Case]:
    """The cases of the given workloads and groups, those of one dataset together."""
    wanted = set(names)
    return [
        case
        for group, cases in _catalogue(sizes).items()
        for case in cases
        if wanted & {"all", group, case.workload.name}
    ]
