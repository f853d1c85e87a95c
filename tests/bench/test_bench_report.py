"""results.csv, and the tables and chart made from it."""

import csv
import dataclasses
import re
from pathlib import Path

import pytest

from bench.reports import chart, figures, publish, tables
from bench.reports.results import Result, ResultWriter, read_results
from bench_command import run
from tooling.errors import UserError
from tooling.layout import PROJECT

VERSION_1 = Path(__file__).with_name("version-1")
VERSION_2 = Path(__file__).with_name("version-2")

# A file with only the oldest columns.  It must stay readable: do not update it.
FIRST_RELEASE = """\
workload,rows,duplicates,connections,method,run,wall_seconds,cpu_seconds,temp_bytes,\
written_bytes,peak_temp_bytes_per_connection,peak_memory_bytes_per_connection,work_mem_kb,\
memory_cap_bytes,disk_cap_bytes_per_second,caches_dropped
hashjoin,2000000,1,4,lz4,1,5.0,9.0,650000000,650000000,150000000,13000000,4096,500000000,125000000,0
hashjoin,2000000,1,4,none,1,9.0,8.0,1000000000,1000000000,250000000,12000000,4096,500000000,125000000,0
hashjoin,2000000,1,4,none,2,11.0,8.0,1000000000,1000000000,250000000,12000000,4096,500000000,125000000,0
hashjoin,2000000,1,4,lz4,2,7.0,11.0,650000000,650000000,150000000,13000000,4096,500000000,125000000,0
"""


def read(tmp_path, text):
    path = tmp_path / "results.csv"
    path.write_text(text)
    return read_results(path)


def words(text):
    return " ".join(text.split())


def test_rows_are_on_disk_as_they_come(tmp_path):
    writer = ResultWriter(tmp_path / "results.csv")
    for number in (1, 2):
        writer.add(Result('a "name", odd', None, None, 1, "none", number, 0.5))
        assert read_results(writer.path) == writer.results


def test_threads_table(tmp_path):
    table = words(tables.render(read(tmp_path, FIRST_RELEASE)))
    assert "disk capped at 125 MB/s, free memory capped at 500 MB" in table
    assert "spills 1.00 GB, 2.0 times the free memory" in table
    assert "Time none lz4 d=1 w=4 10.0 s (90-110) 60% (50-70)" in table
    assert "CPU time none lz4 d=1 w=4 8.00 s 125%" in table
    assert "d=1 w=4 1.00 GB 65%" in table


def test_path_table(tmp_path):
    table = words(tables.render(read(tmp_path, FIRST_RELEASE.replace("hashjoin", "sort"))))
    assert "none 10.0 s (90-110) 8.00 s 1.00 GB 250 MB 12.0 MB" in table
    assert "lz4 60% (50-70) 125% 65% 60% 13.0 MB" in table


@pytest.mark.parametrize(("stored", "shown"), [(1_000_400_000, "100.04%"), (2_500_000, "0.25%")])
def test_extreme_sizes_keep_their_digits(tmp_path, stored, shown):
    assert shown in tables.render(read(tmp_path, FIRST_RELEASE.replace("650000000", str(stored))))


def test_without_a_baseline_figures_are_absolute(tmp_path):
    results = [row for row in read(tmp_path, FIRST_RELEASE) if row.method == "lz4"]
    assert "d=1 w=4 6.00 s (5.00-7.00)" in words(tables.render(results))


def test_runs_under_different_limits_are_not_mixed(tmp_path):
    uncapped = FIRST_RELEASE.replace("500000000,125000000,0", ",,0")
    table = words(tables.render(read(tmp_path, FIRST_RELEASE + uncapped)))
    assert table.count("Medians of 2 runs") == 2


@pytest.mark.parametrize("workload", ["hashjoin", "parallel-hashjoin"])
def test_tables_fit_a_mail(workload):
    base = Result(workload, 10**8, 1000, 16, "none", 1, 1234.5, 9876.5, *[123 * 10**9] * 4, 4096)
    results = [
        dataclasses.replace(base, method=method, wall_seconds=base.wall_seconds * factor)
        for method in ("none", "lz4", "zstd", "auto")
        for factor in (1, 1.5)
    ]
    assert max(map(len, tables.render(results).splitlines())) <= 78


