"""The cover letter: a subject, a blank line, and a body that fits on two pages."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from tooling.errors import UserError

COVER_LETTER = "cover-letter.txt"

_MAX_LINES = 130
_MAX_COLUMNS = 76


@dataclass(frozen=True)
class CoverLetter:
    subject: str
    body: str
    patch_count: int

    def render(self, version: int) -> str:
        """The letter as mail 0 of the series, numbered as git numbers the others."""
        number = "0" * len(str(self.patch_count))
        prefix = f"[PATCH v{version} {number}/{self.patch_count}]"
        return f"Subject: {prefix} {self.subject}\n\n{self.body}\n"


def read_cover_letter(project: Path, patch_count: int) -> CoverLetter:
    """The project's letter; fails unless it is fit to go with that many patches."""
    path = project / COVER_LETTER
    try:
        lines = path.read_text(encoding="utf-8").removesuffix("\n").split("\n")
    except FileNotFoundError as error:
        raise UserError(f"{path} is missing; write a subject, a blank line, and a body") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text") from error

    problems = []
    if len(lines) < 3 or not lines[0].strip() or lines[1].strip():
        problems.append("it must start with a subject on one line, and then a blank line")
    if len(lines) > _MAX_LINES:
        problems.append(f"it has {len(lines)} lines; the limit is {_MAX_LINES}")
    problems += [
        f"line {number} has {width} columns; the limit is {_MAX_COLUMNS}"
        for number, line in enumerate(lines, start=1)
        if (width := len(line.expandtabs())) > _MAX_COLUMNS
    ]
    problems += [
        f"no line begins with {number:04}, to describe that patch"
        for number in range(1, patch_count + 1)
        if not any(re.match(rf" *{number:04}(?!\d)", line) for line in lines)
    ]
    if problems:
        raise UserError("\n  ".join([f"{COVER_LETTER} is not fit to send:", *problems]))
    return CoverLetter(lines[0].strip(), "\n".join(lines[2:]), patch_count)
