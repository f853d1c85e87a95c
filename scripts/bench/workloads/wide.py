"""Generated wide values: repetitive text, and random bytes."""

from collections.abc import Iterator

from bench.units import MB
from bench.workloads import forms
from bench.workloads.model import Case, Dataset

# A table stores this many bytes for each row asked for.
_BYTES_PER_ROW = 200
# Values are generated up to this volume, and copied beyond it.
_DISTINCT_BYTES = 32 * MB
_TEXTS = (
    ("400b", 400, ("plain",)),  # Too short for TOAST to touch, whatever the column says.
    ("4kb", 4000, ("plain", "external", "pglz", "lz4")),
    ("64kb", 64_000, ("external", "pglz", "lz4")),  # PLAIN values must fit a page.
    ("1mb", MB, ("external", "pglz", "lz4")),
)


def _values(column: str, expression: str, width: int, rows: int) -> Dataset:
    """Values of one width, as many as make up a volume as they are stored."""
    volume = rows * _BYTES_PER_ROW
    # Copies keep their TOAST compression, which saves compressing
    # gigabytes, and lie too far from the originals to share a frame.
    distinct = max(16, min(volume, _DISTINCT_BYTES) // width)
    copies = f"(SELECT round({volume}.0 / sum(pg_column_size(val) + 32))::int FROM t)"
    fill = f"""CREATE TABLE t (id bigint, val {column});
        INSERT INTO t SELECT id, {expression} FROM generate_series(1, {distinct}) id;
        INSERT INTO t SELECT n * {distinct}::bigint + id, val
            FROM generate_series(1, {copies} - 1) n,
            LATERAL (SELECT * FROM t WHERE n > 0 OFFSET 0) AS originals; ANALYZE t"""
    return Dataset(3 * volume + width, 3 * (volume + width), fill=fill)


def text(rows: int) -> Iterator[Case]:
    # Joins and sorts spill an out-of-line value as a pointer.  A held cursor
    # spills the value itself, compressed or not as TOAST left it.
    for label, width, storages in _TEXTS:
        value = f"left(repeat(md5(id::text), {width // 32 + 1}), {width})"
        for storage in storages:
            clause = "COMPRESSION" if storage in ("pglz", "lz4") else "STORAGE"
            yield Case(
                _values(f"text {clause} {storage}", value, width, rows),
                forms.held_cursor(f"text-{label}-{storage}", fetch=max(1, 400_000 // width)),
            )


def bytea(rows: int) -> Iterator[Case]:
    join = forms.join("bytea-1kb", "sum(hashbytea(a.val)), sum(hashbytea(b.val))")
    for width, workload in ((1000, join), (MB, forms.held_cursor("bytea-1mb", fetch=1))):
        value = (
            "(SELECT substr(string_agg(sha512(int8send(id) || int4send(part)), ''),"
            f" 1, {width}) FROM generate_series(0, {width // 64}) part)"
        )
        yield Case(_values("bytea STORAGE external", value, width, rows), workload)
