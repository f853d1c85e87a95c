"""The workloads on public data.  Only one test downloads, and is skipped if it cannot."""

import csv
import json
import os
import re
from dataclasses import replace

import pytest

from bench import options, workloads
from bench.limits import disk
from bench.reports.results import read_results
from bench.running import benchmark
from bench.workloads import public_data
from bench_command import needs_mounts
from tooling.errors import UserError


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    """An empty cache, on a machine where every download fails."""

    def offline(*_arguments, **_options):
        raise UserError("no network")

    directory = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(public_data, "CACHE", directory)
    monkeypatch.setattr(public_data, "_DICTD", directory)
    monkeypatch.setattr(public_data, "capture", offline)
    monkeypatch.setattr(public_data, "default_tarball", offline)
    return directory / "data"


def run(places, directory, *arguments):
    """Run in this process, where the cache can be replaced, and at a small size."""
    parts = options.parts([*map(str, places), "--runs=1", "--methods=none,lz4", *arguments])
    small = {"work_mem_kb": 64, "connections": [1], "rows": [10_000], "duplicates": [1]}
    benchmark.run([replace(part, **small) for part in parts])
    return read_results(directory / "results.csv")


def test_a_section_of_the_manual_is_a_row():
    sgml = """<chapter><sect1 id="a"><title>On <type>x</type></title> <para>1 &lt;
        2 <xref linkend="b"/></para><sect2><title>B</title>C</sect2></sect1>"""
    (title, body, markup), second = public_data.sections("page", sgml)
    assert (title, body, second[:2]) == ("On x", "1 < 2", ("B", "C"))
    assert {"anchors": ["a"], "links": ["b"], "terms": ["x"]}.items() <= json.loads(markup).items()


def test_without_downloads_the_default_run_prints_the_grid(cache, places, tmp_path, capsys):
    assert {row.workload for row in run(places, tmp_path)} == {"hashjoin"}
    stdout = capsys.readouterr().out
    assert "Size of the temporary files" in stdout
    assert re.search(r"On this machine.*\n.*md5 d=1:\n  lz4 +takes .* \d+% less space\n$", stdout)
    assert "manual-join, manual-sort, because the data could not" in stdout
    assert "Left out: flights-join" in (tmp_path / "record.txt").read_text()
    assert not list(cache.iterdir())


def test_nothing_to_run_is_an_error(cache, places, tmp_path):
    with pytest.raises(UserError, match="nothing to run\nLeft out: gcide-sort.*no network"):
        run(places, tmp_path, "--workloads=gcide-sort")


@pytest.fixture
def small_tables(cache):
    tables = {
        "flights": ([*[n] * 8, None, "UA", n, f"N{n}", *[n] * 6, "2013-1-1"] for n in range(20000)),
        "gcide": ([f"w{n}", f'"{n}", and\nso on ' * 9] for n in range(12_000)),
        "manual": ([f"t{n}", f"{n} words " * 20, json.dumps({"n": n})] for n in range(1500)),
    }
    cache.mkdir()
    for name, rows in tables.items():
        with (cache / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)


def test_every_workload_spills(small_tables, places, tmp_path):
    results = run(places, tmp_path, "--workloads=real,rereading")
    groups = workloads.groups()
    assert {row.workload for row in results} == {*groups["real"], *groups["rereading"]}
    size = {(row.workload, row.method): row.temp_bytes for row in results}
    for name, _ in size:
        assert 0 < size[name, "lz4"] < size[name, "none"]


def test_small_workloads_spill(small_tables, places, tmp_path):
    names = [name for name in workloads.groups()["small"] if name.startswith("gcide")]
    how = ("--real-scale=8", "--paired", "--seconds=0.1")
    results = run(places, tmp_path, f"--workloads={','.join(names)}", *how)
    size = {(row.workload, row.method): row.temp_bytes for row in results}
    assert len(names) == 4
    for name in names:
        assert 0 < size[name, "lz4"] < size[name, "none"]


@pytest.mark.parametrize("name", ["merge-append", "partitions", "resort"])
def test_small_workloads_that_fit_in_memory_fail(small_tables, places, tmp_path, name):
    with pytest.raises(UserError, match="did not spill from"):
        run(places, tmp_path, f"--workloads=gcide-{name}")


