"""A cluster made by stock PostgreSQL works on the patched server, and on stock again."""

from __future__ import annotations

import re
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from scripted_cluster import ScriptedCluster
from tooling.cluster import scratch_directory
from tooling.errors import UserError
from tooling.interrupt import cleanup_stack
from tooling.layout import PROJECT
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
_ODD_DATABASE = '"it\'s a=b \\ too"'
_ADOPT = rf"""
CREATE ROLE "An analyst";
CREATE ROLE intern;
GRANT ALL ON PARAMETER {SETTING}, work_mem TO "An analyst" WITH GRANT OPTION;
GRANT SET ON PARAMETER {SETTING} TO PUBLIC;
SET ROLE "An analyst";
GRANT SET ON PARAMETER {SETTING} TO intern;
RESET ROLE;
ALTER ROLE ALL SET {SETTING} = auto;
ALTER ROLE intern SET {SETTING} = lz4;
ALTER ROLE intern IN DATABASE postgres SET {SETTING} = zstd;
ALTER DATABASE postgres SET {SETTING} = lz4;
ALTER DATABASE postgres SET work_mem = '5MB';
ALTER SYSTEM SET {SETTING} = zstd;
ALTER SYSTEM SET shared_preload_libraries = auto_explain, '$libdir/tempcompress', amcheck;
\c template1
CREATE EXTENSION tempcompress;
CREATE FUNCTION answer() RETURNS int SET {SETTING} = none SET work_mem = '6MB' RETURN 42;
\c postgres
CREATE DATABASE {_ODD_DATABASE};
CREATE EXTENSION tempcompress;
CREATE VIEW savings AS TABLE tempcompress_server_stats;
CREATE PROCEDURE choose() LANGUAGE sql AS 'SET {SETTING} = lz4';
"""
_LOOK_ALIKES = f"""
CREATE TABLE typed (sample tempcompress_server_stats);
CREATE TABLE tempcompress_history ({SETTING}_then text CHECK ({SETTING}_then <> ''));
CREATE VIEW tempcompress_stats_history AS TABLE tempcompress_history;
CREATE VIEW labelled AS SELECT 1 AS tempcompress;
CREATE FUNCTION tempcompress_count() RETURNS int8 LANGUAGE sql
    AS 'SELECT count(*) FROM tempcompress_stats_history';
"""
_MENTION = f"""
CREATE EXTENSION tempcompress;
CREATE FUNCTION counts() RETURNS void LANGUAGE plpgsql AS 'BEGIN PERFORM tempcompress_stats(); END';
CREATE FUNCTION loads() RETURNS void LANGUAGE sql AS $$LOAD '$libdir/tempcompress'$$;
CREATE FUNCTION links() RETURNS void LANGUAGE sql
    AS $$CREATE FUNCTION linked() RETURNS void LANGUAGE c AS '$libdir/tempcompress'$$;
CREATE MATERIALIZED VIEW shown AS SELECT current_setting('{SETTING}');
CREATE TABLE log (method text DEFAULT current_setting('{SETTING}'),
    CONSTRAINT checked CHECK (method = current_setting('{SETTING}')));
CREATE POLICY guarded ON log USING (method = current_setting('{SETTING}'));
CREATE ROLE intern;
ALTER ROLE intern SET session_preload_libraries = tempcompress;
ALTER SYSTEM SET {SETTING} = zstd;
"""
_OLD_EXTENSION = """
CREATE ROLE analyst;
CREATE EXTENSION tempcompress VERSION '{version}';
CREATE VIEW counts AS SELECT * FROM tempcompress_stats();
CREATE VIEW estimates AS SELECT method, raw_bytes FROM tempcompress_estimate('SELECT 1');
REVOKE ALL ON FUNCTION tempcompress_stats(), tempcompress_estimate({arguments}) FROM PUBLIC;
GRANT ALL ON FUNCTION tempcompress_stats(), tempcompress_estimate({arguments}) TO analyst;
"""
_USE_EXTENSION = """
TABLE counts;
TABLE estimates;
SELECT DISTINCT proname, role FROM pg_proc, unnest('{public, analyst}'::name[]) role
WHERE proname ~ '^tempcompress_(stats|estimate)' AND has_function_privilege(role, oid, 'EXECUTE')
ORDER BY 1, 2;
"""


