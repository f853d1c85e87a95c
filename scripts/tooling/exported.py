"""The files of the project that are derived from the series for 18.

They are patches/18/, patches/*.patch, a copy of each file that the series adds,
and the list in README.patchset.
"""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tooling.contents import README, updated_readme
from tooling.errors import UserError
from tooling.layout import MIRRORS, PATCHES_18, PATCHES_MASTER
from tooling.patch import Patch, apply_patches, read_patches
from tooling.process import decode, encode
from tooling.setting import master_form

REGULAR, EXECUTABLE, LINK = 0o644, 0o755, stat.S_IFLNK


class Entry(NamedTuple):
    """A file's mode and content. The content of a link is its target."""

    mode: int
    content: str


def added_files(series: Sequence[Patch]) -> dict[str, Entry]:
    """The files that the series adds, as they are after its last patch."""
    added = [path for patch in series for path in patch.added]
    with TemporaryDirectory() as scratch:
        apply_patches(series, Path(scratch), added, "the files that the series adds")
        entries = _read(Path(scratch), ["."])
    if stray := next((path for path in entries if not _is_mirrored(path)), None):
        raise UserError(f"the series adds {stray}, which is outside {', '.join(MIRRORS)}")
    return entries


def _compare(project: Path, series: Sequence[Patch]) -> tuple[dict[str, Entry], dict[str, Entry]]:
    """What the project must hold for this series, and what it does hold, by path."""
    wanted = added_files(series)
    for earlier, patch in zip([None, *series], series):
        wanted[f"{PATCHES_18}/{patch.name}"] = Entry(REGULAR, patch.render())
        if patch.only_18:
            continue
        if earlier and earlier.only_18:
            raise UserError(
                f"{earlier.name} is for 18 alone, but {patch.name} follows it and is not; "
                'patches with the trailer "Branch: 18" must come last'
            )
        wanted[f"{PATCHES_MASTER}/{patch.name}"] = Entry(REGULAR, master_form(patch).render())
        if master_form(patch) == patch:
            wanted[f"{PATCHES_18}/{patch.name}"] = Entry(LINK, f"../{patch.name}")
    found = _read(project, MIRRORS) | _read(project, [PATCHES_MASTER, PATCHES_18], "*.patch")
    wanted[README] = Entry(REGULAR, updated_readme(project, series))
    found[README] = Entry(REGULAR, (project / README).read_text("utf-8"))
    return wanted, found


def differences(project: Path, series: Sequence[Patch]) -> list[str]:
    """How the project departs from what the series calls for, a line for each file."""
    wanted, found = _compare(project, series)
    return sorted(
        [f"{path} is missing" for path in wanted.keys() - found.keys()]
        + [f"{path} is not part of the series" for path in found.keys() - wanted.keys()]
        + [
            f"{path} is not a link to {entry.content}" if entry.mode == LINK else f"{path} differs"
            for path, entry in wanted.items()
            if found.get(path, entry) != entry
        ]
    )


def write(project: Path, series: Sequence[Patch]) -> list[str]:
    """Bring the project in line with the series; return the paths that changed."""
    wanted, found = _compare(project, series)
    changed = sorted(p for p in wanted.keys() | found.keys() if wanted.get(p) != found.get(p))

    previous = added_files(read_patches(project / PATCHES_18))
    edited = [p for p in changed if _is_mirrored(p) and p in found and found[p] != previous.get(p)]
    if edited:
        advice = "move them there, then delete these files"
        raise UserError(f"export would overwrite changes outside the work tree; {advice}", edited)

    for name in found.keys() & changed:
        (project / name).unlink()
        with suppress(OSError):  # Only empty directories go.
            os.removedirs((project / name).parent)
    for name in wanted.keys() & changed:
        _create(project / name, wanted[name])
    return changed


def _is_mirrored(path: str) -> bool:
    return any(path.startswith(f"{mirror}/") for mirror in MIRRORS)


def _read(root: Path, directories: Sequence[str], pattern: str = "**/*") -> dict[str, Entry]:
    entries = {}
    for path in (path for directory in directories for path in (root / directory).glob(pattern)):
        name = path.relative_to(root).as_posix()
        if path.is_symlink():
            entries[name] = Entry(LINK, os.readlink(path))
        elif path.is_file():
            mode = EXECUTABLE if path.stat().st_mode & stat.S_IXUSR else REGULAR
            entries[name] = Entry(mode, decode(path.read_bytes()))
    return entries


def _create(path: Path, entry: Entry) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if entry.mode == LINK:
        path.symlink_to(entry.content)
    else:
        path.write_bytes(encode(entry.content))
        path.chmod(entry.mode)
