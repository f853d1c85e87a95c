"""How many of the lines of C that the series adds, tests aside, its suites execute."""

from __future__ import annotations

import difflib
import json
from collections.abc import Mapping
from pathlib import Path

from tooling import suites
from tooling.build import Build
from tooling.errors import UserError
from tooling.process import capture
from tooling.unprivileged import lent

_MINIMUM_PERCENT = 95


def check(build: Build, env: Mapping[str, str]) -> None:
    pg = build.pg.resolve()
    for counts in pg.rglob("*.gcda"):
        counts.unlink()
    with lent(pg):
        suites.run_series(build, env)

    changed = {diff.path for patch in build.series for diff in patch.files}
    names = sorted(n for n in changed if n.endswith((".c", ".h")) and not n.startswith("src/test/"))
    executed = _executed_lines(pg, {Path(name).name for name in names})

    hit = total = 0
    for name in names:
        lines = executed.get((build.source / name).resolve(), {})
        added = sorted(added_lines(build.upstream / name, build.source / name) & lines.keys())
        if missed := [line for line in added if not lines[line]]:
            print(f"{name}: not executed: {' '.join(map(str, missed))}")
        hit += len(added) - len(missed)
        total += len(added)

    print(f"{hit} of {total} new lines were executed")
    if total == 0 or 100 * hit < _MINIMUM_PERCENT * total:
        raise UserError(f"the coverage is below {_MINIMUM_PERCENT}%")


def added_lines(before: Path, after: Path) -> set[int]:
    """The numbers of the lines of `after` that are not in `before`, which need not exist."""
    old = before.read_bytes().split(b"\n") if before.exists() else []
    matcher = difflib.SequenceMatcher(None, old, after.read_bytes().split(b"\n"))
    return {
        index + 1
        for tag, _, _, start, end in matcher.get_opcodes()
        if tag != "equal"
        for index in range(start, end)
    }


def _executed_lines(pg: Path, sources: set[str]) -> dict[Path, dict[int, bool]]:
    """For the code compiled from files of these names, whether each line of it ran."""
    files: dict[Path, dict[int, bool]] = {}
    for notes in pg.rglob("*.gcno"):
        if not any(notes.name.endswith(f"{name}.gcno") for name in sources):
            continue
        report = json.loads(capture(["gcov", "--json-format", "--stdout", notes], cwd=pg))
        for file in report["files"]:
            lines = files.setdefault((pg / file["file"]).resolve(), {})
            for line in file["lines"]:
                number = line["line_number"]
                lines[number] = lines.get(number, False) or line["count"] > 0
    return files
