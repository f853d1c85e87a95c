"""The command line."""

from __future__ import annotations

import argparse
import math
import os
import re
import shlex
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from bench import units, workloads
from bench.reports.results import METHODS

PROGRAM = "run-hashjoins.sh"

_MIN_MEMORY_CAP = 200 * units.MB
_MIN_FRACTION = 0.01

_THREAD_GRID = {"duplicates": [1, 10, 100, 1000], "connections": [1, 4, 8]}
_TEMP_LIMITS = (None, 4, 1.25, 0.6)
_PRESET_ROWS = {"quick": 500_000, "thread": 100_000_000}

_LIMITS = ("drop_caches", "memory_cap", "hold_memory", "disk_cap", "dirty_cap", "neighbour")
_DATA = ("preset", "workloads", "rows", "duplicates", "tpch_scale", "real_scale")
_PLACES = ("bindir", "work_dir", "temp_dir")
_RESERVED_SETTINGS = {
    "temp_file_compression": "use --methods",
    "work_mem": "use --work-mem",
    "transaction_read_only": "transactions on --server stay read-only",
    "default_transaction_read_only": "transactions on --server stay read-only",
}

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Options:
    """The defaults are those without a preset."""

    work_dir: Path
    temp_dir: Path
    builds: Sequence[tuple[str | None, Path]]
    """Each with its label."""
    work_mem_kb: int | None
    settings: Sequence[tuple[str, str]]
    is_default: bool
    workloads: Sequence[str] = field(default_factory=lambda: ["hashjoin"])
    rows: Sequence[int] | None = None
    duplicates: Sequence[int] = field(default_factory=lambda: [1, 1000])
    connections: Sequence[int] = field(default_factory=lambda: [1])
    methods: Sequence[str] | None = None
    runs: int = 3
    paired: bool = False
    seconds: float = 4
    tpch_scale: float = 1.0
    real_scale: float = 1
    temp_limits: Sequence[float | None] = (None,)
    output: Path | None = None
    drop_caches: bool = False
    memory_cap: int | None = None
    hold_memory: bool = False
    disk_cap: int | None = None
    dirty_cap: int | None = None
    neighbour: tuple[int, int] | None = None
    server: str | None = None
    queries: Path | None = None
    ignore_answers: bool = False
    report: Path | None = None

    def parts(self) -> list[Options]:
        """The default run adds short paired tables on real data to the grid."""
        if not self.is_default or "none" not in (self.methods or METHODS):
            return [self]
        sample = replace(self, paired=True, connections=[1], runs=min(self.runs, 3))
        limited = replace(sample, temp_limits=_TEMP_LIMITS[1:], runs=min(self.runs, 2), seconds=3)
        return [
            self,
            replace(sample, workloads=workloads.SAMPLE),
            replace(limited, workloads=workloads.SAMPLE_UNDER_LIMITS),
        ]

    def shareable(self) -> str:
        """The options that would repeat the run, without paths or connection strings."""
        words = []
        for name in (*(() if self.server else _DATA[1:]), "connections", "methods", "runs"):
            if value := getattr(self, name):
                values = value if isinstance(value, Sequence) else [value]
                words.append(f"{_flag(name)}={','.join(map(str, values))}")
        flags = ("hold_memory", "drop_caches", "ignore_answers")
        limits = ",".join(str(each or "none") for each in self.temp_limits)
        optional = (
            any(self.temp_limits) and f"--temp-limits={limits}",
            self.paired and f"--paired --seconds={self.seconds:g}",
            self.work_mem_kb and f"--work-mem={units.format_work_mem(self.work_mem_kb)}",
            self.disk_cap and f"--disk-cap={self.disk_cap / units.MB:g}",
            self.dirty_cap and f"--dirty-cap={self.dirty_cap / units.MB:g}MB",
            self.memory_cap and f"--memory-cap={self.memory_cap / units.MB:g}MB",
            self.neighbour and "--neighbour={},{}".format(*self.neighbour),
            *(shlex.quote(f"--set={name}={value}") for name, value in self.settings),
            *(getattr(self, name) and _flag(name) for name in flags),
        )
        return " ".join(words + [str(word) for word in optional if word])


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _list_of(parse_item: Callable[[str], _Item]) -> Callable[[str], list[_Item]]:
    def parse_list(text: str) -> list[_Item]:
        items = [parse_item(item.strip()) for item in text.split(",")]
        if len(set(items)) < len(items):
            raise argparse.ArgumentTypeError(f"{text!r} gives a value twice")
        return items

    return parse_list