def test_columns_are_found_by_name(tmp_path):
    text = (
        "Title\n\nWall_Seconds;note;run;method;connections;workload\n2.5;x;1;none;4.0;sort\n;;;\n"
    )
    assert read(tmp_path, text) == [Result("sort", None, None, 4, "none", 1, 2.5)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("wall_seconds", "seconds", "lacks the column 'wall_seconds'"),
        (",5.0,", ',"5,0",', "line 2: wall_seconds is '5,0'"),
        (",5.0,", ",nan,", "line 2: wall_seconds is 'nan'"),
        (",2000000,", ",2.000,", "line 2: rows is '2.000'"),
        (",lz4,2,", ",2,", "line 5: 15 cells, expected 16"),
        ("workload", "job", "not a results file"),
    ],
)
def test_damaged_file(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, FIRST_RELEASE.replace(old, new))


def test_report_writes_table_and_chart_once(tmp_path):
    expected = tables.render(read(tmp_path, FIRST_RELEASE))
    command = ("--report", tmp_path / "results.csv", "--output", tmp_path / "new one")
    assert run(*command)[0].endswith(expected)
    assert (tmp_path / "new one/table.txt").read_text() == expected
    assert (tmp_path / "new one/chart.png").read_bytes().startswith(b"\x89PNG")
    assert "exists already" in run(*command, status=1)[1]


def test_beside_a_time_on_a_modelled_disk_is_its_limit():
    disk = {"disk": "hdd", "disk_cap_bytes_per_second": 150 * 10**6, "cpus": 2}
    results = runs({"none": [10]}, disk_busy_seconds=8, **disk)
    results += runs({"lz4": [6]}, disk_busy_seconds=2, **disk)
    table = words(tables.render(results))
    assert table.startswith("A modelled hard disk of 150 MB/s, 6 ms a seek.")
    assert "none 10.0 s (100-100) 8.00 s (1.25)" in table
    assert "lz4 60% (60-60) 3.00 s (2.00)" in table


def runs(times, **fields):
    """Runs of one cell, from their seconds by method."""
    base = Result("sort", 1000, 1, 1, "", 0, 0, written_bytes=1, work_mem_kb=64)
    return [
        dataclasses.replace(base, method=method, run=n, wall_seconds=t, cpu_seconds=t, **fields)
        for method, seconds in times.items()
        for n, t in enumerate(seconds, start=1)
    ]


@pytest.mark.parametrize("directory", [VERSION_1, VERSION_2])
def test_old_files_give_the_figures_that_they_gave(directory):
    def figures(table):
        return sorted(re.findall(r"[\d.]+(?:%| s\b| [kMG]B)|\(\d+-\d+\)", words(table)))

    before = (directory / "table.txt").read_text()
    assert figures(run("--report", directory)[0]) == figures(before)


@pytest.mark.parametrize("directory", [VERSION_1, VERSION_2])
def test_old_files_open_whole(directory):
    lines = (directory / "results.csv").read_text().splitlines()
    results = iter(read_results(directory / "results.csv"))
    for cells in csv.reader(lines):
        if cells[0] == "workload":
            header = cells
            continue
        result = next(results)
        values = [getattr(result, name) for name in header]
        assert ["" if value is None else str(value) for value in values] == cells
    assert next(results, None) is None


def test_where_none_meets_the_limit_zstd_is_the_yardstick():
    limit = {"limit_factor": 0.6, "temp_file_limit_bytes": 600}
    failed = runs({"none": [0], "lz4": [0]}, paired_queries=0, over_limit=1, **limit)
    timed = runs({"zstd": [2], "auto": [2.2], "a/a": [2]}, paired_queries=1, **limit)
    assert "sort d=1 0.6x fails fails 2.00 s 110.0% 100.0%" in words(tables.render(failed + timed))


@pytest.mark.parametrize("factor", [None, 4.0])
def test_runs_under_different_temp_file_limits_are_not_pooled(factor):
    first = runs({"none": [1], "lz4": [2]}, limit_factor=factor, temp_file_limit_bytes=10**6)
    second = runs({"none": [10], "lz4": [5]}, limit_factor=factor, temp_file_limit_bytes=10**7)
    table = words(tables.render(first + second))
    assert "lz4 200% (200-200)" in table
    assert "lz4 50% (50-50)" in table


def test_runs_are_pooled_by_their_room():
    def under(seconds, **limit):
        return runs({"none": [1], "lz4": [seconds]}, **limit)

    results = under(2, room_factor=4, free_bytes=400) + under(4, room_factor=4, free_bytes=404)
    table = words(tables.render(results + under(5, room_factor=2) + under(6, limit_factor=4)))
    assert re.search("room 4x.*lz4 300% .200-400.*room 2x.*lz4 500%.*w=1 4x.*lz4 600%", table)


