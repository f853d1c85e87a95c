"""The forms of workload that several groups share.  Each works on a table named t."""

from __future__ import annotations

from collections.abc import Mapping

from bench.workloads import evidence
from bench.workloads.model import SERIAL, Workload

HASH_JOIN = {"enable_mergejoin": "off", "enable_nestloop": "off"}


def query(name: str, text: str, spill: evidence.Spill, **settings: str) -> Workload:
    return Workload(name, (text,), spill, {**SERIAL, **settings})


def any_query(name: str, text: str, settings: Mapping[str, str]) -> Workload:
    return Workload(name, (_digest(text),), None, settings)


def _digest(text: str) -> str:
    """Reduce any query's rows, in whatever order, to one row on the server."""
    return (
        "SELECT pg_catalog.count(*),"
        " pg_catalog.sum(pg_catalog.hashtextextended(ROW(answer.*)::pg_catalog.text, 0))"
        f" FROM (\n{text}\n) AS answer"
    )


def join(name: str, sums: str, workers: int = 0, batches: int | None = None) -> Workload:
    return query(
        name,
        f"SELECT count(*), {sums} FROM t a JOIN t b ON a.id = b.id",
        evidence.PARALLEL_HASH_JOIN if workers else evidence.hash_join(batches),
        **HASH_JOIN,
        max_parallel_workers_per_gather=str(workers),
        parallel_setup_cost="0",
        parallel_tuple_cost="0",
    )


def index_build(name: str, keys: str, workers: int = 0) -> Workload:
    # Concurrent connections need an index name each.
    create = f"format('CREATE INDEX t_%s ON t ({keys})', pg_backend_pid())"
    in_order = f"SELECT row_number() OVER (ORDER BY {keys}), * FROM t"
    return Workload(
        name,
        (f"DO $$BEGIN EXECUTE {create}; END$$", f"{in_order} LIMIT 100"),
        evidence.PARALLEL_INDEX if workers else evidence.INDEX,
        {**SERIAL, "max_parallel_maintenance_workers": str(workers), "enable_sort": "off"},
        audit=_digest(in_order),
        other_writes="SELECT pg_relation_size('t_' || pg_backend_pid())",
    )


def held_cursor(name: str, fetch: int) -> Workload:
    """Store the table at commit, read it through, and fetch rows at both ends."""
    declare = "DECLARE c SCROLL CURSOR WITH HOLD FOR TABLE t"
    reads = (f"FETCH {fetch} c", "MOVE ALL c", f"FETCH BACKWARD {fetch} c")
    return Workload(name, (declare, "COMMIT", *reads), evidence.HELD_CURSOR, explain=declare)
