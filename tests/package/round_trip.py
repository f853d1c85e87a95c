"""From Debian's stock packages to those in /packages and back, by the guide's own commands.

The tests are the steps of one story, and take over the system that they run on.
"scripts/check packages" runs them in a chroot.
"""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

from debian_system import HERE, Cluster, guide, shell

assert os.environ.get("THROWAWAY_SYSTEM"), 'run this through "scripts/check packages"'

MAIN, STANDBY, SHARD = Cluster("main", 5432), Cluster("standby", 5433), Cluster("shard", 5434)
LIBRARIES = "pg_stat_statements,auto_explain,pg_stat_kcache,pg_qualstats"
EXTENSIONS = " ".join(
    f"postgresql-18-{name}" for name in ("pg-stat-kcache", "pg-qualstats", "pgvector", "postgis-3")
)
DATABASES = ("postgres", "template1", "Other one")
# Its rows take about 28 MB.
SORT = """
SET work_mem = '1MB';
SET max_parallel_workers_per_gather = 0;
SELECT sum(hashtext(note) # n)
FROM (SELECT note, row_number() OVER (ORDER BY note || '') n FROM sales) s;
"""
LIMITED_SORT = "SET temp_file_limit = '10MB';" + SORT


@pytest.fixture(scope="module")
def stock():
    """Install stock 18 with data, a standby and a second node; yield what it answers."""
    Path("/usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 0\n")
    Path("/etc/apt/apt.conf.d/yes").write_text('APT::Get::Assume-Yes "true";\n')
    shell(f"""
        chmod +x /usr/sbin/policy-rc.d
        apt-get update
        apt-get install --no-install-recommends postgresql-common
        pg_conftool /etc/postgresql-common/createcluster.conf set create_main_cluster false
        apt-get install --no-install-recommends postgresql-{{18,18-jit,plperl-18}} {EXTENSIONS}
    """)
    for cluster in (MAIN, STANDBY, SHARD):
        cluster.create(shared_preload_libraries=LIBRARIES, autovacuum="off")
    MAIN.control("start")
    SHARD.control("start")
    MAIN.sql((HERE / "load.sql").read_text() + 'CREATE DATABASE "Other one";')
    shell(f"rm -r {STANDBY.data}; pg_basebackup -R -c fast -D {STANDBY.data}", "postgres")
    STANDBY.control("start")
    yield {"packages": installed(), "sort": MAIN.sql(SORT), "data": data(MAIN), **observe()}
    shell("service postgresql stop")


def installed():
    listing = shell("dpkg-query --show 'postgresql-*' 'libpq*'")
    return dict(line.split() for line in listing.splitlines() if len(line.split()) == 2)


def data(cluster):
    return cluster.sql("""
        SELECT count(*), sum(hashtext(s::text)) FROM sales s;
        SELECT bt_index_check('sales_note_idx', true);
        SELECT count(*), sum(hashtext(p::text)) FROM places p;
        SELECT answer(), uuid_generate_v3(uuid_nil(), 'a'), pg_jit_available();
    """)


def observe(setup=""):
    """The extensions' reports, and apart from them the two sizes that they give for a sort."""
    output = MAIN.sql(setup + (HERE / "extensions.sql").read_text())
    sizes = [int(size) for size in re.findall(r"Disk: (\d+)", output)]
    return {"reports": re.sub(r"duration: \S+|Disk: \S+", "", output), "disk": sizes}


def assert_whole(stock):
    """Every cluster runs, restarts and has its data, and the standby follows."""
    for cluster in (MAIN, STANDBY, SHARD):
        cluster.control("status")
        cluster.control("restart")
    position = MAIN.sql("CREATE TABLE beat (); DROP TABLE beat; SELECT pg_current_wal_lsn()")
    STANDBY.wait_for(f"pg_last_wal_replay_lsn() >= '{position}'")
    assert data(MAIN) == data(STANDBY) == stock["data"]
    # This survives only if the server could read the statistics file of the one before it.
    assert MAIN.sql("SELECT pg_stat_get_tuples_inserted('sales'::regclass)") == "200000"