def test_the_headline_has_rows_for_a_disk_that_fills(tmp_path):
    writer = ResultWriter(tmp_path / "doc/results/limits.csv")
    room = {"workload": "gcide-join", "duplicates": None, "room_factor": 1.25, "free_bytes": 10**6}
    for row in runs({"none": [2], "auto": [3]}, paired_queries=1, **room):
        writer.add(row)
    row = "| Disk nearly full | 150% |"
    assert row in figures.of_series(tmp_path).markdown()


def test_a_paired_grid_has_a_table_of_its_own():
    paired = {"times": {"none": [1], "lz4": [2]}, "paired_queries": 1}
    grid = [row for w in (1, 4) for row in runs(workload="hashjoin", connections=w, **paired)]
    first, second = words(tables.render(grid + runs(**paired))).split("Paired, ")
    assert "d=1 w=1 1.00 s 200.0% d=1 w=4 1.00 s 200.0% geometric mean" in first
    assert "sort d=1 1.00 s" in second


def test_the_verdict_is_in_plain_words():
    def real(times, size, **fields):
        return runs(times, workload="gcide-join", duplicates=None, temp_bytes=size, **fields)

    results = real({"none": [2], "auto": [1.99]}, 100, paired_queries=1)
    results += real({"lz4": [3]}, 40, paired_queries=1)
    limit = {"limit_factor": 0.5, "paired_queries": 1}
    results += real({"none": [0], "lz4": [0]}, None, over_limit=1, **limit)
    results += real({"zstd": [4], "auto": [3]}, 30, **limit)
    assert figures.verdict(results).splitlines()[1:] == [
        "CPU time in page cache, on real data:",
        "  lz4   takes 50% more time and 60% less space",
        "  auto  takes the same time and the same space",
        "CPU time, temp_file_limit 0.5 times the spill (none fails; % of zstd),",
        "on real data:",
        "  lz4   runs out of space",
        "  zstd  completes",
        "  auto  takes 25% less time and the same space, against zstd",
    ]


def test_files_of_two_versions_can_be_joined(tmp_path):
    writer = ResultWriter(tmp_path / "new.csv")
    writer.add(*runs({"none": [1.0]}, build_id="x1", invocation="x2"))
    joined = read(tmp_path, (VERSION_1 / "results.csv").read_text() + writer.path.read_text())
    assert joined == read_results(VERSION_1 / "results.csv") + writer.results


@pytest.mark.parametrize("name", ["=1+1", "-x", "@a", "'=b", "'c"])
def test_a_name_is_never_a_formula(tmp_path, name):
    writer = ResultWriter(tmp_path / "results.csv")
    writer.add(Result(name, None, None, 1, "none", 1, 0.5))
    assert writer.path.read_text().splitlines()[1].startswith("'")
    assert read_results(writer.path)[0].workload == name


@pytest.mark.parametrize(
    "column", ["build", "build_id", "query_id", "settings", "file_system", "machine"]
)
def test_unlike_runs_are_kept_apart(column):
    first = runs({"none": [1, 1, 1], "lz4": [2, 2, 2]}, invocation="a")
    second = runs({"none": [10, 10, 10], "lz4": [5, 5, 5]}, invocation="b", **{column: "other"})
    table = words(tables.render(first + second))
    assert "lz4 200% (200-200)" in table
    assert "lz4 50% (50-50)" in table
    assert "other" in table


def test_like_runs_are_pooled():
    both = [row for name in "ab" for row in runs({"none": [1, 2]}, invocation=name, build_id="x")]
    assert "Medians of 4 runs" in tables.render(both)


def test_the_first_build_is_the_baseline_of_every_section():
    def both(names, **fields):
        return [row for name in names for row in runs({"none": [1]}, build=name, **fields)]

    table = words(tables.render(both(["stock", "new"]) + both(["new", "stock"], caches_dropped=1)))
    assert table.count("percentages are of stock's") == 2


def test_overlapping_runs_are_marked():
    table = words(tables.render(runs({"none": [9, 10, 12], "lz4": [11, 13, 14], "zstd": [13] * 3})))
    assert "lz4 ~130% (110-140)" in table
    assert "zstd 130% (130-130)" in table
    assert "Warning" not in table


