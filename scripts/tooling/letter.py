"""The text of a cover letter: a file of letters/, with its $fields filled in."""

import re
from pathlib import Path
from string import Template

from bench.reports import figures
from tooling.contents import FIX, parts_of_form
from tooling.errors import UserError
from tooling.layout import LETTERS, PATCHES_MASTER

BLANK = "*** {} HERE ***"
"""What the sender has to fill in, marked as in git's own letters."""

_PAGE_LINES = 65
_ONE_PAGE = (FIX, "Core")  # The letters through other parts may take two.
_MAX_COLUMNS = 76


def compose(project: Path, part: str, benchmark: str, with_fix: bool = True) -> str:
    """The subject and body for the mail that ends with a part. Fails unless fit to send."""
    parts = list(parts_of_form(project, PATCHES_MASTER))
    is_whole = part == parts[-1]
    path = project / LETTERS / ("series.txt" if is_whole else f"{part.lower()}.txt")
    if not path.exists():
        path = path.with_name("other.txt")
    table = figures.of_series(project) if is_whole else figures.of_part(project, part)
    fix = "The bug fixes at the head of the series have a thread of their own."
    try:
        text = Template(path.read_text("utf-8")).substitute(
            benchmark=benchmark,
            figures=table.plain() if table else "",
            fix=fix if with_fix and FIX in parts else "",
        )
    except (KeyError, ValueError) as error:
        raise UserError(f"{path} has an unknown field; write $$ for a $: {error}") from error
    text = re.sub(r"\n{3,}", "\n\n", text).rstrip()

    lines, limit = text.split("\n"), _PAGE_LINES * (1 if part in _ONE_PAGE else 2)
    problems = [
        f"line {number} has {width} columns; the limit is {_MAX_COLUMNS}: {line}"
        for number, line in enumerate(lines, start=1)
        if (width := len(line.expandtabs())) > _MAX_COLUMNS and "://" not in line
    ]
    if len(lines) < 3 or not lines[0].strip() or lines[1].strip():
        problems.append("it must start with a subject on one line, and then a blank line")
    if len(lines) > limit:
        problems.append(f"it has {len(lines)} lines; the limit is {limit}")
    if problems:
        raise UserError(f"{path} is not fit to send, through {part}", problems)
    return text