def _grid_count(text: str) -> int:
    if re.match(r"0[0-9]", text):
        raise argparse.ArgumentTypeError("commas separate values; write 1500000 or 1500k")
    return units.parse_count(text)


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
    groups = workloads.groups()
    if text not in ("all", "limits") and not any(
        text in (group, *names) for group, names in groups.items()
    ):
        raise argparse.ArgumentTypeError(f"there is no workload {text!r}; --help lists them")
    return text


def _fraction(text: str) -> float:
    try:
        if _MIN_FRACTION <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of at least {_MIN_FRACTION}")


def _temp_limit(text: str) -> float | None:
    return None if text.lower() == "none" else _fraction(text.lower().removesuffix("x"))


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
    catalogue = [
        textwrap.fill(
            f"  {group}: {', '.join(names)}", 78, subsequent_indent="    ", break_on_hyphens=False
        )
        for group, names in workloads.groups().items()
    ]
    catalogue.append("  limits: real, with --paired --temp-limits none,4,1.25,0.6")
    parser = argparse.ArgumentParser(
        prog=PROGRAM,
        usage="%(prog)s [OPTION]...",
        description="Compare the methods of temp_file_compression.  See doc/benchmarking.md.",
        epilog="\n".join(["workloads, by group (or all, which is all but large):", *catalogue]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    counts: dict[str, Any] = {"type": _list_of(_grid_count), "metavar": "N,..."}
    directory: dict[str, Any] = {"type": Path, "metavar": "DIR"}

    add = parser.add_argument_group(
        "what to run (defaults: hashjoin alone / otherwise)"
    ).add_argument
    add("--workloads", type=_list_of(_workload), metavar="W,...", help="see below (hashjoin)")
    add("--rows", **counts, help="rows in a generated table (500k; 4M in batches)")
    add("--duplicates", **counts, help="how often each value repeats (1,10,100,1000 / 1,1000)")
    add("--connections", **counts, help="concurrent connections (1,4,8 / 1)")
    add("--methods", type=_list_of(_method), metavar="M,...", help="(all that the server has)")
    add("--runs", type=units.parse_count, metavar="N", help="timed runs of each method (3)")
    add("--paired", action="store_true", help="compare CPU time to 2%%, all methods on one CPU")
    add("--seconds", type=_fraction, metavar="S", help="of each paired run (4)")
    add("--preset", choices=_PRESET_ROWS, help="the default grid alone, or that with 100M rows")
    add("--tpch-scale", type=_fraction, metavar="SF", help="TPC-H's scale factor (1)")
    add("--real-scale", type=_fraction, metavar="N", help="length of the real tables (1)")
    add(
        "--work-mem",
        type=units.parse_work_mem,
        metavar="SIZE",
        help="(4MB; large 64MB; or --server's own)",
    )
    add("--set", type=_setting, action="append", metavar="NAME=VALUE", help="a session setting")

    add = parser.add_argument_group("where").add_argument
    builds: dict[str, Any] = {"type": _build, "action": "append", "metavar": "[LABEL=]DIR"}
    add("--bindir", **builds, help="a server's programs (built if need be); repeat to compare")
    add("--output", **directory, help="for the results (results/DATE-TIME)")
    add("--work-dir", **directory, help="for the throwaway cluster ($TMPDIR, or /var/tmp)")
    add("--temp-dir", **directory, help="for its temporary files (--work-dir)")

    add = parser.add_argument_group("limits").add_argument
    add(
        "--temp-limits",
        type=_list_of(_temp_limit),
        metavar="X,...",
        help="temp_file_limit, in multiples of the raw spill, such as none,4,0.6",
    )
    add("--disk-cap", type=units.parse_rate, metavar="MB/s", help="bandwidth of temporary files")
    add("--dirty-cap", type=units.parse_size, metavar="SIZE", help="unwritten data of that disk")
    add("--memory-cap", type=units.parse_size, metavar="SIZE", help="memory left free for a run")
    add("--hold-memory", action="store_true", help="cap it without systemd (whole machine!)")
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
    if "report" in given:
        extra = sorted(given.keys() - {"report", "output"})
        return f"--report runs nothing, so {_flag(extra[0])} does not apply" if extra else None
    for name, needed in (
        ("server", "queries"),
        ("queries", "server"),
        ("ignore_answers", "queries"),
        ("seconds", "paired"),
        ("hold_memory", "memory_cap"),
        ("dirty_cap", "disk_cap"),
        ("neighbour", "disk_cap"),
        ("neighbour", "hold_memory"),
    ):
        if name in given and needed not in given:
            return f"{_flag(name)} needs {_flag(needed)}"
    if "server" in given:
        if not given["server"].strip():
            return "--server is empty; name the server to connect to"
        for name in (*_PLACES, *_DATA, *_LIMITS):
            if name in given:
                return f"{_flag(name)} is for the throwaway cluster, not for --server"
    if "paired" in given:
        for name in _LIMITS:
            if name in given:
                return f"--paired measures CPU time in page cache, so {_flag(name)} does not apply"
        if given.get("connections", [1]) != [1]:
            return "--paired runs one connection for each method, so --connections does not apply"
        if "none" not in given.get("methods", METHODS):
            return "--paired compares with none; add it to --methods"
    if "temp_limits" in given and "temp_file_limit" in dict(given.get("set", ())):
        return "--temp-limits sets temp_file_limit, so --set cannot"
    labels = [label for label, _ in given.get("bindir", ()) if label]
    if len(set(labels)) < len(labels):
        return "--bindir gives a label twice"
    if given.get("memory_cap", _MIN_MEMORY_CAP) < _MIN_MEMORY_CAP:
        return f"--memory-cap must be at least {units.format_size(_MIN_MEMORY_CAP)}"
    return None


def parse(arguments: Sequence[str]) -> Options:
    """Exit with status 2 on a bad option."""
    parser = _parser()
    parsed = vars(parser.parse_args(arguments))
    given = {name: value for name, value in parsed.items() if value not in (None, False)}
    if "limits" in given.get("workloads", ()):
        if len(given["workloads"]) > 1:
            parser.error("the group limits runs alone; for other workloads, see --temp-limits")
        given = {"temp_limits": list(_TEMP_LIMITS), **given, "workloads": ["real"], "paired": True}
    if conflict := _conflict(given):
        parser.error(conflict)

    is_default = given.keys() <= {*_PLACES, "output", "methods", "runs"}
    is_thread = "server" not in given and given.get("workloads", ["hashjoin"]) == ["hashjoin"]
    if "paired" in given:
        given["connections"] = [1]
    if preset := given.pop("preset", "quick" if is_thread else None):
        given = {**_THREAD_GRID, "rows": [_PRESET_ROWS[preset]], **given}
    work_dir = given.setdefault("work_dir", Path(os.environ.get("TMPDIR") or "/var/tmp"))
    given.setdefault("temp_dir", work_dir)
    is_large = all(name.startswith("large") for name in given.get("workloads", ["hashjoin"]))
    work_mem_kb = None if "server" in given else 65536 if is_large else 4096
    given["work_mem_kb"] = given.pop("work_mem", work_mem_kb)
    given["settings"] = given.pop("set", [])
    builds = given.pop("bindir", [])
    if len(builds) > 1:
        builds = [(label or f"#{n}", path) for n, (label, path) in enumerate(builds, start=1)]
    return Options(is_default=is_default, builds=builds, **given)