def test_paired_ratios_are_taken_within_a_round():
    times = {"none": [1.0, 2.0], "lz4": [1.5, 3.2], "a/a": [1.01, 2.0]}
    table = words(tables.render(runs(times, paired_queries=5, batches=8)))
    assert "batches none lz4 A/A +/- sort d=1 8 1.50 s 155.0% 100.5% 3.2%" in table
    assert "Warning" not in table
    noisy = runs({**times, "a/a": [1.03, 2.04]}, paired_queries=5)
    assert "A/A figure is off by more than 2%" in tables.render(noisy)


def test_chart_shows_the_baseline_and_leaves_room_for_the_bars():
    results = runs({"none": [9, 10, 10.2], "lz4": [3, 3.1, 3.2]}, workload="long " * 40)
    figure = chart.draw(chart.of_results(results))
    figure.draw_without_rendering()
    (section,) = figure.subfigs
    for axes in section.axes:
        assert axes.get_xlim()[1] > 100
        assert axes.bbox.width > figure.bbox.width / 6
    baseline = next(bars for bars in section.axes[0].containers if bars.get_label() == "none")
    assert list(baseline.errorbar.lines[2][0].get_segments()[0][:, 0]) == pytest.approx([90, 102])
    caption = words(section.get_supxlabel())
    for phrase in ("1,000 rows", "3 runs", "d: repeats", "w: concurrent connections"):
        assert phrase in caption


def test_what_is_published_follows_from_the_csv_files():
    wanted = publish.texts(PROJECT)
    assert {PROJECT / "README.md", PROJECT / "doc/results/real.txt"} < wanted.keys()
    for path, text in wanted.items():
        assert path.read_text() == text, "run scripts/figures"


def test_a_parts_figures_are_against_stock(tmp_path):
    assert figures.of_part(tmp_path, "Core") is None
    writer = ResultWriter(tmp_path / "doc/results/parts-one.csv")
    for workload, lz4 in (("flights-join", 1), ("gcide-cte", 4), ("gcide-sort", 3)):
        for build, times in (
            ("stock", {"none": [2]}),
            ("core", {"none": [9], "lz4": [lz4]}),
            ("tapes", {"zstd": [5]}),
        ):
            for row in runs(times, workload=workload, build=build, paired_queries=1):
                size = 100 if row.method == "none" else 50
                writer.add(dataclasses.replace(row, duplicates=None, temp_bytes=size))
    table = words(figures.of_part(tmp_path, "Core").plain())
    assert table.endswith("in page cache real joins 50 50 real data 200 50 real sorts 150 50")
    assert figures.of_part(tmp_path, "Planes") is None


def test_the_headline_has_a_row_for_each_situation(tmp_path):
    times = {"none": [2], "lz4": [3], "zstd": [4], "auto": [1]}
    limit = {"limit_factor": 0.5, "temp_file_limit_bytes": 10**6}
    hdd = {"disk": "hdd", "disk_cap_bytes_per_second": 15 * 10**7}
    files = {
        "real": runs(times, paired_queries=1),
        "large": runs(times),
        "limits": runs({"none": [0], "lz4": [0]}, paired_queries=0, over_limit=1, **limit)
        + runs({"zstd": [4], "auto": [5]}, paired_queries=1, **limit),
        # Runs without a baseline are left out, and do not take the others with them.
        "disk-hdd": runs(times, **hdd) + runs({"lz4": [9], "auto": [9]}, connections=4, **hdd),
    }
    for name, results in files.items():
        writer = ResultWriter(tmp_path / f"doc/results/{name}.csv")
        workload = "large-join" if name == "large" else "gcide-join"
        for row in results:
            writer.add(
                dataclasses.replace(row, workload=workload, duplicates=None, temp_bytes=3000)
            )
    series = figures.of_series(tmp_path)
    same = "real data 150 200 50 100/100/100"
    assert words(series.plain()).endswith(
        f"CPU time in page cache {same} Time on the machine's own disk {same} "
        "CPU time, temp_file_limit 0.5 times the spill (none fails; % of zstd) "
        f"real data fails 100 125 -/100/100 Time on a modelled hard disk of 150 MB/s {same}"
    )
    assert series.markdown().splitlines()[2:] == [
        "| Files fit in memory | 150% | 200% | 50% | 100% |",
        "| Hard disk | 150% | 200% | 50% | 100% |",
    ]
    bars = chart.draw([series.chart()]).subfigs[0].axes[0].containers
    auto = next(each for each in bars if each.get_label() == "auto")
    assert [bar.get_width() for bar in auto] == pytest.approx([50, 50])