def savings(cluster):
    rows = (line.split("|") for line in cluster.sql(guide("Monitor")[0]).splitlines())
    return {row[0]: int(row[3]) for row in rows if row[3]}


def test_stock(stock):
    assert_whole(stock)
    assert stock["data"].startswith("200000|") and stock["data"].endswith("|t")
    assert "temp_file_limit" in MAIN.sql(LIMITED_SORT, fails=True)
    for report in (
        "Sort Method: external merge",
        "pg_stat_statements|1|1|t|0|",
        "pg_stat_kcache|t",
        "pg_qualstats|1|200000|20000|90",
        "pgvector|{",
        "postgis|1257|",
    ):
        assert report in stock["reports"]


def test_upgrade(stock):
    shell(guide("Install")[0], cwd="/packages")
    now = installed()
    assert now.keys() == stock["packages"].keys()
    changed = {name for name in now if now[name] != stock["packages"][name]}
    assert changed == {f"postgresql-{name}" for name in ("18", "18-jit", "client-18", "plperl-18")}
    assert now["postgresql-18"] == stock["packages"]["postgresql-18"] + "compress1"
    for cluster in (MAIN, STANDBY, SHARD):
        assert now["postgresql-18"] in cluster.sql("SELECT version()")
    assert_whole(stock)


def test_extensions_give_what_they_gave_on_stock(stock):
    assert observe() == {"reports": stock["reports"], "disk": stock["disk"]}
    for method in ("lz4", "zstd", "auto"):
        seen = observe(f"SET temp_file_compression = {method}; SET temp_file_limit = '10MB';")
        assert seen["reports"] == stock["reports"]
        explained, written = seen["disk"]
        assert 0 < explained < stock["disk"][0] / 2 and 0 < written < stock["disk"][1] / 2


def test_auto_fits_a_spill_that_stock_could_not(stock):
    shell(guide("Install")[1])
    STANDBY.sql("ALTER SYSTEM SET temp_file_compression = auto; SELECT pg_reload_conf()")
    for cluster in (MAIN, STANDBY):
        cluster.wait_for("current_setting('temp_file_compression') = 'auto'")
        assert cluster.sql(LIMITED_SORT) == stock["sort"]


def test_trial(stock):
    grant, trial = guide("Choose a value")
    MAIN.sql("CREATE ROLE analyst")
    choose = "SET ROLE analyst; SET temp_file_compression = lz4"
    assert "permission denied" in MAIN.sql(choose, fails=True)
    MAIN.sql(grant + choose)

    rows = (row.split("|") for row in MAIN.sql(trial).splitlines())
    written = {row[0]: int(row[1]) for row in rows}
    assert list(written) == ["none", "lz4", "zstd", "auto"]
    assert 0 < written["zstd"] < written["none"] / 2


def test_monitoring_shows_the_saving_of_each_database(stock):
    assert "shared_preload_libraries" in MAIN.sql(guide("Monitor")[0], fails=True)
    for cluster in (MAIN, SHARD):
        cluster.set("shared_preload_libraries", f"{LIBRARIES},tempcompress")
    STANDBY.sql(f"ALTER SYSTEM SET shared_preload_libraries = {LIBRARIES},tempcompress")
    assert_whole(stock)
    assert savings(MAIN) == {}
    MAIN.sql(LIMITED_SORT)
    MAIN.sql(
        "SET temp_file_compression = zstd; SET work_mem = '64kB';"
        "SELECT count(*) FROM generate_series(1, 100000)",
        "Other one",
    )
    MAIN.wait_for("count(DISTINCT datid) = 2 FROM tempcompress_server_stats WHERE raw_bytes > 0")
    saved = savings(MAIN)
    assert saved.keys() == {"postgres", "Other one"} and min(saved.values()) > 50


