"""Hunks with less context than git's three lines, as patches/context asks."""

import re
from collections.abc import Sequence
from pathlib import Path

from tooling.errors import UserError
from tooling.layout import CONTEXT_FILE
from tooling.patch import is_ambiguous, old_lines, split_hunks

# Lines added on each side of a hunk that would otherwise match in several places.
_MOST_EXTRA = 2


def read_context(project: Path) -> dict[str, range]:
    """For each PostgreSQL path that is listed, the numbers of lines that a hunk may get."""
    entries: dict[str, range] = {}
    for number, line in enumerate((project / CONTEXT_FILE).read_text().splitlines(), start=1):
        if not (entry := line.partition("#")[0].strip()):
            continue
        # Not 0: git ties a hunk without context to the start or end of the file.
        if not (match := re.fullmatch(r"(\S+)\s+([1-9]\d*)", entry)):
            raise UserError(f'{CONTEXT_FILE}:{number}: expected "PATH LINES", with at least 1 line')
        if match[1] in entries:
            raise UserError(f"{CONTEXT_FILE}:{number}: {match[1]} is listed twice")
        entries[match[1]] = range(int(match[2]), int(match[2]) + _MOST_EXTRA + 1)
    return entries


def narrowest(diffs: Sequence[str], old: str, origin: str) -> str:
    """From diffs of one change with ever more context, take the first hunks that are unique."""
    header, *hunks = split_hunks(diffs[0])
    for diff in diffs[1:]:
        narrower, hunks = hunks, []
        for wide in split_hunks(diff)[1:]:
            inside = [hunk for hunk in narrower if old_lines(hunk).start in old_lines(wide)]
            hunks += [wide] if any(is_ambiguous(hunk, old) for hunk in inside) else inside
    for hunk in hunks:
        if is_ambiguous(hunk, old):
            raise UserError(
                f"{origin}:{old_lines(hunk).start}: the context of the hunk is not unique; "
                f"move the change, or give the file more context in {CONTEXT_FILE}"
            )
    return header + "".join(hunks)
