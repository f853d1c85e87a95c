"""Hunks with less context than git's three lines, as patches/context asks."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path

from tooling.errors import UserError
from tooling.layout import CONTEXT_FILE
from tooling.patch import FileDiff, Hunk

# No side may be 0: git ties a hunk without context to the start or end of the file.
_ENTRY = re.compile(r"(\S+)\s+([1-9]\d*)(?:\s+([1-9]\d*))?(\s+up)?")
# Lines added on each side of a hunk that would otherwise match in several places.
_MOST_EXTRA = 2
_HEADING = re.compile(r"[A-Za-z_$]")
_HEADING_LENGTH = 80


@dataclass(frozen=True)
class Context:
    """Lines kept around each change; `slide_up` puts insertions as early as they can go."""

    before: int
    after: int
    slide_up: bool = False


def read_context(path: Path) -> dict[str, Context]:
    """Parse patches/context into a context for each PostgreSQL path."""
    entries: dict[str, Context] = {}
    for number, line in enumerate(path.read_text().splitlines(), start=1):
        entry = line.partition("#")[0].strip()
        if not entry:
            continue
        match = _ENTRY.fullmatch(entry)
        if not match:
            raise UserError(
                f'{path}:{number}: expected "PATH LINES [up]" or "PATH BEFORE AFTER [up]", '
                "with each number at least 1"
            )
        if match[1] in entries:
            raise UserError(f"{path}:{number}: {match[1]} is listed twice")
        entries[match[1]] = Context(int(match[2]), int(match[3] or match[2]), bool(match[4]))
    return entries


def cut_hunks(diff: FileDiff, context: Context, origin: str) -> FileDiff:
    """Cut a diff whose one hunk spans the whole file into hunks with the given context."""
    (whole,) = diff.hunks
    lines = _slide_up(whole.lines) if context.slide_up else whole.lines
    old = whole.old

    spans: list[list[int]] = []
    for change in re.finditer(r"[^ ]+", "".join(line[0] for line in lines)):
        for extra in range(_MOST_EXTRA + 1):
            start = max(change.start() - context.before - extra, 0)
            end = change.end() + context.after + extra
            if len(_find(Hunk(0, "", lines[start:end]).old, old)) == 1:
                break
        if spans and start <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], end)
        else:
            spans.append([start, end])

    hunks = []
    for start, end in spans:
        offset = sum(line[0] != "+" for line in lines[:start])
        hunk = Hunk(offset, _heading(old[:offset]), lines[start:end])
        places = _find(hunk.old, old)
        if len(places) > 1:
            raise UserError(
                f"{origin}: the context of the hunk at {diff.path}:{offset + 1} is not unique "
                f"(it matches at lines {', '.join(map(str, places))}); "
                f"move the change, or give the file more context in {CONTEXT_FILE}"
            )
        hunks.append(hunk)
    return replace(diff, hunks=tuple(hunks))


def _slide_up(original: tuple[str, ...]) -> tuple[str, ...]:
    """Rotate each pure insertion upwards while its last line equals the line above it."""
    lines = list(original)
    for run in re.finditer(r"(?<= )\++(?= |$)", "".join(line[0] for line in original)):
        above, last = run.start() - 1, run.end() - 1
        while above > 0 and lines[above] == " " + lines[last][1:]:
            lines[above], lines[last] = lines[last], lines[above]
            above, last = above - 1, last - 1
    return tuple(lines)


def _heading(preceding: list[str]) -> str:
    """The text after a hunk's "@@", by git's default rule."""
    line = next((line for line in reversed(preceding) if _HEADING.match(line)), "")
    return line[:_HEADING_LENGTH].rstrip()


def _find(needle: list[str], lines: list[str]) -> list[int]:
    return [i + 1 for i in range(len(lines)) if lines[i : i + len(needle)] == needle]
