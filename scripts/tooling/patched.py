"""Keeping a patched copy of a pristine tree up to date, touching only what changes."""

import filecmp
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from tooling.errors import warn
from tooling.patch import Patch, apply_patches, touched
from tooling.source import copy_file, tree_version

# Holds a digest of the patches; its mtime is the moment the copy was last updated.
_STAMP = ".series-stamp"


def is_current(patches: Sequence[Patch], target: Path) -> bool:
    """Was the target made from these very patches?"""
    stamp = target / _STAMP
    return stamp.exists() and stamp.read_text() == _digest(patches)


def update(pristine: Path, patches: Sequence[Patch], target: Path) -> None:
    """Make `target` the pristine tree with the patches. If one fails, nothing changes."""
    files, names = _files(pristine), touched(patches)
    with TemporaryDirectory() as scratch:
        overlay = Path(scratch)
        for name in files.keys() & names:
            copy_file(files.pop(name), overlay / name)
        apply_patches(patches, overlay, names, f"PostgreSQL {tree_version(pristine).text}")
        _synchronise(files | _files(overlay), target)
    (target / _STAMP).write_text(_digest(patches))


def _synchronise(wanted: Mapping[str, Path], target: Path) -> None:
    present = _files(target)
    stamp = present.pop(_STAMP, None)
    stale = {
        name: path
        for name, path in present.items()
        if name not in wanted or not _is_same(wanted[name], path)
    }
    if stamp is not None:
        updated = stamp.stat().st_mtime_ns
        _rescue({n: p for n, p in stale.items() if p.stat().st_mtime_ns > updated}, target)
    for path in stale.values():
        path.unlink()
    for name, path in wanted.items():
        if name in stale or name not in present:
            copy_file(path, target / name)


def _rescue(edited: Mapping[str, Path], target: Path) -> None:
    if not edited:
        return
    refuge = Path(mkdtemp(dir=target.parent, prefix="edited-"))
    for name, path in edited.items():
        copy_file(path, refuge / name)
    warn(f"files edited in {target} are replaced; see {refuge}")


def _is_same(first: Path, second: Path) -> bool:
    same_mode = not (first.stat().st_mode ^ second.stat().st_mode) & 0o100
    return same_mode and filecmp.cmp(first, second, shallow=False)


def _files(tree: Path) -> dict[str, Path]:
    return {p.relative_to(tree).as_posix(): p for p in tree.rglob("*") if p.is_file()}


def _digest(patches: Sequence[Patch]) -> str:
    return hashlib.sha256(ascii([patch.diffs for patch in patches]).encode()).hexdigest()
