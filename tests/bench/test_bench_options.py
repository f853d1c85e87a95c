"""The command line, and what is refused before anything is built."""

import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from bench import options, workloads
from bench_command import run


def test_default_is_the_threads_grid():
    parsed = options.parse([])
    assert list(parsed.workloads) == ["hashjoin"]
    assert (parsed.duplicates, parsed.connections) == ([1, 10, 100, 1000], [1, 4, 8])
    assert parsed.work_mem_kb == 4096
    assert parsed.methods is None
    assert parsed.paired
    assert not options.parse(["--preset=quick"]).paired


def test_only_the_default_run_adds_real_data():
    grid, sample, limited, full, slow = options.parts(["--bindir=x", "--output=y"])
    assert (grid.paired, sample.paired, sample.connections) == (True, True, [1])
    assert set(sample.workloads) < set(workloads.groups()["real"])
    assert (limited.paired, limited.temp_limits) == (True, [1.25, 0.6])
    assert (full.paired, full.disk_rooms) == (True, [2])
    assert (slow.disk, slow.disk_cap) == ("cloud", 125_000_000)
    for arguments in ("--rows=1M", "--preset=quick", "--paired", "--methods=lz4"):
        assert len(options.parts([arguments])) == 1


def test_the_group_limits_is_real_data_under_limits():
    spelled_out = ["--workloads=real", "--paired", "--temp-limits=none,4x,1.25,0.6"]
    limits, rooms = options.parts(["--workloads=limits"])
    assert replace(limits, shareable="", samples=()) == replace(
        options.parse(spelled_out), shareable=""
    )
    assert (rooms.workloads, rooms.paired, rooms.factors) == (["real"], True, [8.5, 4, 2, 1.25])
    assert rooms.is_sample and not any(rooms.temp_limits)
    [alone] = options.parts(["--workloads=limits", "--disk-rooms=3"])
    assert alone.factors == [3]


def test_large_workloads_run_only_by_name():
    assert options.parse(["--workloads=large"]).work_mem_kb == 64 * 1024
    assert not [c for c in workloads.select(["all"], workloads.Sizes()) if "large" in str(c)]


def test_builds_have_labels():
    assert options.parse(["--bindir=/a=b/bin"]).builds == [(None, Path("/a=b/bin"))]
    both = options.parse(["--bindir=stock=/a=b", "--bindir=/c"])
    assert both.builds == [("stock", Path("/a=b")), ("#2", Path("/c"))]


def test_recorded_options_repeat_the_run():
    words = ["--paired", "--workloads=real", "--real-scale=2", "--set=search_path=a, 'b'"]
    parsed = options.parse(words)
    assert options.parse(shlex.split(parsed.shareable)) == parsed


def test_recorded_options_hold_no_path_or_password():
    assert options.parse(["--bin", "/a", "--rows", "2", "--temp-d=/b"]).shareable == "--rows 2"
    private = ["--serv", "password=x", "--queries=/q", "--output", "/o"]
    assert options.parse([*private, "--set", "a=b"]).shareable == "--set a=b"


def test_options_override_a_preset():
    parsed = options.parse(["--preset", "thread", "--connections", "2"])
    assert (parsed.rows, parsed.connections) == ([100_000_000], [2])


def test_units():
    parsed = options.parse(
        ["--rows=500k, 1.5M", "--work-mem=1GB", "--disk-cap=125", "--memory-cap=1.5GB"]
    )
    assert parsed.rows == [500_000, 1_500_000]
    assert parsed.work_mem_kb == 1024 * 1024
    assert (parsed.disk_cap, parsed.memory_cap) == (125_000_000, 1_500_000_000)


def test_a_users_server_keeps_its_work_mem():
    assert options.parse(["--server=dbname=x", "--queries=q.sql"]).work_mem_kb is None


def test_groups_and_names_select_each_workload_once():
    sizes = workloads.Sizes(rows=[1000], duplicates=[1])
    cases = workloads.select(["bytea", "bytea-1kb", "sort"], sizes)
    assert [case.workload.name for case in cases] == ["sort", "bytea-1kb", "bytea-1mb"]
    assert len(workloads.select(["tpch"], sizes)) == 22


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--methods none,pglz", "'pglz' is not one of none, lz4, zstd, auto"),
        ("--methods none,off", "gives a value twice"),
        ("--rows 0", "positive whole number"),
        ("--rows 1,000,000", "commas separate values"),
        ("--runs 1.5", "positive whole number"),
        ("--connections 1,,4", "positive whole number"),
        ("--work-mem 63kB", "outside work_mem's range"),
        ("--memory-cap 650", "such as 650MB"),
        ("--memory-cap 10MB", "at least 20.0 MB"),
        ("--memory-cap 100MB --hold-memory", "at least 200 MB"),
        ("--disk floppy", "invalid choice"),
        ("--disk hdd --neighbour 3,13", "--neighbour needs --memory-cap or --dirty-cap"),
        ("--hold-memory", "--hold-memory needs --memory-cap"),
        ("--dirty-cap 16MB", "--dirty-cap needs --disk-cap"),
        ("--neighbour 3,13", "--neighbour needs --disk-cap"),
        ("--neighbour 13,3", "a start and a later end"),
        ("--tpch-scale nan", "at least 0.01"),
        ("--workloads joins", "no workload 'joins'"),
        ("--queries q.sql", "--queries needs --server"),
        ("--server= --queries q.sql", "--server is empty"),
        ("--server dbname=x --queries q.sql --drop-caches", "not for --server"),
        ("--set Transaction_Read_Only=off", "stay read-only"),
        ("--paired --disk-cap 30", "--disk-cap does not apply"),
        ("--paired --methods lz4", "add it to --methods"),
        ("--temp-limits 4,0", "at least 0.01"),
        ("--temp-limits 4 --set temp_file_limit=1GB", "so --set cannot"),
        ("--disk-rooms 4,0", "at least 0.01"),
        ("--disk-rooms 4 --temp-limits 2", "--temp-limits does not apply"),
        ("--disk-rooms 4 --disk hdd", "--disk does not apply"),
        ("--disk-rooms 4 --set temp_tablespaces=x", "so --set cannot"),
        ("--server dbname=x --queries q.sql --disk-rooms 4", "not for --server"),
        ("--file-system xfs", "--file-system needs --disk"),
        ("--disk hdd --file-system fat", "invalid choice"),
        ("--workloads limits,tpch", "see --temp-limits"),
        ("--seconds 3", "--seconds needs --paired"),
        ("--bindir a=x --bindir a=y", "a label twice"),
        ("--bindir =x", "is not a word"),
        ("--report r.csv --runs 2", "--runs does not apply"),
    ],
)
def test_bad_option(arguments, message, capsys):
    with pytest.raises(SystemExit) as refusal:
        options.parse(arguments.split())
    assert refusal.value.code == 2
    assert message in capsys.readouterr().err


def test_earlier_results_are_not_overwritten(tmp_path):
    (tmp_path / "results.csv").write_text("precious")
    assert "exists already" in run("--output", tmp_path, status=1)[1]
    assert (tmp_path / "results.csv").read_text() == "precious"


def test_lack_of_disk_space_is_refused(tmp_path):
    _, stderr = run("--preset=thread", "--rows=100000000M", cwd=tmp_path, status=1)
    assert "this run needs about" in stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("option", "message"),
    [("--bindir", "no program postgres"), ("--temp-dir", "is not a directory")],
)
def test_missing_directory(tmp_path, option, message):
    assert message in run(option, tmp_path / "absent", cwd=tmp_path, status=1)[1]