def test_each_node_behind_postgres_fdw_has_its_own_value(stock):
    shell(f"pg_dump -t sales | psql -p {SHARD.port}", "postgres")
    SHARD.sql("CREATE EXTENSION tempcompress; DROP INDEX sales_note_idx; ANALYZE")
    SHARD.sql("ALTER DATABASE postgres SET work_mem = '1MB'")
    MAIN.sql(f"""
        CREATE EXTENSION postgres_fdw;
        CREATE SERVER shard FOREIGN DATA WRAPPER postgres_fdw OPTIONS (port '{SHARD.port}');
        CREATE USER MAPPING FOR postgres SERVER shard;
        CREATE SCHEMA remote;
        IMPORT FOREIGN SCHEMA public LIMIT TO (sales) FROM SERVER shard INTO remote;
    """)

    def remote_sort():
        """The bytes of the shard's temporary files, and the methods that wrote them."""
        SHARD.sql("SELECT pg_stat_reset(), tempcompress_server_stats_reset()")
        count = "SET temp_file_compression = lz4; SELECT count(DISTINCT note) FROM remote.sales"
        assert MAIN.sql(count) == "4001"
        here = "FROM pg_stat_database WHERE datname = 'postgres'"
        SHARD.wait_for(f"temp_bytes > 0 AND numbackends = 1 {here}")
        methods = SHARD.sql("SELECT method FROM tempcompress_server_stats WHERE raw_bytes > 0")
        return int(SHARD.sql(f"SELECT temp_bytes {here}")), set(methods.split()) - {"none"}

    plain, methods = remote_sort()
    assert plain > 20000000 and not methods
    SHARD.set("temp_file_compression", "lz4")
    SHARD.control("restart")
    size, methods = remote_sort()
    assert size < plain / 2 and methods == {"lz4"}
    MAIN.sql(guide("Behind postgres_fdw")[0])
    size, methods = remote_sort()
    assert size < plain / 2 and methods == {"zstd"}


def test_trial_on_a_copy_of_the_configuration(stock):
    names, trial = guide("Build from source")[1:]
    script = f"{names}\nnew=$old\n{trial}"
    started = MAIN.sql("SELECT pg_postmaster_start_time()")
    assert re.search(r"compress1.*\| t\n", shell(script, "postgres"))

    MAIN.sql("ALTER SYSTEM SET shared_preload_libraries = absent")
    assert 'could not access file "absent"' in shell(script, "postgres", fails=True)
    MAIN.sql("ALTER SYSTEM RESET shared_preload_libraries")

    control = Path("/usr/share/postgresql/18/extension/uuid-ossp.control")
    hidden = control.rename(control.with_suffix(".hidden"))
    assert '"uuid-ossp" is not available' in shell(script, "postgres", fails=True)
    hidden.rename(control)

    assert MAIN.sql("SELECT pg_postmaster_start_time()") == started
    assert Path("/run/postgresql/18-main.pid").exists()
    assert not shell("find /tmp -maxdepth 1 -user postgres")


def test_hold_keeps_debians_next_update_out(stock, tmp_path):
    version = stock["packages"]["postgresql-18"]
    family = (f"{name}={version}" for name, v in stock["packages"].items() if v == version)
    index = shell(f"apt-cache show {' '.join(family)}").replace(version, f"{version}+b9")
    (tmp_path / "Packages").write_text(index + "\n")
    source = Path("/etc/apt/sources.list.d/next.list")
    source.write_text(f"deb [trusted=yes] file:{tmp_path} ./\n")
    shell("apt-get update")
    plan = "apt-get --simulate dist-upgrade"
    assert "postgresql-18/" in shell("apt list --upgradable")
    assert not re.search(r"(?m)^(Inst|Remv) postgresql-", shell(plan))
    unheld = shell(f"apt-mark unhold postgresql-18; {plan}; apt-mark hold postgresql-18")
    assert "Inst postgresql-18 " in unheld
    source.unlink()
    shell("apt-get update")


