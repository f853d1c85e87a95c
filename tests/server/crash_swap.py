"""Either server starts on the files of replication that the other one left in a crash."""

from pathlib import Path

from scripted_cluster import ScriptedCluster
from tooling import process
from tooling.cluster import scratch_directory
from tooling.interrupt import cleanup_stack
from tooling.setting import SETTING

_SETTINGS = {
    "wal_level": "logical",
    "max_prepared_transactions": 1,
    "logical_decoding_work_mem": "64kB",
}
# The publisher keeps the prepared transaction for one subscriber, and the other keeps its own.
_STREAMING = ("off", "on")
_FILES = ("pg_replslot/*/xid*", "base/pgsql_tmp/*/*.changes.*")
_SUBSCRIBE = r"""
\c postgres
CREATE DATABASE streaming_{0};
SELECT pg_create_logical_replication_slot('s_{0}', 'pgoutput');
\c streaming_{0}
CREATE TABLE t (i int, v text);
CREATE SUBSCRIPTION s_{0} CONNECTION '{1}' PUBLICATION p
    WITH (create_slot = false, copy_data = false, streaming = {0});
"""
_PREPARE = """
BEGIN;
INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 50000) i;
PREPARE TRANSACTION 'p';
"""
_CHECKSUM = "SELECT count(*), sum(hashtext(v) # i) FROM t"


def test_each_cleans_up_after_the_other(stock: Path, patched: Path) -> None:
    with cleanup_stack() as stack:
        home = scratch_directory(stack, Path("/tmp"))
        for step, bindir in enumerate((patched, stock, patched)):
            cluster = ScriptedCluster(stack, bindir, home)
            left = [file for pattern in _FILES for file in cluster.data.glob(pattern)]
            cluster.start({**_SETTINGS, **({SETTING: "lz4"} if bindir == patched else {})})
            if step == 0:
                cluster.sql("CREATE TABLE t (i int, v text); CREATE PUBLICATION p FOR TABLE t")
            for mode in _STREAMING:
                # Each server has a socket of its own.
                move = rf"\c streaming_{mode} \\ ALTER SUBSCRIPTION s_{mode} CONNECTION '{{1}}'"
                cluster.sql((move if step else _SUBSCRIBE).format(mode, cluster.conninfo))
            if step:
                _finish(cluster, left)
            _crash_while_spilling(cluster)


def _crash_while_spilling(cluster: ScriptedCluster) -> None:
    cluster.sql(_PREPARE)
    process.wait_until(lambda: all(any(cluster.data.glob(p)) for p in _FILES), "files of each kind")
    cluster.crash()


def _finish(cluster: ScriptedCluster, left: list[Path]) -> None:
    expected = cluster.sql(f"COMMIT PREPARED 'p'; {_CHECKSUM}")
    queries = [rf"\c streaming_{mode} \\ {_CHECKSUM}" for mode in _STREAMING]
    process.wait_until(lambda: set(map(cluster.sql, queries)) == {expected}, "every row to arrive")
    process.wait_until(lambda: not any(map(Path.exists, left)), "the old files to be removed")
