"""The files of the project that are derived from the series for 18.

They are patches/18/, patches/*.patch, and a copy of each file that the series adds.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tooling.errors import UserError
from tooling.layout import MIRRORS, PATCHES_18, PATCHES_MASTER
from tooling.patch import Patch, read_patches
from tooling.process import decode, encode
from tooling.setting import master_form

# Git's names for the kinds of file.
REGULAR, EXECUTABLE, LINK = "100644", "100755", "120000"


@dataclass(frozen=True)
class Entry:
    """A file's mode and content. The content of a link is its target."""

    mode: str
    content: str


def added_files(series: Sequence[Patch]) -> dict[str, Entry]:
    """The files that the series adds, as they are after its last patch."""
    modes: dict[str, str] = {}
    contents: dict[str, list[str]] = {}
    for patch in series:
        for diff in patch.files:
            if mode := diff.field("new file mode"):
                modes[diff.path], contents[diff.path] = mode, []
            if diff.path not in contents:
                continue
            modes[diff.path] = diff.field("new mode") or modes[diff.path]
            lines = contents[diff.path]
            for hunk in reversed(diff.hunks):
                span = slice(hunk.offset, hunk.offset + len(hunk.old))
                if lines[span] != hunk.old:
                    raise UserError(f"{patch.name} does not apply to {diff.path}")
                lines[span] = hunk.new
            if diff.field("deleted file mode"):
                del contents[diff.path]
    return {path: Entry(modes[path], "".join(lines)) for path, lines in contents.items()}


def derive(series: Sequence[Patch]) -> dict[str, Entry]:
    """What the project must hold for this series, by path."""
    entries = added_files(series)
    for path in entries:
        if not _is_mirrored(path):
            raise UserError(f"the series adds {path}, which is outside {', '.join(MIRRORS)}")
    for patch in series:
        for_master = master_form(patch)
        entries[f"{PATCHES_MASTER}/{patch.name}"] = Entry(REGULAR, for_master.render())
        entries[f"{PATCHES_18}/{patch.name}"] = (
            Entry(LINK, f"../{patch.name}")
            if for_master == patch
            else Entry(REGULAR, patch.render())
        )
    return entries


def differences(project: Path, series: Sequence[Patch]) -> list[str]:
    """How the project departs from what the series calls for, a line for each file."""
    wanted, found = derive(series), _read(project)
    problems = []
    for path in sorted(wanted.keys() | found.keys()):
        if path not in found:
            problems.append(f"{path} is missing")
        elif path not in wanted:
            problems.append(f"{path} is not part of the series")
        elif wanted[path].mode == LINK and found[path] != wanted[path]:
            problems.append(f"{path} is not a link to {wanted[path].content}")
        elif found[path] != wanted[path]:
            problems.append(f"{path} differs")
    return problems


def write(project: Path, series: Sequence[Patch]) -> list[str]:
    """Bring the project in line with the series; return the paths that changed."""
    wanted, found = derive(series), _read(project)
    changed = sorted(p for p in wanted.keys() | found.keys() if wanted.get(p) != found.get(p))

    previous = added_files(read_patches(project / PATCHES_18))
    edited = [p for p in changed if _is_mirrored(p) and p in found and found[p] != previous.get(p)]
    if edited:
        raise UserError(
            "export would overwrite changes made outside the work tree; "
            "move them there, then delete these files:\n  " + "\n  ".join(edited)
        )

    for name in changed:
        if name in found:
            _remove(project, name)
    for name in changed:
        if name in wanted:
            _create(project / name, wanted[name])
    return changed


def _is_mirrored(path: str) -> bool:
    return any(path.startswith(f"{mirror}/") for mirror in MIRRORS)


def _read(project: Path) -> dict[str, Entry]:
    paths = [p for name in (PATCHES_MASTER, PATCHES_18) for p in (project / name).glob("*.patch")]
    paths += [path for name in MIRRORS for path in (project / name).rglob("*")]
    entries = {}
    for path in paths:
        name = path.relative_to(project).as_posix()
        if path.is_symlink():
            entries[name] = Entry(LINK, os.readlink(path))
        elif path.is_file():
            mode = EXECUTABLE if path.stat().st_mode & stat.S_IXUSR else REGULAR
            entries[name] = Entry(mode, decode(path.read_bytes()))
    return entries


def _remove(project: Path, name: str) -> None:
    path = project / name
    path.unlink()
    while path.parent != project and not any(path.parent.iterdir()):
        path = path.parent
        path.rmdir()


def _create(path: Path, entry: Entry) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if entry.mode == LINK:
        path.symlink_to(entry.content)
    else:
        path.write_bytes(encode(entry.content))
        path.chmod(0o755 if entry.mode == EXECUTABLE else 0o644)
