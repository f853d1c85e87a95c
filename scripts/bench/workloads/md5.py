"""The thread's table of md5 text, and every kind of spill on it."""

from __future__ import annotations

import math
from dataclasses import replace

from bench.workloads import evidence, forms
from bench.workloads.forms import query
from bench.workloads.model import Case, Dataset, Workload

_SUMS = "count(*), sum(id), sum(hashtext(val))"
_BOTH = "sum(hashtext(a.val)), sum(hashtext(b.val))"

# Sets the width that the planner expects of val so that it chooses a number of batches.
# While the files' buffers would outweigh the hash table, it halves their number and
# doubles the table, which is why 4,096 batches would take 100 GB of real rows.
_OVERSTATE_WIDTH = """
SELECT pg_restore_attribute_stats('schemaname', 'public', 'relname', 't', 'attname', 'val',
    'inherited', false, 'avg_width', (0.7 * {batches} * memory / {rows} - 40)::int)
FROM generate_series(0, 20) doublings, LATERAL (VALUES (
    2 ^ doublings * pg_size_bytes(current_setting('work_mem'))
    * current_setting('hash_mem_multiplier')::float)) v (memory)
WHERE memory > {batches} * current_setting('block_size')::int ORDER BY doublings LIMIT 1
"""


def cases(rows: int, duplicates: int, *workloads: Workload, batches: int = 0) -> list[Case]:
    """On a table with a unique key, and text that repeats in runs."""
    fill = f"""CREATE TABLE t WITH (parallel_workers = 2) AS
        SELECT id, md5((id / {duplicates})::text) AS val
        FROM (SELECT generate_series(0, {rows - 1}::bigint)) AS ids (id); ANALYZE t;
        CREATE FUNCTION all_rows() RETURNS SETOF t STABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN QUERY TABLE t; END';"""
    fill += _OVERSTATE_WIDTH.format(batches=batches, rows=rows) if batches else ""
    return [Case(Dataset(85 * rows, 150 * rows, fill=fill), each, duplicates) for each in workloads]


def grouped_join(name: str, batches: int | None = None) -> Workload:
    """Hashing on val keeps equal values side by side in one batch, at any size.

    A semi-join stops at the first of the d matches; the test on id makes both sides spill it.
    """
    match = "SELECT FROM t b WHERE a.val = b.val AND a.id + b.id >= 0"
    text = f"SELECT {_SUMS} FROM t a WHERE EXISTS ({match})"
    return query(name, text, evidence.hash_join(batches, "Hash Semi Join"), **forms.HASH_JOIN)


def many_batches(rows: int, duplicates: int, batches: int) -> list[Case]:
    join = forms.join(f"hashjoin-{batches}", _BOTH, batches=batches)
    grouped = grouped_join(f"hashjoin-grouped-{batches}", batches)
    return cases(rows, duplicates, join, grouped, batches=batches)


# One long query whose spill stays small, to meet a change of load.
LONG_JOIN = query(
    "hashjoin-rescans",
    "SELECT sum((SELECT sum(hashtext(a.val) # hashtext(b.val) # g)"
    " FROM t a JOIN t b ON a.id = b.id WHERE g > 0)) FROM generate_series(1, 40) g",
    evidence.hash_join(),
    **forms.HASH_JOIN,
)


def paths(rows: int, work_mem_kb: int) -> list[Workload]:
    groups = f"SELECT {_SUMS}, max(n) FROM (SELECT id, val, count(*) AS n FROM t GROUP BY 1, 2) s"
    return [
        forms.join("hashjoin", _BOTH),
        forms.join("parallel-hashjoin", _BOTH, workers=2),
        *_tuplestores(rows),
        *_sorts(rows, work_mem_kb),
        query("hashagg", groups, evidence.HASH_AGGREGATE, enable_sort="off"),
    ]


def _tuplestores(rows: int) -> list[Workload]:
    loops = (
        f"SELECT {_SUMS} FROM (VALUES (0), (1), (2)) v (k)"
        " LEFT JOIN (SELECT id, val FROM t OFFSET 0) s ON id % 3 BETWEEN k AND k"
    )
    readers = " UNION ALL ".join(f"SELECT {_SUMS} FROM c WHERE id % 3 = {k}" for k in range(3))
    window = (
        "SELECT sum(hashtext(behind) # id), sum(hashtext(ahead) # id) FROM"
        f" (SELECT id, lag(val, {rows // 4}) OVER () AS behind,"
        f" lead(val, {rows // 4}) OVER () AS ahead FROM t) s"
    )
    # A WindowAgg cannot run backward, so the cursor gets a Materialize
    # node.  MOVE BACKWARD ALL would rewind it without reading anything.
    scroll = "DECLARE c SCROLL CURSOR FOR SELECT row_number() OVER (), id, val FROM t"
    back = (f"MOVE BACKWARD {max(1, rows // 10 - 100)} c", "FETCH BACKWARD 100 c")
    moves = (scroll, "MOVE FORWARD ALL c", *back * 10)
    return [
        query("materialize", loops, evidence.rescanned("Materialize")),
        query("cte", f"WITH c AS MATERIALIZED (TABLE t) {readers}", evidence.SHARED_CTE),
        query("window", window, evidence.WINDOW),
        query("srf", f"SELECT {_SUMS} FROM all_rows()", evidence.FUNCTION),
        Workload("scroll-cursor", moves, evidence.SCROLL_CURSOR, explain=scroll),
        forms.held_cursor("hold-cursor", fetch=1000),
    ]


def _sorts(rows: int, work_mem_kb: int) -> list[Workload]:
    merge = f"SELECT count(*), {_BOTH} FROM t a JOIN t b ON a.id / 2 = b.id / 2"
    only_merge = dict.fromkeys(("enable_hashjoin", "enable_nestloop", "enable_material"), "off")
    # The sums cover the upper half alone, and so depend on the order.
    sort = f"SELECT {_SUMS} FROM (SELECT * FROM t ORDER BY val, id OFFSET {rows // 2}) s"
    # A sort of about 100 bytes a row makes size / work_mem runs, and merges
    # work_mem / 272 kB of them at once, but never fewer than 6.
    one_pass_kb = 1024 * math.ceil(1.1 * math.sqrt(rows // 10 * 272) / 1024)
    return [
        query("mergejoin", merge, evidence.MERGE_JOIN, **only_merge),
        replace(query("sort", sort, evidence.ONE_PASS), work_mem_kb=max(work_mem_kb, one_pass_kb)),
        replace(query("sort-multipass", sort, evidence.PASSES), work_mem_kb=min(work_mem_kb, 256)),
        forms.index_build("btree", "val, id"),
        forms.index_build("parallel-btree", "val, id", workers=2),
    ]