@needs_mounts
@pytest.mark.parametrize("kind", disk.FILE_SYSTEMS)
def test_a_modelled_disk_carries_either_file_system(small_tables, places, tmp_path, capsys, kind):
    names = "--workloads=gcide-parallel-join,gcide-aggregate,gcide-window"
    how = ("--disk=ssd", "--memory-cap=20MB", f"--file-system={kind}")
    results = run(places, tmp_path, names, *how)
    assert len(results) == 6
    assert all(row.file_system.startswith(kind) and row.temp_bytes for row in results)
    assert ("with XFS" in capsys.readouterr().out) == (kind == "xfs")


def test_without_root_there_are_no_disk_rooms(small_tables, places, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(UserError, match="--disk-rooms mounts a tmpfs, which needs root"):
        run(places, tmp_path, "--workloads=gcide-sort", "--disk-rooms=2")


def test_without_the_rights_the_default_run_says_how_to_get_a_slow_disk(
    small_tables, places, tmp_path, capsys, monkeypatch
):
    def refuse(*_arguments):
        raise UserError("cannot mount")

    monkeypatch.setattr(disk, "Disk", refuse)
    monkeypatch.setattr(options, "_SAMPLES", options._SAMPLES[-1:])
    assert {row.workload for row in run(places, tmp_path)} == {"hashjoin"}
    advice = "(?s)Left out: a slow disk.*as root.*run-hashjoins.sh .*--disk=cloud"
    assert re.search(advice, capsys.readouterr().out)


def test_without_mounts_the_default_run_says_how_to_get_a_full_disk(
    small_tables, places, tmp_path, capsys, monkeypatch
):
    def refuse(*_arguments):
        raise UserError("cannot mount")

    monkeypatch.setattr(disk, "mount", refuse)
    monkeypatch.setattr(options, "_SAMPLES", [s for s in options._SAMPLES if "rooms" in s])
    assert {row.workload for row in run(places, tmp_path)} == {"hashjoin"}
    advice = "(?s)Left out: a nearly full disk.*as root.*run-hashjoins.sh .*--disk-rooms=2"
    assert re.search(advice, capsys.readouterr().out)


def test_large_workloads_spill(small_tables, places, tmp_path):
    results = run(places, tmp_path, "--workloads=large", "--real-scale=0.01")
    sizes = [(row.workload, row.rows) for row in results if row.method == "lz4" and row.temp_bytes]
    assert sizes == [("large-join", 9 * 1500), ("large-sort", 17 * 1500)]


def test_decoding_and_apply_spill(small_tables, places, tmp_path):
    names = {"gcide-decode", "gcide-apply", "gcide-sort"}
    results = run(places, tmp_path, f"--workloads={','.join(names)}")
    size = {(row.workload, row.method): row.temp_bytes for row in results}
    for name in names:
        assert 0 < size[name, "lz4"] < size[name, "none"] / 2


def test_decoding_gives_one_answer_in_two_clusters(small_tables, places, bindir, tmp_path):
    results = run(places, tmp_path, f"--bindir=other={bindir}", "--workloads=gcide-decode")
    assert len({row.build for row in results}) == 2


def test_subtransactions_are_decoded_from_a_file_each(small_tables, cache, places, tmp_path):
    flights = cache / "flights.csv"
    flights.write_text("".join(flights.read_text().splitlines(keepends=True)[:2000]))
    for row in run(places, tmp_path, "--workloads=subxacts-decode"):
        assert row.rows == 2000
        assert row.temp_bytes > 100_000


def test_decoding_can_be_paired_and_apply_cannot(small_tables, places, tmp_path, capsys):
    arguments = ("--paired", "--seconds=1", "--runs=4", "--workloads=gcide-decode,gcide-apply")
    results = run(places, tmp_path, *arguments)
    assert {row.workload for row in results} == {"gcide-decode"}
    assert {row.run for row in results} == {1, 2, 3, 4}
    assert all(row.cpu_seconds > 0 for row in results)
    assert "Left out: gcide-apply" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("source", "rows", "example"),
    [
        (public_data.flights, 336_776, "2013,1,1,,1630,,,1815,,EV,4308,N18120"),
        (public_data.gcide, 100_000, 'Compress,"Compress \\Com*press'),
        (public_data.manual, 3000, "Resource Consumption"),
    ],
)
def test_download(source, rows, example):
    try:
        path = public_data.cached_csv(source)
    except UserError as error:
        pytest.skip(str(error))
    with path.open(encoding="utf-8", newline="") as file:
        csv.field_size_limit(2**24)
        assert sum(1 for _ in csv.reader(file)) >= rows
    assert example in path.read_text("utf-8")
