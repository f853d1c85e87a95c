"""The cover letter of the series up to a part. README.patchset describes its source."""

from __future__ import annotations

import re
from pathlib import Path

from bench.reports import figures
from bench.textfile import read_text
from tooling.contents import Parts, listing, parts_of_form
from tooling.errors import UserError
from tooling.layout import PATCHES_MASTER

COVER_LETTER = "cover-letter.txt"
BLANK = "*** {} HERE ***"
"""What the sender has to fill in, marked as in git's own letters."""

_PAGE_LINES = 65
_ONE_PAGE = ("Fix", "Core")  # The letters through other parts may take two.
_MAX_COLUMNS = 76
_SECTION = re.compile(r"^@@ (\S+)\n", re.MULTILINE)
_FIELD = re.compile(r"@([A-Z]+)@")
# What only a first posting knows, in the size that it will have.
_STAND_INS = {"BASE": "0" * 40, "BENCHMARK": "URL", "CHANGES": "", "DIFFSTAT": "\n\n"}


def compose(project: Path, through: str | None) -> str:
    """The letter, less the fields that only a posting knows. Fails unless it is fit to send."""
    parts = parts_of_form(project, PATCHES_MASTER, through)
    names, last = list(parts_of_form(project, PATCHES_MASTER)), list(parts)[-1]
    text, *sections = _SECTION.split(read_text(project / COVER_LETTER))
    for scope, section in zip(sections[::2], sections[1::2]):
        text += section if last in _scope(scope, names) else ""

    table = figures.of_series(project) if last == names[-1] else figures.of_part(project, last)
    text = fill(text, PATCHES=listing(parts).rstrip(), FIGURES=table.plain() if table else "")
    if problems := _problems(fill(text, **_STAND_INS), parts):
        raise UserError(f"{COVER_LETTER} is not fit to send, through {last}", problems)
    return text


def check(project: Path) -> None:
    """Fail unless the letter is fit to send through each part that has text of its own."""
    if (project / COVER_LETTER).exists():
        scopes = _SECTION.findall(read_text(project / COVER_LETTER))
        for part in parts_of_form(project, PATCHES_MASTER):
            if part in scopes:
                compose(project, part)


def fill(text: str, **fields: str) -> str:
    """Replace each @NAME@ that is given. An empty one takes its paragraph with it."""
    empty = [f"@{name}@" for name, value in fields.items() if not value]
    kept = (each for each in text.split("\n\n") if not any(name in each for name in empty))
    return _FIELD.sub(lambda field: fields.get(field[1], field[0]), "\n\n".join(kept))


def _scope(scope: str, names: list[str]) -> list[str]:
    """The parts that "A", "A..B", "A..", "..B" or ".." stands for."""
    first, dots, last = scope.partition("..")
    ends = (first or names[0], (last or names[-1]) if dots else first)
    if not set(ends) <= set(names):
        raise UserError(f'{COVER_LETTER} names "{scope}", but the parts are {", ".join(names)}')
    return names[names.index(ends[0]) : names.index(ends[1]) + 1]


def _problems(text: str, parts: Parts) -> list[str]:
    lines = text.removesuffix("\n").split("\n")
    limit = _PAGE_LINES * (1 if list(parts)[-1] in _ONE_PAGE else 2)
    problems = [f"there is no field @{name}@" for name in _FIELD.findall(text)]
    if len(lines) < 3 or not lines[0].strip() or lines[1].strip():
        problems.append("it must start with a subject on one line, and then a blank line")
    if len(lines) > limit:
        problems.append(f"it has {len(lines)} lines; the limit is {limit}")
    problems += [
        f"line {number} has {width} columns; the limit is {_MAX_COLUMNS}: {line}"
        for number, line in enumerate(lines, start=1)
        if (width := len(line.expandtabs())) > _MAX_COLUMNS and "://" not in line
    ]
    return problems + [
        f"no line begins with {number:04}, to describe that patch"
        for number in range(1, sum(map(len, parts.values())) + 1)
        if not any(re.match(rf" *{number:04}(?!\d)", line) for line in lines)
    ]