def _start(stack: ExitStack, bindir: Path, home: Path | None = None) -> ScriptedCluster:
    cluster = ScriptedCluster(stack, bindir, home or scratch_directory(stack, Path("/tmp")))
    cluster.start({})
    return cluster


def test_there_and_back(stock: Path, patched: Path) -> None:
    steps = ((stock, _IS_STOCK + _LOAD), (patched, _SPILL + _VERIFY), (stock, _IS_STOCK + _VERIFY))
    with cleanup_stack() as stack:
        home = scratch_directory(stack, Path("/tmp"))
        for bindir, script in steps:
            cluster = _start(stack, bindir, home)
            cluster.sql(script)
            cluster.stop()


def test_going_back(stock: Path, patched: Path) -> None:
    with cleanup_stack() as stack:
        home = scratch_directory(stack, Path("/tmp"))
        script = shutil.copy(PROJECT / "scripts/going-back.sql", home)
        cluster = _start(stack, patched, home)
        cluster.sql(_ADOPT)
        configuration = cluster.data / "postgresql.conf"
        original = configuration.read_text()
        configuration.write_text(f"{original}{SETTING.title()} = lz4\n")

        def go_back() -> str:
            return cluster.run("psql", "-X", "-f", script, cluster.conninfo)

        with pytest.raises(
            UserError, match="(?s)by hand.*view public.savings in database postgres"
        ):
            go_back()
        cluster.sql("DROP VIEW savings")
        with pytest.raises(UserError, match=r"choose\(\) in database postgres\n.*conf, line \d+\n"):
            go_back()
        cluster.sql("DROP PROCEDURE choose")
        configuration.write_text(original)
        assert "Ready" in go_back()
        cluster.stop()

        cluster = _start(stack, stock, home)
        assert cluster.sql("SHOW shared_preload_libraries").strip() == "auto_explain, amcheck"
        assert cluster.sql("SELECT parname FROM pg_parameter_acl").strip() == "work_mem"
        dump = cluster.run("pg_dumpall", "-d", cluster.conninfo)
        assert not re.search("temp_?(file_)?compress", dump)
        assert dump.count("SET work_mem TO '6MB'") == 2
        assert cluster.sql("SHOW work_mem").strip() == "5MB"
        cluster.stop()
        _pg_upgrade(stack, stock, cluster)


def test_going_back_lists_its_changes(patched: Path) -> None:
    with cleanup_stack() as stack:
        home = scratch_directory(stack, Path("/tmp"))
        script = shutil.copy(PROJECT / "scripts/going-back.sql", home)
        cluster = _start(stack, patched, home)
        cluster.sql(_ADOPT + _LOOK_ALIKES)

        def go_back(*options: str) -> list[str]:
            return cluster.run("psql", "-X", *options, "-f", script, cluster.conninfo).splitlines()

        def state() -> str:
            dump = re.sub(
                r"\\(un)?restrict .*", "", cluster.run("pg_dumpall", "-d", cluster.conninfo)
            )
            return dump + (cluster.data / "postgresql.auto.conf").read_text()

        before = state()
        with pytest.raises(UserError, match="Boolean"):
            go_back("-vdry_run=please")
        with pytest.raises(UserError, match="by hand") as failure:
            go_back("-vdry_run=on")
        assert re.findall(r"(?m)^(.*) in database postgres$", str(failure.value)) == [
            "column sample of table public.typed",
            "function public.choose()",
            "view public.savings",
        ]
        assert state() == before

        cluster.sql("DROP VIEW savings; DROP TABLE typed; DROP PROCEDURE choose")
        before = state()
        heading, *listed, verdict = go_back("-vdry_run=on")
        assert heading.startswith("Dry run")
        assert (verdict, state()) == ("Nothing was changed.", before)
        assert go_back() == ["Making these changes.", *listed, "Ready for the stock server."]
        for change in (
            f"ALTER SYSTEM SET {SETTING} = DEFAULT",
            f"ALTER ROLE intern IN DATABASE postgres RESET {SETTING}",
            f"REVOKE ALL ON PARAMETER {SETTING} FROM PUBLIC CASCADE",
            f"In database template1:\nALTER ROUTINE public.answer() RESET {SETTING}",
            "In database postgres:\nDROP EXTENSION tempcompress",
        ):
            assert change in "\n".join(listed)
        assert all(line.startswith("In ") for line in go_back()[1:-1])
        assert cluster.sql("SELECT tempcompress_count()").strip() == "0"


