"""The command line."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from bench import units, workloads
from bench.limits.disk import FILE_SYSTEMS, MODELS, PLAIN
from bench.reports.results import METHODS

PROGRAM = "run-hashjoins.sh"

# By the clock, runs as short as the default's are mostly noise, so its grid is paired.
_DEFAULT_GRID = "--paired --seconds=3 --rows=200k --connections=1,4,8"
_SAMPLES = (
    "--paired --workloads=flights-join,gcide-join,gcide-cte,manual-join,manual-sort --seconds=3",
    "--paired --workloads=flights-join,manual-sort --temp-limits=1.25,0.6 --seconds=2",
    "--paired --workloads=flights-join,manual-sort --disk-rooms=2 --seconds=2",
    "--workloads=gcide-join,flights-sort --real-scale=3 --disk=cloud --memory-cap=64MB",
)
# The group "limits" is the group "real", paired, under each of these.
_LIMITS_GROUP = ("--temp-limits=none,4,1.25,0.6", "--disk-rooms=8.5,4,2,1.25")
_PRESET_ROWS = {"quick": 500_000, "thread": 100_000_000}

_LIMITS = ("drop_caches", "memory_cap", "hold_memory", "disk", "disk_cap", "dirty_cap", "neighbour")
_DATA = ("preset", "workloads", "rows", "duplicates", "tpch_scale", "real_scale")
_PLACES = ("bindir", "work_dir", "temp_dir")
_NEEDS = (
    ("server", ["queries"]),
    ("queries", ["server"]),
    ("ignore_answers", ["queries"]),
    ("seconds", ["paired"]),
    ("hold_memory", ["memory_cap"]),
    ("dirty_cap", ["disk_cap", "disk"]),
    ("file_system", ["disk_cap", "disk"]),
    ("neighbour", ["disk_cap", "disk"]),
    ("neighbour", ["memory_cap", "dirty_cap"]),
)
_RESERVED_SETTINGS = {
    "temp_file_compression": "use --methods",
    "work_mem": "use --work-mem",
    "transaction_read_only": "transactions on --server stay read-only",
    "default_transaction_read_only": "transactions on --server stay read-only",
}

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Options(workloads.Sizes):
    """The defaults are those without a preset."""

    shareable: str = ""
    """The options that would repeat the run, without paths or connection strings."""
    is_default: bool = False
    samples: Sequence[str] = ()
    """The further options of each part that follows this one."""
    is_sample: bool = False
    """Is it such a part?  Then the run goes on if the machine cannot do it."""
    workloads: Sequence[str] = ("hashjoin",)
    connections: Sequence[int] = (1,)
    methods: Sequence[str] | None = None
    runs: int = 3
    paired: bool = False
    seconds: float = 4
    settings: Sequence[tuple[str, str]] = ()
    builds: Sequence[tuple[str | None, Path]] = ()
    """Each with its label."""
    output: Path | None = None
    work_dir: Path = Path()
    temp_dir: Path = Path()
    temp_limits: Sequence[float | None] = (None,)
    disk_rooms: Sequence[float | None] = ()
    disk: str | None = None
    file_system: str = "ext4"
    disk_cap: int | None = None
    dirty_cap: int | None = None
    memory_cap: int | None = None
    hold_memory: bool = False
    neighbour: tuple[int, int] | None = None
    drop_caches: bool = False
    server: str | None = None
    queries: Path | None = None
    ignore_answers: bool = False
    report: Path | None = None

    @property
    def factors(self) -> Sequence[float | None]:
        """The limits on space, of whichever kind."""
        return self.disk_rooms or self.temp_limits

    @property
    def most_sessions(self) -> int:
        arms = len(self.methods or METHODS) * max(1, len(self.builds)) + 1
        return max(self.connections) * (arms if self.paired else 1)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _list_of(parse_item: Callable[[str], _Item]) -> Callable[[str], list[_Item]]:
    def parse_list(text: str) -> list[_Item]:
        items = [parse_item(item.strip()) for item in text.split(",")]
        if len(set(items)) < len(items):
            raise argparse.ArgumentTypeError(f"{text!r} gives a value twice")
        return items

    return parse_list


def _period(text: str) -> tuple[int, int]:
    seconds = [units.parse_count(part.strip()) for part in text.split(",")]
    if len(seconds) != 2 or seconds[0] >= seconds[1]:
        raise argparse.ArgumentTypeError(f"{text!r} is not a start and a later end, such as 3,13")
    return seconds[0], seconds[1]


def _method(text: str) -> str:
    method = "none" if text.lower() in ("no", "off") else text.lower()
    if method not in METHODS:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(METHODS)}")
    return method


def _workload(text: str) -> str:
    if text != "limits" and not workloads.select([text], workloads.Sizes()):
        raise argparse.ArgumentTypeError(f"there is no workload {text!r}; --help lists them")
    return text


def _factor(text: str) -> float | None:
    return None if text.lower() == "none" else units.parse_fraction(text.removesuffix("x"))


def _build(text: str) -> tuple[str | None, Path]:
    label, equals, directory = text.partition("=")
    if not equals or "/" in label or Path(text).is_dir():
        return None, Path(text)
    if not re.fullmatch(r"[^\W_][\w.+-]{0,19}", label):
        raise argparse.ArgumentTypeError(f"the label {label!r} is not a word of up to 20 letters")
    return label, Path(directory).expanduser()


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    name = name.strip().lower()
    if not name or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    if name in _RESERVED_SETTINGS:
        raise argparse.ArgumentTypeError(f"cannot set {name}: {_RESERVED_SETTINGS[name]}")
    return name, value.strip()


def _parser() -> argparse.ArgumentParser:
    groups = {**workloads.groups(), "limits": ["real", "--paired", " and ".join(_LIMITS_GROUP)]}
    wrapper = textwrap.TextWrapper(78, subsequent_indent="    ", break_on_hyphens=False)
    catalogue = [wrapper.fill(f"  {group}: {', '.join(names)}") for group, names in groups.items()]
    parser = argparse.ArgumentParser(
        prog=PROGRAM,
        usage="%(prog)s [OPTION]...",
        description="Compare the methods of temp_file_compression.  See doc/benchmarking.md.",
        epilog="\n".join(["workloads, by group (all is all but large and limits):", *catalogue]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
    )
    counts: dict[str, Any] = {"type": _list_of(units.parse_count), "metavar": "N,..."}
    number: dict[str, Any] = {"type": units.parse_fraction, "metavar": "X"}
    size: dict[str, Any] = {"type": units.parse_size, "metavar": "SIZE"}
    directory: dict[str, Any] = {"type": Path, "metavar": "DIR"}

    add = parser.add_argument_group("what to run (defaults: hashjoin alone / else)").add_argument
    add("--workloads", type=_list_of(_workload), metavar="W,...", help="see below (hashjoin)")
    add("--rows", **counts, help="rows in a generated table (500k; 4M in batches)")
    add("--duplicates", **counts, help="how often each value repeats (1,10,100,1000 / 1,1000)")
    add("--connections", **counts, help="concurrent connections (1,4,8 / 1)")
    add("--methods", type=_list_of(_method), metavar="M,...", help="(all that the server has)")
    add("--runs", type=units.parse_count, metavar="N", help="timed runs of each method (3)")
    add("--paired", action="store_true", help="compare CPU time to 2%%, all methods at once")
    add("--seconds", **number, help="of each paired run (4)")
    add("--preset", choices=_PRESET_ROWS, help="the grid by the clock, at 500k or 100M rows")
    add("--tpch-scale", **number, help="TPC-H's scale factor (1)")
    add("--real-scale", **number, help="length of the real tables (1)")
    memory = "also maintenance_work_mem (4MB; 64MB for large; or --server's own)"
    add("--work-mem", dest="work_mem_kb", type=units.parse_work_mem, metavar="SIZE", help=memory)
    add("--set", type=_setting, action="append", metavar="NAME=VALUE", help="a session setting")

    add = parser.add_argument_group("where").add_argument
    builds: dict[str, Any] = {"type": _build, "action": "append", "metavar": "[LABEL=]DIR"}
    add("--bindir", **builds, help="a server's programs (built if need be); repeat to compare")
    add("--output", **directory, help="for the results (results/DATE-TIME)")
    add("--work-dir", **directory, help="for the throwaway cluster ($TMPDIR, or /var/tmp)")
    add("--temp-dir", **directory, help="for its temporary files (--work-dir)")

    add = parser.add_argument_group("limits (MB and GB are decimal)").add_argument
    factors: dict[str, Any] = {"type": _list_of(_factor), "metavar": "X,..."}
    add("--temp-limits", **factors, help="temp_file_limit, in multiples of the raw spill, or none")
    add("--disk-rooms", **factors, help="free space on a tmpfs, in multiples of the raw peak")
    add("--disk", choices=[name for name in MODELS if name != PLAIN], help="a modelled disk")
    add("--file-system", choices=FILE_SYSTEMS, help="on a modelled disk (ext4)")
    add("--disk-cap", type=units.parse_rate, metavar="MB/s", help="bandwidth of a modelled disk")
    add("--dirty-cap", **size, help="its unwritten data (a fifth of --memory-cap)")
    add("--memory-cap", **size, help="page cache for the temporary files")
    add("--hold-memory", action="store_true", help="cap it by taking the rest (whole machine!)")
    add("--neighbour", type=_period, metavar="FROM,TO", help="seconds in which the disk is busy")
    add("--drop-caches", action="store_true", help="before each run (whole machine!)")

    add = parser.add_argument_group("your own queries, read-only, on your own server").add_argument
    add("--server", metavar="CONNINFO", help="a libpq connection string or URI")
    add("--queries", type=Path, metavar="FILE", help="queries, separated by semicolons")
    add("--ignore-answers", action="store_true", help="accept answers that vary between runs")

    add = parser.add_argument_group("earlier results").add_argument
    add("--report", type=Path, metavar="CSV", help="print its table; with --output, also a chart")
    return parser


def _conflict(given: dict[str, Any]) -> str | None:
    def first(*names: str) -> str | None:
        return next((_flag(name).removesuffix("-kb") for name in names if name in given), None)

    if "report" in given and (flag := first(*sorted(given.keys() - {"report", "output"}))):
        return f"--report runs nothing, so {flag} does not apply"
    for name, needed in _NEEDS:
        if name in given and not first(*needed):
            return f"{_flag(name)} needs {' or '.join(map(_flag, needed))}"
    if not given.get("server", "unset").strip():
        return "--server is empty; name the server to connect to"
    if "server" in given and (flag := first(*_PLACES, *_DATA, *_LIMITS, "disk_rooms")):
        return f"{flag} is for the throwaway cluster, not for --server"
    if "paired" in given:
        if flag := first(*_LIMITS):
            return f"--paired measures CPU time in page cache, so {flag} does not apply"
        given.setdefault("connections", [1])
        if "none" not in given.get("methods", METHODS):
            return "--paired compares with none; add it to --methods"
    if "disk_rooms" in given and (flag := first("temp_limits", *_LIMITS)):
        return f"--disk-rooms puts the files on a tmpfs of limited size, so {flag} does not apply"
    for name, setting in (("temp_limits", "temp_file_limit"), ("disk_rooms", "temp_tablespaces")):
        if name in given and setting in dict(given.get("set", ())):
            return f"{_flag(name)} sets {setting}, so --set cannot"
    labels = [label for label, _ in given.get("bindir", ()) if label]
    if len(set(labels)) < len(labels):
        return "--bindir gives a label twice"
    # Held memory must leave room for the programs too.
    least = (200 if "hold_memory" in given else 20) * units.MB
    if given.get("memory_cap", least) < least:
        return f"--memory-cap must be at least {units.format_size(least)}"
    return None


def parse(arguments: Sequence[str], is_sample: bool = False) -> Options:
    """Exit with status 2 on a bad option."""
    parser = _parser()
    given = vars(parser.parse_args(arguments))
    names = given.get("workloads", [] if "server" in given else ["hashjoin"])
    if "limits" in names:
        if len(names) > 1:
            parser.error("the group limits runs alone; for other workloads, see --temp-limits")
        if not given.keys() & {"temp_limits", "disk_rooms"}:
            temp_limits, *given["samples"] = _LIMITS_GROUP
            given.update(vars(parser.parse_args([temp_limits])))
        given.update(workloads=["real"], paired=True)
    if conflict := _conflict(given):
        parser.error(conflict)

    is_default = given.keys() <= {*_PLACES, "output", "methods", "runs"}
    if is_default and "none" in given.get("methods", METHODS):
        default = parse([*arguments, *_DEFAULT_GRID.split()])
        return replace(default, is_default=True, samples=_SAMPLES)
    if preset := given.pop("preset", "quick" if names == ["hashjoin"] else None):
        grid = {"duplicates": [1, 10, 100, 1000], "connections": [1, 4, 8]}
        given = {**grid, "rows": [_PRESET_ROWS[preset]], **given}
    if all(name.startswith("large") for name in names):
        given.setdefault("work_mem_kb", 65536 if names else None)
    if "disk" in given or "disk_cap" in given:
        given.setdefault("disk_cap", MODELS[given.setdefault("disk", PLAIN)].bytes_a_second)
    work_dir = given.setdefault("work_dir", Path(os.environ.get("TMPDIR") or "/var/tmp"))
    given.setdefault("temp_dir", work_dir)
    given["settings"] = given.pop("set", [])
    builds = given.pop("bindir", [])
    if len(builds) > 1:
        builds = [(label or f"#{n}", path) for n, (label, path) in enumerate(builds, start=1)]

    private = argparse.ArgumentParser()
    for name in (*_PLACES, "output", "server", "queries"):
        private.add_argument(_flag(name))
    shareable = shlex.join(private.parse_known_args(arguments)[1])
    return Options(builds=builds, shareable=shareable, is_sample=is_sample, **given)


def parts(arguments: Sequence[str]) -> list[Options]:
    """What a command line asks for.  The default run adds short tables on real data."""
    options = parse(arguments)
    return [options, *(parse([*arguments, *each.split()], True) for each in options.samples)]