def test_minor_upgrade_keeps_the_settings_and_the_hold(stock, tmp_path):
    repack = """
        for deb in /packages/postgresql-*.deb; do
            dpkg-deb --raw-extract $deb tree
            sed -i s/compress1/compress2/g tree/DEBIAN/control
            dpkg-deb -Znone --build tree .
            rm -r tree
        done
    """
    shell(repack + guide("Minor upgrades")[0], cwd=tmp_path)
    assert installed()["postgresql-18"].endswith("compress2")
    assert shell("apt-mark showhold") == "postgresql-18"
    assert_whole(stock)
    assert MAIN.sql(LIMITED_SORT) == stock["sort"]


def test_go_back(stock):
    MAIN.sql("""
        CREATE ROLE "An analyst";
        ALTER ROLE ALL SET temp_file_compression = auto;
        ALTER ROLE postgres SET temp_file_compression = lz4;
        ALTER ROLE "An analyst" IN DATABASE "Other one" SET temp_file_compression = zstd;
        ALTER DATABASE "Other one" SET temp_file_compression = lz4;
        ALTER DATABASE "Other one" SET work_mem = '5MB';
        ALTER FUNCTION answer() SET temp_file_compression = zstd;
        ALTER SYSTEM SET temp_file_compression = zstd;
        REINDEX TABLE sales;
    """)
    for database in DATABASES:
        MAIN.sql("CREATE EXTENSION IF NOT EXISTS tempcompress", database)
    Path("/etc/postgresql/18/main/conf.d/own.conf").write_text("Temp_File_Compression = lz4\n")

    clear, downgrade = guide("Go back")
    remains = shell(clear, "postgres", cwd="/project", fails=True)
    assert "server shard in database postgres" in remains and "own.conf, line 1" in remains
    MAIN.sql("ALTER SERVER shard OPTIONS (DROP options)")
    shell("""
        sed -i '/^temp_file_compression/Id; s/,tempcompress//' \\
            /etc/postgresql/18/*/postgresql.conf /etc/postgresql/18/main/conf.d/own.conf
    """)
    for cluster in (MAIN, STANDBY, SHARD):
        assert "Ready" in shell(f"export PGPORT={cluster.port}; {clear}", "postgres", "/project")
    shell(downgrade)

    assert installed() == stock["packages"]
    assert not shell("apt-mark showhold")
    assert_whole(stock)
    assert observe() == {"reports": stock["reports"], "disk": stock["disk"]}
    assert "temp_file_limit" in MAIN.sql(LIMITED_SORT, fails=True)
    assert MAIN.sql("SELECT count(*) FROM remote.sales") == "200000"
    assert MAIN.sql("SHOW work_mem", "Other one") == "5MB"
    assert not re.search("temp_?(file_)?compress", shell("pg_dumpall --schema-only", "postgres"))


def test_container(stock):
    """The recipe's steps, on this system in place of an image, under a made-up control group."""
    recipe, _, question = guide("In a container")
    steps = dict(line.split(" ", 1) for line in recipe.replace("\\\n", "").splitlines())
    *files, target = steps["COPY"].split()
    shell(f"""
        service postgresql stop
        apt-get purge 'postgresql*'
        rm -rf /etc/postgresql* /var/lib/postgresql/18
        sed -i 's/exit 0/exit 101/' /usr/sbin/policy-rc.d  # An image starts no services.
        mkdir {target}; cd /packages; cp {" ".join(files)} {target}
        {steps["RUN"]}
        pg_conftool 18 main set listen_addresses ''
    """)
    start = f"""
        mount -t tmpfs none /sys/fs/cgroup
        echo {4 * 2**30} > /sys/fs/cgroup/memory.max
        echo {4 * 2**30 - 300 * 2**20} > /sys/fs/cgroup/memory.current
        {shlex.join(json.loads(steps["CMD"]))} > /dev/null 2>&1 &
    """
    shell(f"unshare --mount --propagation unchanged sh -ec {shlex.quote(start)}")
    port = shell("timeout 60 sh -c 'until pg_isready -q; do sleep 1; done'; pg_lsclusters -h")
    server = Cluster("main", port.split()[2])
    assert "the kernel can cache 300 MB" in server.sql(question)
    assert server.sql("SHOW server_encoding") == "UTF8"
