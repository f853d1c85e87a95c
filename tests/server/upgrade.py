"""A cluster made by stock PostgreSQL works on the patched server, and on stock again."""

from pathlib import Path

from scripted_cluster import ScriptedCluster
from tooling.cluster import scratch_directory
from tooling.interrupt import cleanup_stack
from tooling.setting import SETTING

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


def test_there_and_back(stock: Path, patched: Path) -> None:
    steps = ((stock, _IS_STOCK + _LOAD), (patched, _SPILL + _VERIFY), (stock, _IS_STOCK + _VERIFY))
    with cleanup_stack() as stack:
        home = scratch_directory(stack, Path("/tmp"))
        for bindir, script in steps:
            cluster = ScriptedCluster(stack, bindir, home)
            cluster.start({})
            cluster.sql(script)
            cluster.stop()
