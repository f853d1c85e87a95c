"""The master form of the patch that declares temp_file_compression.

PostgreSQL 18 declares a setting in guc_tables.c, master in guc_parameters.dat.
The entry for master is derived from the one for 18, so the two cannot drift.
"""

from __future__ import annotations

import re
from dataclasses import replace

from tooling.errors import UserError
from tooling.patch import FileDiff, Hunk, Patch

SETTING = "temp_file_compression"
GUC_TABLES = "src/backend/utils/misc/guc_tables.c"
GUC_PARAMETERS = "src/backend/utils/misc/guc_parameters.dat"

# Entries are in alphabetical order, and this one follows ours.
_NEXT_ENTRY = (
    "{ name => 'temp_file_limit', type => 'int', context => 'PGC_SUSET', "
    "group => 'RESOURCES_DISK',\n"
)
# Only where git starts its search. Zero would tie the hunk to the start of the file.
_APPROXIMATE_OFFSET = 3000

_STRING = r'(?:[^"\\]|\\.)*'
_ENUM_ENTRY = re.compile(
    rf"""
    \{{"{SETTING}", \s* (?P<context>\w+), \s* (?P<group>\w+), \s*
        gettext_noop\("(?P<short_desc>{_STRING})"\), \s*
        (?: NULL | gettext_noop\("(?P<long_desc>{_STRING})"\) )
        (?: , \s* (?P<flags>\w+ (?:\s*\|\s*\w+)* ) )? \s*
    \}}, \s*
    &(?P<variable>\w+), \s* (?P<boot_val>\w+), \s* (?P<options>\w+), \s*
    (?P<check_hook>\w+), \s* (?P<assign_hook>\w+), \s* (?P<show_hook>\w+)
    """,
    re.VERBOSE,
)


def master_form(patch: Patch) -> Patch:
    """The patch as master needs it: unchanged unless it declares the setting."""
    tables = next((diff for diff in patch.files if diff.path == GUC_TABLES), None)
    if tables is None:
        return patch
    declaration = next((hunk for hunk in tables.hunks if _declares_setting(hunk)), None)
    if declaration is None:
        return patch

    entry = [*_master_entry(declaration, patch.name), "\n"]
    lines = (" \n", *("+" + line for line in entry), " " + _NEXT_ENTRY)
    files = [diff for diff in patch.files if diff is not tables]
    files.append(_edit(GUC_PARAMETERS, (Hunk(_APPROXIMATE_OFFSET, "", lines),)))
    if common := tuple(hunk for hunk in tables.hunks if hunk is not declaration):
        files.append(_edit(GUC_TABLES, common))
    return replace(patch, files=tuple(sorted(files, key=lambda diff: diff.path)))


def _declares_setting(hunk: Hunk) -> bool:
    return any(f'{{"{SETTING}",' in line for line in hunk.select("+"))


def _edit(path: str, hunks: tuple[Hunk, ...]) -> FileDiff:
    """A diff without an "index" line: no blob of 18 is what it starts from or leads to."""
    return FileDiff(path, (f"--- a/{path}\n", f"+++ b/{path}\n"), hunks)


def _master_entry(hunk: Hunk, origin: str) -> list[str]:
    # Git may show some of the entry's lines as context, since its neighbours have them too.
    match = _ENUM_ENTRY.search("".join(hunk.new))
    if not match:
        raise UserError(
            f"{origin}: the entry for {SETTING} in {GUC_TABLES} is not in the usual form "
            "of an enum setting, so the entry for master cannot be derived from it"
        )
    added = "".join(hunk.select("+"))
    if hunk.select("-") or _visible_length(added) != _visible_length("{" + match[0] + "},"):
        raise UserError(
            f"{origin}: the hunk that declares {SETTING} in {GUC_TABLES} holds other changes, "
            "which master would lose; move them further from the entry"
        )

    fields = {
        name: " ".join(value.split()).replace('\\"', '"').replace("'", "\\'")
        for name, value in match.groupdict().items()
        if value not in (None, "NULL")
    }
    context, group = fields.pop("context"), fields.pop("group")
    return [
        f"{{ name => '{SETTING}', type => 'enum', context => '{context}', group => '{group}',\n",
        *(f"  {name} => '{value}',\n" for name, value in fields.items()),
        "},\n",
    ]


def _visible_length(text: str) -> int:
    return len("".join(text.split()))
