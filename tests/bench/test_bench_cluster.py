"""Whole runs on a throwaway cluster."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from bench import procfs, workloads
from bench.reports.results import read_results
from bench.units import MB
from bench.workloads import tpch
from bench_command import needs_mounts, needs_root, run, start
from tooling.process import wait_until

SMALL = ("--rows=30k", "--work-mem=256kB", "--duplicates=1000")


def descendants(pid):
    parents = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            parents[int(entry.name)] = procfs.parent(int(entry.name))
    found = [pid]
    for ancestor in found:
        found += [child for child, parent in parents.items() if parent == ancestor]
    return found[1:]


def start_long_run(*arguments):
    """Return once two runs have finished."""
    process = start(*SMALL, "--connections=2", "--runs=100000", *arguments)
    assert any(", run 2:" in line for line in process.stderr)
    return process


def test_grid(places, work_dir, tmp_path):
    # Settings meant for the user's other servers must not reach this one.
    environment = {**os.environ, "PGOPTIONS": "-c temp_file_limit=0", "PGDATA": str(tmp_path)}
    grid = ("--connections=1,2", "--runs=3", "--methods=none,lz4,zstd")
    stdout, stderr = run(*places, *SMALL, *grid, env=environment)

    results = read_results(tmp_path / "results.csv")
    order = " ".join(row.method for row in results)
    assert order == " ".join(["none lz4 zstd lz4 zstd none zstd none lz4"] * 2)
    size = {(row.connections, row.method): row.temp_bytes for row in results}
    assert 100 * 30_000 < size[1, "none"] < 150 * 30_000  # The text is spilled on both sides.
    assert size[2, "none"] == 2 * size[1, "none"]
    assert size[1, "zstd"] < size[1, "lz4"] < size[1, "none"] / 2
    for row in results:
        assert row.written_bytes == pytest.approx(row.temp_bytes, rel=0.01)
        assert (row.peak_temp_bytes_per_connection or 0) <= row.temp_bytes / row.connections
    assert any(row.peak_temp_bytes_per_connection for row in results)
    assert sum(row.cpu_seconds for row in results) > 0

    assert (tmp_path / "table.txt").read_text() in stdout
    assert (tmp_path / "chart.png").stat().st_size > 0
    assert "left]" in stderr
    assert f"The join has {results[0].batches} batches" in " ".join(stdout.split())
    assert results[0].batches > 1
    assert results[0].file_system.split()[0] in Path("/proc/filesystems").read_text().split()
    record = (tmp_path / "record.txt").read_text()
    assert "server: PostgreSQL" in record
    assert work_dir.name[:10] not in record


def test_every_generated_workload_spills(places, tmp_path):
    groups = ("paths", "grouped", "text", "bytea")
    run(*places, *SMALL, "--workloads", ",".join(groups), "--methods=none,lz4", "--runs=1")
    results = read_results(tmp_path / "results.csv")
    expected = [name for group in groups for name in workloads.groups()[group]]
    assert [row.workload for row in results if row.method == "none"] == expected
    for row in results:
        assert row.written_bytes >= 0.95 * row.temp_bytes > 0, row
        if "cursor" in row.workload:  # Other files may come and go between two samples.
            assert row.peak_temp_bytes_per_connection == row.temp_bytes, row
        assert row.peak_memory_bytes_per_connection > 0, row


def test_batches_are_as_many_as_asked_for(places, tmp_path):
    sizes = ("--rows=100k", "--duplicates=100", "--methods=lz4", "--runs=1")
    run(*places, *sizes, "--workloads=hashjoin-256,hashjoin-grouped-256,hashjoin-grouped-4096")
    scattered, grouped, most = read_results(tmp_path / "results.csv")
    assert (scattered.batches, grouped.batches, most.batches) == (256, 256, 4096)
    # d keeps its meaning only where equal values stay in one batch.
    assert grouped.temp_bytes < scattered.temp_bytes / 3


def test_paired_runs_every_kind_of_serial_workload(places, tmp_path):
    names = ["hashjoin", "scroll-cursor", "hold-cursor", "btree"]
    chosen = ("--workloads", ",".join([*names, "parallel-btree"]), "--methods=none,lz4")
    stdout, _ = run(*places, *SMALL, *chosen, "--paired", "--runs=1", "--seconds=1")
    results = read_results(tmp_path / "results.csv")
    arms = [(name, method) for name in names for method in ("none", "lz4", "a/a")]
    assert [(row.workload, row.method) for row in results] == arms
    for plain, compressed, twin in zip(*[iter(results)] * 3):
        assert compressed.temp_bytes < plain.temp_bytes
        # They shared one CPU.
        assert 0 < sum(r.cpu_seconds / r.wall_seconds for r in (plain, compressed, twin)) < 1.3
    assert max(row.paired_queries for row in results) > 1
    assert "A/A" in stdout
    assert "Left out: parallel-btree d=1000, because --paired times serial plans" in stdout


def test_paired_connections_add_up(places, tmp_path):
    how = ("--paired", "--connections=1,4", "--methods=none,lz4", "--runs=1", "--seconds=1")
    stdout, _ = run(*places, *SMALL, *how)
    rows = {(r.connections, r.method): r for r in read_results(tmp_path / "results.csv")}
    for method in ("none", "lz4", "a/a"):
        one, four = rows[1, method], rows[4, method]
        assert four.temp_bytes == 4 * one.temp_bytes
        assert 2 * one.cpu_seconds < four.cpu_seconds < 8 * one.cpu_seconds
    assert "d=1000 w=1" in stdout and "d=1000 w=4" in stdout


@pytest.mark.parametrize("how", [("--connections=1",), ("--paired", "--seconds=0.1")])
def test_builds_side_by_side(places, bindir, tmp_path, how):
    stdout, _ = run(
        *places, "--bindir", f"new={bindir}", *SMALL, *how, "--methods=none", "--runs=2"
    )
    builds = [row.build for row in read_results(tmp_path / "results.csv") if row.method == "none"]
    assert builds == (["#1", "new"] * 2 if "--paired" in how else ["#1", "new", "new", "#1"])
    assert "percentages are of #1's uncompressed" in " ".join(stdout.split())


def test_other_load_is_reported(places):
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as busy:
        try:
            grid = ("--rows=400k", "--duplicates=1", "--connections=1", "--methods=none")
            stdout, _ = run(*places, *grid, "--runs=2", "--work-mem=1MB")
        finally:
            busy.kill()
    assert "Warning: other work on the machine" in stdout


def test_packages_of_the_system_are_not_used(places, tmp_path_factory):
    system = tmp_path_factory.mktemp("system")
    for name in ("psycopg", "numpy", "typing_extensions"):
        (system / f"{name}.py").write_text("raise SystemExit('too old')")
    grid = ("--connections=1", "--runs=1", "--methods=none")
    assert "Time" in run(*places, *SMALL, *grid, env={**os.environ, "PYTHONPATH": str(system)})[0]


def test_tpch_times_the_queries_that_spill(places, tmp_path):
    sizes = ("--tpch-scale=0.01", "--work-mem=64kB")
    run(*places, *sizes, "--workloads=tpch", "--methods=none,zstd", "--runs=1")
    timed = {row.workload for row in read_results(tmp_path / "results.csv")}
    assert "tpch-q18" in timed
    assert "tpch-q06" not in timed
    assert "tpch-q06" in (tmp_path / "record.txt").read_text()


@pytest.mark.parametrize(
    "cause", [("--work-mem=1GB",), ("--set=enable_hashjoin=off", "--set=enable_mergejoin=on")]
)
def test_anything_but_a_spilling_hash_join_fails(places, tmp_path, cause):
    assert "did not spill from a serial hash join" in run(*places, *SMALL, *cause, status=1)[1]
    assert not list(tmp_path.iterdir())


def test_failure_keeps_finished_rows(places, tmp_path):
    grid = ("--rows=30k,100k", "--connections=1", "--runs=1", "--methods=none")
    _, stderr = run(*places, *SMALL, *grid, "--set=temp_file_limit=6MB", status=1)
    assert "temp_file_limit" in stderr
    [row] = read_results(tmp_path / "results.csv")
    assert (row.rows, row.temp_file_limit_bytes) == (30_000, 6 * 2**20)


@pytest.mark.parametrize("how", [("--connections=1",), ("--paired", "--seconds=0.1")])
def test_a_method_that_meets_the_limit_is_shown_as_such(places, tmp_path, how):
    limits = ("--temp-limits=none,1.25,0.6,0.01", "--methods=none,zstd,auto", "--runs=1")
    stdout, _ = run(*places, *SMALL, "--duplicates=1", *how, *limits)
    rows = {(r.limit_factor, r.method): r for r in read_results(tmp_path / "results.csv")}
    failed = {key for key, row in rows.items() if row.over_limit}
    assert failed == {(0.6, "none"), (0.01, "none"), (0.01, "zstd"), (0.01, "auto")}
    raw = rows[None, "none"]
    assert raw.temp_file_limit_bytes is None
    assert rows[0.6, "auto"].temp_file_limit_bytes == pytest.approx(0.6 * raw.temp_bytes, abs=1024)
    assert all(row.free_bytes > 0 for row in rows.values())
    assert "fails" in stdout


@needs_root
@pytest.mark.parametrize("how", [("--connections=2",), ("--paired", "--seconds=0.5")])
def test_each_method_has_a_disk_of_its_own_to_fill(places, tmp_path, how):
    rooms = ("--disk-rooms=none,1.25,0.6,0.01", "--methods=none,zstd", "--runs=1")
    names = "--workloads=sort,hold-cursor"
    sizes = ("--rows=400k", "--work-mem=256kB", "--duplicates=1")  # Long enough to be sampled.
    stdout, _ = run(*places, *sizes, names, *how, *rooms)
    rows = {(r.room_factor, r.method): r for r in read_results(tmp_path / "results.csv")}
    failed = {key for key, row in rows.items() if row.over_limit}
    # Paired, none and its twin would not fit one disk of 1.25 times the spill.
    assert failed == {(0.6, "none"), (0.01, "none"), (0.01, "zstd")}
    raw = rows[None, "none"]
    peak = raw.connections * raw.peak_temp_bytes_per_connection
    assert raw.free_bytes > 40 * peak
    assert rows[0.6, "zstd"].free_bytes == pytest.approx(0.6 * peak, abs=2)
    assert all(r.file_system.startswith("tmpfs") and not r.limit_factor for r in rows.values())
    assert "room 0.6x" in stdout
    assert "Left out: hold-cursor d=1, because a held cursor ignores" in stdout


def write_back_settings():
    loops = list(Path("/sys/class/bdi").glob("7:*"))
    files = [loop / name for loop in loops for name in ("max_ratio_fine", "strict_limit")]
    return {file: file.read_text() for file in files}


@needs_mounts
def test_dirty_cap_makes_a_spill_wait_for_the_disk(places, tmp_path):
    before = write_back_settings()
    work = ("--rows=200k", "--duplicates=1000", "--connections=1", "--runs=1", "--methods=none")
    run(*places, *work, "--disk-cap=5", "--dirty-cap=4MB")
    [row] = read_results(tmp_path / "results.csv")
    assert row.dirty_cap_bytes == 4 * MB
    assert row.temp_bytes > 20 * MB
    assert row.wall_seconds > 0.5 * row.temp_bytes / row.disk_cap_bytes_per_second
    assert "dirty pages at 4.00 MB" in " ".join((tmp_path / "table.txt").read_text().split())
    assert before.items() <= write_back_settings().items()


@needs_mounts
def test_a_spill_beyond_the_modelled_cache_is_read_from_the_disk(places, tmp_path):
    work = ("--rows=700k", "--duplicates=1", "--connections=1", "--runs=1", "--methods=none")
    stdout, _ = run(*places, *work, "--disk=cloud", "--disk-cap=50", "--memory-cap=20MB")
    [row] = read_results(tmp_path / "results.csv")
    assert row.temp_bytes > 80 * MB
    # More than it takes to write the whole spill.
    assert row.wall_seconds > row.disk_busy_seconds > 1.1 * row.temp_bytes / (50 * MB)
    assert row.limit_seconds == max(row.cpu_seconds, row.disk_busy_seconds)
    assert "a modelled cloud volume of 50.0 MB/s, 3,000 requests/s" in " ".join(stdout.split())


@needs_mounts
def test_auto_compresses_for_a_slow_disk_from_a_connections_first_query(places, tmp_path):
    work = ("--rows=700k", "--duplicates=1", "--connections=1", "--runs=1", "--methods=zstd,auto")
    run(*places, *work, "--disk=hdd", "--memory-cap=100MB")
    zstd, auto = sorted(read_results(tmp_path / "results.csv"), key=lambda r: r.method == "auto")
    raw_bytes = 2 * 68 * 700_000
    assert 0 < zstd.temp_bytes < raw_bytes / 2
    assert 0 < auto.temp_bytes < raw_bytes / 2


def slight_memory_cap():
    return f"--memory-cap={procfs.meminfo()['MemAvailable'] // MB - 500}MB"


@pytest.mark.parametrize(
    ("signum", "limits"),
    [
        (signal.SIGINT, ()),
        pytest.param(signal.SIGINT, ("--disk-rooms=2",), marks=needs_root),
        pytest.param(
            signal.SIGTERM,
            ("--hold-memory",),
            marks=pytest.mark.skipif(procfs.meminfo()["SwapTotal"] > 0, reason="needs no swap"),
        ),
        pytest.param(
            signal.SIGTERM,
            ("--disk=ssd", "--memory-cap=20MB", "--neighbour=1,2"),
            marks=needs_mounts,
        ),
    ],
)
def test_interruption_leaves_only_results(places, tmp_path, signum, limits):
    if "--hold-memory" in limits:
        limits = (*limits, slight_memory_cap())
    process = start_long_run(*places, *limits)
    children = descendants(process.pid)
    assert len(children) > 1
    process.send_signal(signum)
    process.send_signal(signum)
    _, stderr = process.communicate()
    assert process.returncode == 128 + signum, stderr
    assert not [pid for pid in children if procfs.exists(pid)]
    assert len(read_results(tmp_path / "results.csv")) >= 2
    assert (tmp_path / "table.txt").exists()


@pytest.mark.parametrize(
    ("data", "statement"),
    [("--rows=10M", b"CREATE TABLE AS"), ("--workloads=tpch-q18", b"COPY")],
)
def test_interruption_does_not_wait_for_loading(places, tmp_path, data, statement):
    if statement == b"COPY":
        tpch.cases(1)[0].dataset.inputs()  # Or the run would say that it installs the generator.
    process = start(*places, data, "--connections=1")

    def is_loading(pid):
        with suppress(OSError):
            return statement in Path(f"/proc/{pid}/cmdline").read_bytes()

    wait_until(lambda: any(map(is_loading, descendants(process.pid))), "the load")
    process.terminate()
    _, stderr = process.communicate()
    assert process.returncode == 128 + signal.SIGTERM, stderr
    assert stderr.splitlines()[1:] == ["run-hashjoins.sh: interrupted by SIGTERM"]
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.geteuid() != 0, reason="only root runs the server as someone else")
def test_installation_that_only_root_can_read(bindir, work_dir, tmp_path):
    tmp_path.chmod(0o700)
    subprocess.run(["cp", "-a", bindir.parent, tmp_path / "my install"], check=True)
    places = ("--bindir", tmp_path / "my install" / bindir.name, "--work-dir", work_dir)
    run(*places, *SMALL, "--connections=1", "--runs=1", "--methods=lz4", "--output", tmp_path)
    assert len(read_results(tmp_path / "results.csv")) == 1
