"""The generated tables.  Each is t (id bigint, val), and the same on every run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from bench.units import MB

if TYPE_CHECKING:
    from bench.database import Connection

# Wide values are generated up to this volume, and copied beyond it.
_DISTINCT_BYTES = 32 * MB


@dataclass(frozen=True)
class Md5Rows:
    """The thread's table: a unique key, and md5 text that repeats in runs."""

    rows: int
    duplicates: int

    @property
    def table_bytes(self) -> int:
        return 85 * self.rows

    @property
    def spill_bytes(self) -> int:
        return 150 * self.rows

    def load(self, connection: Connection) -> int:
        connection.execute(
            "CREATE TABLE t WITH (parallel_workers = 2) AS"
            f" SELECT id, md5((id / {self.duplicates})::text) AS val"
            f" FROM (SELECT generate_series(0, {self.rows - 1}::bigint)) AS ids (id)"
        )
        connection.execute(
            "CREATE FUNCTION all_rows() RETURNS SETOF t STABLE LANGUAGE plpgsql"
            " AS 'BEGIN RETURN QUERY TABLE t; END'"
        )
        return self.rows


@dataclass(frozen=True)
class WideValues:
    """Values of one width, as many as make up a volume as they are stored."""

    column: str
    """The type and storage of val."""
    expression: str
    """val, in terms of id."""
    width: int
    volume: int
    duplicates: None = None

    @property
    def table_bytes(self) -> int:
        return 3 * self.volume + self.width

    @property
    def spill_bytes(self) -> int:
        return 3 * (self.volume + self.width)

    def load(self, connection: Connection) -> int:
        # Copies keep their TOAST compression, which saves compressing
        # gigabytes, and lie too far from the originals to share a frame.
        distinct = max(16, min(self.volume, _DISTINCT_BYTES) // self.width)
        connection.execute(f"CREATE TABLE t (id bigint, val {self.column})")
        connection.execute(
            f"INSERT INTO t SELECT id, {self.expression} FROM generate_series(1, {distinct}) id"
        )
        [(stored,)] = connection.execute("SELECT sum(pg_column_size(val) + 32) FROM t")
        copies = max(1, round(self.volume / int(stored)))
        connection.execute(
            f"INSERT INTO t SELECT n * {distinct}::bigint + id, val"
            f" FROM generate_series(1, {copies - 1}) n,"
            " LATERAL (SELECT * FROM t WHERE n > 0 OFFSET 0) AS originals"
        )
        return distinct * copies


def repetitive_text(width: int, storage: str, volume: int) -> WideValues:
    is_compressed = storage in ("pglz", "lz4")
    column = f"text COMPRESSION {storage}" if is_compressed else f"text STORAGE {storage}"
    expression = f"left(repeat(md5(id::text), {width // 32 + 1}), {width})"
    return WideValues(column, expression, width, volume)


def random_bytes(width: int, volume: int) -> WideValues:
    expression = (
        "(SELECT substr(string_agg(sha512(int8send(id) || int4send(part)), ''),"
        f" 1, {width}) FROM generate_series(0, {width // 64}) part)"
    )
    return WideValues("bytea STORAGE external", expression, width, volume)


@dataclass(frozen=True)
class UserTables:
    """Whatever the user's own server holds."""

    duplicates: None = None
    table_bytes: int = 0
    spill_bytes: int = 0

    def load(self, connection: Connection) -> None:
        """They are there already."""
