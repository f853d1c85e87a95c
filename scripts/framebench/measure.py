"""Make a shape's rows spill, and pass the files through the frame code."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from psycopg import sql

from bench import database, options
from bench.database import Connection
from bench.limits import Limits
from bench.programs import compile_c
from bench.progress import say
from bench.reports.tables import aligned
from bench.running.server import ThrowawayServer, server_settings
from bench.units import MB
from bench.workloads import forms, tpch
from bench.workloads.model import SERIAL
from bench.workloads.queryfile import read_queries
from tooling import interrupt, process
from tooling.errors import UserError
from tooling.setting import SETTING

_HERE = Path(__file__).parent
CODECS = ("lz4", "zstd")
_PASSES = 5

# Each returns its first row only when it has spilled all of the table "shape".
_SPILLS = {
    "join": "SELECT * FROM shape a JOIN shape b ON a.{0} = b.{0}",
    "sort": "SELECT * FROM shape ORDER BY {0}",
    "store": "SELECT *, count(*) OVER () FROM shape",
}


class Figures(NamedTuple):
    ratio: float
    """Stored size over raw size."""
    speed: float
    """Raw bytes encoded and decoded in a second."""


def start(stack: ExitStack, bindir: Path) -> ThrowawayServer:
    """A server that has the function measure_frames()."""
    headers = process.capture([bindir / "pg_config", "--includedir-server"]).strip()
    defaults = options.parse([])
    limits = Limits(stack, defaults, 0)
    module = limits.temp / "framebench.so"
    try:
        compile_c(
            _HERE / "framebench.c", module, "-Werror", "-fPIC", "-shared", "-isystem", headers
        )
    except UserError as error:
        raise UserError(
            f"was the server in {bindir} built with the whole series? {error}"
        ) from error
    settings = {**server_settings(defaults, []), **SERIAL, **forms.HASH_JOIN}
    server = ThrowawayServer(stack, (None, bindir), defaults.work_dir, settings, limits)
    create = """CREATE FUNCTION pg_temp.measure_frames(files bytea[], tapes bool, plain bool,
        OUT raw int8, OUT stored int8, OUT seconds float8) AS {} LANGUAGE C STRICT"""
    server.control.execute(sql.SQL(create).format(str(module)))
    return server


def all_shapes(bindir: Path) -> dict[str, dict[str, Figures]]:
    with interrupt.cleanup_stack() as stack:
        server = start(stack, bindir)
        server.load(tpch.dataset(0.1), {})
        server.control.execute("CREATE TABLE n AS SELECT generate_series(1::int8, 600000) AS i")
        shapes = read_queries(_HERE / "shapes.sql")
        return {name: measure(server.control, name, query.text) for name, query in shapes.items()}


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
        connection, "SELECT m.* FROM spill, pg_temp.measure_frames(files, %s, %s) m", tapes, plain
    )
    if not raw:
        raise UserError("the rows of a shape did not spill")
    return Figures(stored / raw, raw / seconds)


def measure(connection: Connection, name: str, query: str) -> dict[str, Figures]:
    """For each column, the size in the first pass and the speed in the quickest."""
    say(name)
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


def render(results: Mapping[str, Mapping[str, Figures]]) -> str:
    rows = [["", *next(iter(results.values()))]]
    for name, result in results.items():
        rows.append([name, *(f"{x.ratio:.1%} {x.speed / MB:4.0f}" for x in result.values())])
    title = "Stored size as % of raw, and MB/s through encoding plus decoding"
    lines = [title, "", *aligned(rows), ""]
    for codec in CODECS:
        pairs = [(result[codec], result[f"plain {codec}"]) for result in results.values()]
        sizes = [ours.ratio / plain.ratio for ours, plain in pairs]
        times = [plain.speed / ours.speed for ours, plain in pairs]
        lines.append(
            f"{codec}, geometric mean against plain: size {geometric_mean(sizes):.1%} "
            f"(worst {max(sizes):.1%}), time {geometric_mean(times):.0%}"
        )
    return "\n".join(lines) + "\n"
