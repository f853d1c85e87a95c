"""The list of parts and patches in README.patchset.

A part begins at the patch whose subject stands first under its name. The rest of
the list, and every number, is written from the patches.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from tooling.errors import UserError
from tooling.layout import PATCHES_18
from tooling.patch import Patch, read_series

README = "README.patchset"
FIX = "Fix"
"""The part that mends faults of stock PostgreSQL, and is mailed by itself."""

_PART = r"^    (\w+)\n      \d{4}  (.*)\n(?:      \d{4}  .*\n)*"

Parts = dict[str, Sequence[Patch]]


def read_parts(project: Path, series: Sequence[Patch], through: str | None = None) -> Parts:
    """The patches of each part, up to a given one."""
    subjects = [patch.subject for patch in series]
    starts: dict[str, int] = {}
    for name, subject in re.findall(_PART, (project / README).read_text("utf-8"), re.MULTILINE):
        after = max(starts.values(), default=-1) + 1
        if name in starts:
            raise UserError(f"{README} lists the part {name} twice")
        if subject not in subjects[after:]:
            raise UserError(
                f'{README} has the part {name} begin with "{subject}", but no patch '
                "has that subject, or the parts are out of order; correct its list"
            )
        starts[name] = subjects.index(subject, after)
    if not starts:
        raise UserError(f"{README} lists no parts")

    bounds = [0, *list(starts.values())[1:], len(series)]
    parts: Parts = {}
    for name, start, end in zip(starts, bounds, bounds[1:]):
        parts[name] = series[start:end]
        if through is not None and through.lower() == name.lower():
            return parts
    if through is not None:
        raise UserError(f'there is no part "{through}"; the parts are {", ".join(parts)}')
    return parts


def parts_of_form(project: Path, form: str, through: str | None = None) -> Parts:
    """The same for patches/ or patches/18/. Master's form lacks the parts for 18 alone."""
    own = {patch.name: patch for patch in read_series(project / form)}
    parts = read_parts(project, read_series(project / PATCHES_18), through)
    kept = {part: [own[p.name] for p in each if p.name in own] for part, each in parts.items()}
    return {part: patches for part, patches in kept.items() if patches}


def updated_readme(project: Path, series: Sequence[Patch]) -> str:
    """README.patchset, with its list made anew."""
    text = (project / README).read_text("utf-8")
    listing = "".join(
        f"    {name}\n" + "".join(f"      {patch.name[:4]}  {patch.subject}\n" for patch in patches)
        for name, patches in read_parts(project, series).items()
    )
    return re.sub(f"(?:{_PART})+", lambda _: listing, text, count=1, flags=re.MULTILINE)