def test_going_back_names_what_remains(patched: Path) -> None:
    with cleanup_stack() as stack:
        home = scratch_directory(stack, Path("/tmp"))
        script = shutil.copy(PROJECT / "scripts/going-back.sql", home)
        cluster = _start(stack, patched, home)
        cluster.sql(_MENTION)
        cluster.stop()
        awkward = {"allow_alter_system": "off", "standard_conforming_strings": "off"}
        cluster.start({SETTING: "auto", "shared_preload_libraries": "tempcompress", **awkward})
        with pytest.raises(UserError, match="by hand") as failure:
            cluster.run("psql", "-X", "-f", script, cluster.conninfo)
        for item in (
            "function public.counts()",
            "function public.loads()",
            "function public.links()",
            "materialized view public.shown",
            "default value for column method of table public.log",
            "constraint checked on table public.log",
            "policy guarded on table public.log",
            "session_preload_libraries=tempcompress for role intern in database ALL",
            f"{SETTING} on the server's command line",
            "shared_preload_libraries on the server's command line",
            f"{SETTING} in {cluster.data}/postgresql.auto.conf",
        ):
            assert item in str(failure.value)


def _pg_upgrade(stack: ExitStack, bindir: Path, old: ScriptedCluster) -> ScriptedCluster:
    """Move a stopped cluster's data into a new one, and start that."""
    new = _start(stack, bindir)
    new.stop()
    new.upgrade_from(old)
    new.start({})
    return new


@pytest.mark.parametrize("version", ["1.0", "1.1", "1.2"])
def test_old_extension(patched: Path, version: str) -> None:
    """Views and privileges survive a dump at either version, pg_upgrade, and the update."""
    with cleanup_stack() as stack:
        cluster = _start(stack, patched)
        arguments = "text, int, int8" if version == "1.2" else "text, int"
        cluster.sql(_OLD_EXTENSION.format(version=version, arguments=arguments))
        if version == "1.1":
            cluster.sql("REVOKE ALL ON FUNCTION tempcompress_estimate(text, int, int8) FROM PUBLIC")
        expected = cluster.sql(_USE_EXTENSION)
        assert "analyst" in expected and "public" not in expected

        def restored(first: str) -> str:
            dump = cluster.run("pg_dump", cluster.conninfo)
            fresh = r"DROP DATABASE IF EXISTS copy; CREATE DATABASE copy; \c copy"
            cluster.sql(f"{fresh}\n{first}\n{dump}")
            return cluster.sql(f"\\c copy\n{_USE_EXTENSION}")

        assert restored(f"CREATE EXTENSION tempcompress VERSION '{version}';") == expected
        cluster.stop()
        cluster = _pg_upgrade(stack, patched, cluster)
        assert cluster.sql(_USE_EXTENSION) == expected
        assert cluster.sql("ALTER EXTENSION tempcompress UPDATE;" + _USE_EXTENSION) == expected
        assert restored("") == expected
