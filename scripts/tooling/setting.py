"""The master form of the patches that declare temp_file_compression and its shared memory.

PostgreSQL 18 declares a setting in guc_tables.c, master in guc_parameters.dat.
The entry for master is derived from the one for 18, so the two cannot drift.
In postgresql.conf.sample master aligns with spaces, so only headings are the same.
In buffile.c it indents the arguments of FileRead() and FileWrite() less deeply.
"""

import re
from dataclasses import replace

from tooling.errors import UserError
from tooling.layout import PROJECT, SHMEM_FOR_MASTER
from tooling.patch import Patch, old_lines, side, split_files, split_hunks

SETTING = "temp_file_compression"
GUC_TABLES = "src/backend/utils/misc/guc_tables.c"
GUC_PARAMETERS = "src/backend/utils/misc/guc_parameters.dat"
SAMPLE = "src/backend/utils/misc/postgresql.conf.sample"
BUFFILE = "src/backend/storage/file/buffile.c"
ONLY_IN_MASTER = (GUC_PARAMETERS, "src/include/storage/subsystemlist.h")
_SHMEM_IN_18 = ("src/backend/storage/ipc/ipci.c", "src/include/storage/ipc.h")

# Entries are in alphabetical order, and this one follows ours.
_NEXT_ENTRY = (
    "{ name => 'temp_file_limit', type => 'int', context => 'PGC_SUSET', "
    "group => 'RESOURCES_DISK',\n"
)
_HEADING = "# - Disk -\n"

# A change to the first arguments of a call, and the line after it.
_IO_CALL = re.compile(r"(?m)^ .* = File(?:Read|Write)\(.*\n((?:[-+].*\n)+ .*\n)")
# On master the variable that takes the result has a name shorter by this much.
_IO_OUTDENT = 10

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
    """The patch as master needs it: unchanged unless it touches one of these."""
    if _SHMEM_IN_18[0] in patch.diffs:
        diffs = {path: diff for path, diff in patch.diffs.items() if path not in _SHMEM_IN_18}
        diffs |= split_files((PROJECT / SHMEM_FOR_MASTER).read_text(), SHMEM_FOR_MASTER)
        return replace(patch, diffs=dict(sorted(diffs.items())))
    hunks = split_hunks(patch.diffs.get(GUC_TABLES, ""))[1:]
    declaration = next((hunk for hunk in hunks if f'{{"{SETTING}",' in side(hunk, "+")), None)
    edits = {}
    if declaration:
        entry = _master_entry(declaration, patch.name)
        edits[GUC_PARAMETERS] = _insertion(3001, "\n", [*entry, "\n"], _NEXT_ENTRY)
        edits[GUC_TABLES] = "".join(hunk for hunk in hunks if hunk is not declaration)
    if declaration and (samples := split_hunks(patch.diffs.get(SAMPLE, ""))[1:]):
        if len(samples) > 1 or side(samples[0], "-"):
            raise UserError(f"{patch.name} may only add the setting's lines to {SAMPLE}")
        lines = f"\n{side(samples[0], '+').strip()}\n".splitlines(keepends=True)
        edits[SAMPLE] = _insertion(176, _HEADING, lines, "\n")
    if _IO_CALL.search(buffile := patch.diffs.get(BUFFILE, "")):
        edits[BUFFILE] = "".join(_outdented(hunk, patch.name) for hunk in split_hunks(buffile)[1:])
    # Without an "index" line: no blob of 18 is what these start from or lead to.
    diffs = {path: diff for path, diff in patch.diffs.items() if path not in edits} | {
        path: f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n{text}"
        for path, text in edits.items()
        if text
    }
    return replace(patch, diffs=dict(sorted(diffs.items())))


def _insertion(near: int, before: str, lines: list[str], after: str) -> str:
    """A hunk that goes between two lines. `near` is only where git starts its search."""
    added = "".join(f"+{line}" for line in lines)
    return f"@@ -{near},2 +{near},{len(lines) + 2} @@\n {before}{added} {after}"


def _outdented(hunk: str, origin: str) -> str:
    """A hunk of buffile.c for master: if it is in one of the calls, without the call's head."""
    if not (call := _IO_CALL.search(hunk)):
        return hunk
    before, after = hunk[: call.start(1)].partition("\n")[2], hunk[call.end() :]
    if side(before + after, "-+"):
        raise UserError(
            f"{origin}: the hunk of {BUFFILE} at line {old_lines(hunk).start} holds more than the "
            "arguments of a call, which master indents differently; move the rest further away"
        )
    body = ""
    for sign, indent, text in re.findall(r"(.)([\t ]*)(.*\n)", call[1]):
        tabs, spaces = divmod(len(indent.expandtabs(4)) - _IO_OUTDENT, 4)
        body += sign + "\t" * tabs + " " * spaces + text
    old, new = (int(n) + before.count("\n") for n in re.findall(r" [-+](\d+)", hunk)[:2])
    removed, added = (side(body, signs).count("\n") for signs in (" -", " +"))
    return f"@@ -{old},{removed} +{new},{added} @@\n{body}"


def _master_entry(hunk: str, origin: str) -> list[str]:
    # Git may show some of the entry's lines as context, since its neighbours have them too.
    match = _ENUM_ENTRY.search(side(hunk, " +"))
    if not match:
        raise UserError(
            f"{origin}: the entry for {SETTING} in {GUC_TABLES} is not in the usual form "
            "of an enum setting, so the entry for master cannot be derived from it"
        )
    added, entry = ("".join(text.split()) for text in (side(hunk, "+"), "{" + match[0] + "},"))
    if side(hunk, "-") or len(added) != len(entry):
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
