"""Workloads that decode or apply one large transaction of real rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from bench.workloads import evidence, real
from bench.workloads.model import Case, Connection, Dataset, Workload

# A slot serves one session at a time, so each works on a copy of "origin".  The result
# stays in memory, so that only decoding spills.
_DECODE = """
CREATE FUNCTION decode_all(OUT messages bigint, OUT checksum bigint) LANGUAGE plpgsql AS $$
DECLARE
    slot text := 'run_' || pg_backend_pid();
BEGIN
    PERFORM set_config('logical_decoding_work_mem', current_setting('work_mem'), true);
    SET LOCAL work_mem = '2047MB';
    -- A temporary slot goes away even if the query is cancelled, as paired ones are.
    PERFORM pg_copy_logical_replication_slot('origin', slot, true);
    -- Only the inserted rows are the same in every cluster: not LSNs, times or the table's OID.
    SELECT count(*), sum(hashbytea(substr(data, 6))) FILTER (WHERE get_byte(data, 0) = ascii('I'))
    INTO messages, checksum
    FROM pg_logical_slot_peek_binary_changes(
        slot, NULL, NULL, 'proto_version', '1', 'publication_names', 'pub');
    PERFORM pg_drop_replication_slot(slot);
END $$"""

# The server subscribes to itself.  A worker takes its settings from the subscription's owner.
_APPLY = """
CREATE PROCEDURE apply_all() LANGUAGE plpgsql AS $$
DECLARE
    run text := 'run_' || pg_backend_pid();
    publisher text := format(
        'host=%s port=%s user=%s dbname=%s options=-clogical_decoding_work_mem=%s',
        current_setting('unix_socket_directories'), current_setting('port'),
        user, current_database(), current_setting('work_mem'));
    origin text;
BEGIN
    PERFORM pg_copy_logical_replication_slot('origin', run);
    TRUNCATE items;
    EXECUTE format('CREATE ROLE %I SUPERUSER LOGIN', run);
    IF current_setting('temp_file_compression', true) IS NOT NULL THEN
        EXECUTE format('ALTER ROLE %I SET temp_file_compression FROM CURRENT', run);
    END IF;
    EXECUTE format('CREATE SUBSCRIPTION %I CONNECTION %L PUBLICATION pub'
        ' WITH (connect = false, streaming = on, disable_on_error)', run, publisher);
    EXECUTE format('ALTER SUBSCRIPTION %1$I OWNER TO %1$I; ALTER SUBSCRIPTION %1$I ENABLE', run);
    -- A worker applies only the tables that the catalog lists, which takes a connection.
    INSERT INTO pg_subscription_rel
    SELECT oid, 'items'::regclass, 'r' FROM pg_subscription WHERE subname = run
    RETURNING 'pg_' || srsubid INTO origin;
    COMMIT;

    WHILE coalesce(pg_replication_origin_progress(origin, false), '0/0') = '0/0' LOOP
        ASSERT (SELECT subenabled FROM pg_subscription WHERE subname = run), 'the worker failed';
        PERFORM pg_sleep(0.005);
    END LOOP;

    EXECUTE format('ALTER SUBSCRIPTION %1$I DISABLE;'
        ' ALTER SUBSCRIPTION %1$I SET (slot_name = NONE);'
        ' DROP SUBSCRIPTION %1$I; DROP ROLE %1$I', run);
    COMMIT;
    WHILE (SELECT active FROM pg_replication_slots WHERE slot_name = run) LOOP
        PERFORM pg_sleep(0.005);
    END LOOP;
    PERFORM pg_drop_replication_slot(run);
END $$"""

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


@dataclass(frozen=True)
class Transaction(Dataset):
    """A slot that has yet to deliver the insertion of a table's rows."""

    is_replicated: ClassVar[bool] = True

    table: real.PublicTable
    subtransactions: int | None = None
    """If given, only so many rows, each in a subtransaction."""

    def space(self) -> tuple[int, int]:
        tables, spill = self.table.space()
        # The rows are also in WAL and in the published table.  Each file takes a block.
        return 3 * tables, max(spill, 4096 * (self.subtransactions or 0))

    def fetch(self) -> None:
        self.table.fetch()

    def load(self, connection: Connection) -> int:
        rows = self.table.load(connection)
        connection.execute(
            "DROP PUBLICATION IF EXISTS pub; CREATE TABLE items (LIKE t);"
            f" CREATE PUBLICATION pub FOR TABLE items; {_DECODE}; {_APPLY}"
        )
        return min(rows, self.subtransactions or rows)

    def finish(self, connection: Connection) -> None:
        connection.execute("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
        connection.execute("SELECT pg_create_logical_replication_slot('origin', 'pgoutput')")
        if self.subtransactions:
            connection.execute(_ONE_BY_ONE.format(self.subtransactions))
        else:
            connection.execute("INSERT INTO items TABLE t")
        # Decoding reports the name that a table had at the time, so the changes go to the
        # new one.  That is unlogged, or each run would leave more WAL for the next to read.
        connection.execute("ALTER TABLE items RENAME TO sent; CREATE UNLOGGED TABLE items (LIKE t)")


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
    tables = [table.scaled(scale) for table in real.TABLES]
    return [
        *(
            Case(Transaction(table), form(f"{table.source.__name__}-{suffix}"))
            for table in tables
            for form, suffix in ((_decode, "decode"), (_apply, "apply"))
        ),
        Case(Transaction(tables[0], 100_000), _decode("subxacts-decode")),
    ]
