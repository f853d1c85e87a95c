"""A cluster made by stock PostgreSQL works on the patched server, and on stock again."""

from __future__ import annotations

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling.build import Build
from tooling.errors import UserError
from tooling.setting import SETTING
from tooling.stepwise import PartialBuild
from tooling.unprivileged import lent, run_unprivileged

_LOAD = """
CREATE EXTENSION amcheck;
CREATE TABLE t AS SELECT i, md5((i / 10)::text) AS v FROM generate_series(1, 100000) i;
CREATE INDEX made_by_stock ON t (v);
CREATE TABLE expected AS SELECT sum(hashtext(v) # i) AS checksum FROM t;
"""
_IS_STOCK = f"DO $$BEGIN ASSERT current_setting('{SETTING}', true) IS NULL; END$$;"
_SPILL = f"""
CREATE EXTENSION tempcompress;
SET {SETTING} = lz4;
SET maintenance_work_mem = '1MB';
CREATE INDEX made_by_patched ON t (v, i);
DO $$BEGIN
    ASSERT (SELECT sum(stored_bytes) < sum(raw_bytes) / 2 FROM tempcompress_stats());
END$$;
DROP EXTENSION tempcompress;
"""
# The statistics survive only if the other server's file could be read.
_VERIFY = """
SET work_mem = '64kB';
SELECT bt_index_parent_check(indexrelid, true) FROM pg_index WHERE indrelid = 't'::regclass;
DO $$BEGIN
    ASSERT pg_stat_get_tuples_inserted('t'::regclass) = 100000;
    ASSERT (SELECT sum(hashtext(a.v) # b.i) FROM t a JOIN t b USING (i)) = (TABLE expected);
END$$;
"""


def check(patched: Build) -> None:
    stock = PartialBuild(patched)
    stock.compile_with([])

    with TemporaryDirectory(dir="/tmp") as scratch:
        home = Path(scratch)
        # The server user may be unable to reach the build directory.
        for name, build in (("stock", stock), ("patched", patched)):
            shutil.copytree(build.bindir.parent, home / name, symlinks=True)
        with lent(home):
            _run(home, "stock", "initdb", "--no-sync", "--auth=trust", "--no-locale")
            _serve(home, "stock", _IS_STOCK + _LOAD)
            _serve(home, "patched", _SPILL + _VERIFY)
            _serve(home, "stock", _IS_STOCK + _VERIFY)


def _serve(home: Path, server: str, script: str) -> None:
    log = home / "log"
    (home / "script.sql").write_text(script)
    (home / "script.sql").chmod(0o644)
    try:
        options = f"-k {home} -c listen_addresses="
        _run(home, server, "pg_ctl", "start", "--silent", f"--log={log}", f"--options={options}")
        try:
            _run(home, server, "psql", "-Xq", "-vON_ERROR_STOP=1", "-fscript.sql", "postgres")
        finally:
            _run(home, server, "pg_ctl", "stop", "--silent")
    except UserError as error:
        raise UserError(f"on the {server} server: {error}\n{log.read_text()}") from error


def _run(home: Path, server: str, program: str, *arguments: str) -> None:
    (libpq,) = (home / server).rglob("libpq.so")
    env = {"PGDATA": f"{home}/data", "PGHOST": str(home), "LD_LIBRARY_PATH": str(libpq.parent)}
    run_unprivileged([home / server / "bin" / program, *arguments], cwd=home, env=env)
