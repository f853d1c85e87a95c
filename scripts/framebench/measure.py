"""Make a shape's rows spill, and pass the files through the frame code."""

from dataclasses import dataclass
from pathlib import Path

from psycopg import sql

from bench import database
from bench.database import Connection
from bench.workloads import tpch
from tooling.errors import UserError
from tooling.setting import SETTING

CODECS = ("lz4", "zstd")
_PASSES = 5

# Each returns its first row only when it has spilled all of the table "shape".
_SPILLS = {
    "join": "SELECT * FROM shape a JOIN shape b ON a.{0} = b.{0}",
    "sort": "SELECT * FROM shape ORDER BY {0}",
    "store": "SELECT *, count(*) OVER () FROM shape",
}


@dataclass(frozen=True)
class Figures:
    ratio: float
    """Stored size over raw size."""
    speed: float
    """Raw bytes encoded and decoded in a second."""


def load_tables(connection: Connection) -> None:
    with connection.transaction():
        tpch.TpchTables(0.1).load(connection)
    connection.execute("CREATE TABLE n AS SELECT generate_series(1::int8, 600000) AS i")


def create_function(connection: Connection, module: Path) -> None:
    connection.execute(
        sql.SQL(
            """CREATE FUNCTION measure_frames(files bytea[], tapes bool, plain bool,
                OUT raw int8, OUT stored int8, OUT seconds float8) AS {} LANGUAGE C STRICT"""
        ).format(str(module))
    )


def _capture(connection: Connection, path: str, query: str) -> None:
    """Put the uncompressed spill files of a query's rows in the table "spill"."""
    connection.execute("DROP TABLE IF EXISTS shape, spill; SELECT setseed(0)")
    database.fetch(connection, f"CREATE TABLE shape AS {query}")
    connection.execute(
        "ANALYZE shape; CREATE TABLE spill (files bytea[] STORAGE EXTERNAL);"
        "SET temp_file_compression = none"
    )
    key = database.scalar(
        connection,
        "SELECT attname FROM pg_attribute WHERE attrelid = 'shape'::regclass AND attnum = 1",
    )
    with connection.transaction():
        spill = sql.SQL(_SPILLS[path]).format(sql.Identifier(key))
        connection.execute(sql.SQL("DECLARE c NO SCROLL CURSOR FOR {}; FETCH c").format(spill))
        connection.execute(
            """INSERT INTO spill
            SELECT array_agg(pg_read_binary_file('base/pgsql_tmp/' || name)) FROM pg_ls_tmpdir()"""
        )


def _figures(connection: Connection, tapes: bool, plain: bool) -> Figures:
    [(raw, stored, seconds)] = database.fetch(
        connection, "SELECT m.* FROM spill, measure_frames(files, %s, %s) m", tapes, plain
    )
    if not raw:
        raise UserError("the rows of a shape did not spill")
    return Figures(stored / raw, raw / seconds)


def measure(connection: Connection, name: str, query: str) -> dict[str, Figures]:
    """For each column, the size in the first pass and the speed in the quickest."""
    path = name.partition(":")[0]
    _capture(connection, path, query)

    passes: dict[str, list[Figures]] = {}
    for _ in range(_PASSES):
        for codec in CODECS:
            database.configure(connection, {SETTING: codec})
            for plain in (True, False):
                figures = _figures(connection, path == "sort", plain)
                passes.setdefault(f"plain {codec}" if plain else codec, []).append(figures)
    return {key: Figures(runs[0].ratio, max(r.speed for r in runs)) for key, runs in passes.items()}
