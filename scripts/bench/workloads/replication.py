"""Workloads that decode or apply one large transaction of real rows."""

from dataclasses import replace
from pathlib import Path

from bench.workloads import evidence, real
from bench.workloads.model import Case, Dataset, Workload

_ONE_BY_ONE = """
DO $$
DECLARE
    item t;
BEGIN
    FOR item IN TABLE t LIMIT {} LOOP
        BEGIN
            INSERT INTO items SELECT item.*;
        EXCEPTION WHEN unique_violation THEN
        END;
    END LOOP;
END $$"""


def _transaction(table: Dataset, subtransactions: int = 0) -> Dataset:
    """A slot that has yet to deliver a table's rows, or so many, each in a subtransaction."""
    return replace(
        table,
        # The rows are also in WAL and in the published table.  Each file takes a block.
        table_bytes=3 * table.table_bytes,
        spill_bytes=max(table.spill_bytes, 4096 * subtransactions),
        fill=f"{table.fill}; {Path(__file__).with_suffix('.sql').read_text()}",
        replicate=(
            "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots",
            "SELECT pg_create_logical_replication_slot('origin', 'pgoutput')",
            _ONE_BY_ONE.format(subtransactions) if subtransactions else "INSERT INTO items TABLE t",
            # Decoding reports the name that a table had at the time, so the changes go to the
            # new one.  That is unlogged, or each run would leave more WAL for the next to read.
            "ALTER TABLE items RENAME TO sent; CREATE UNLOGGED TABLE items (LIKE t)",
        ),
        main_table="sent",
    )


def _decode(name: str) -> Workload:
    return Workload(name, ("SELECT * FROM decode_all()",), evidence.DECODING, is_sampled=True)


def _apply(name: str) -> Workload:
    return Workload(
        name,
        ("COMMIT", "CALL apply_all()"),
        evidence.APPLY,
        audit="SELECT count(*), sum(hashtext(items::text)) FROM items",
        is_sampled=True,
        is_delegated=True,
    )


def cases(scale: float) -> list[Case]:
    return [
        Case(_transaction(table.dataset(scale)), form(f"{table.source.__name__}-{suffix}"))
        for table in real.TABLES
        for form, suffix in ((_decode, "decode"), (_apply, "apply"))
    ] + [Case(_transaction(real.TABLES[0].dataset(scale), 100_000), _decode("subxacts-decode"))]
