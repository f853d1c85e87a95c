"""Keeping a patched copy of a pristine tree up to date, touching only what changes."""

import filecmp
import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from tooling.errors import warn
from tooling.patch import Patch, apply_patches, touched
from tooling.source import copy_files, files, tree_version

# Holds a digest of the patches; its mtime is the moment the copy was last updated.
_STAMP = ".series-stamp"


def is_current(patches: Sequence[Patch], target: Path) -> bool:
    """Was the target made from these very patches?"""
    stamp = target / _STAMP
    return stamp.exists() and stamp.read_text() == _digest(patches)


def update(pristine: Path, patches: Sequence[Patch], target: Path) -> None:
    """Make `target` the pristine tree with the patches. If one fails, nothing changes."""
    names, stamp = set(touched(patches)), target / _STAMP
    with TemporaryDirectory() as scratch:
        overlay = Path(scratch)
        copy_files(pristine, names, overlay)
        apply_patches(patches, overlay, names, f"PostgreSQL {tree_version(pristine).text}")
        wanted = dict.fromkeys(set(files(pristine)) - names, pristine)
        wanted |= dict.fromkeys(files(overlay), overlay)
        present = set(files(target)) - {_STAMP}
        same = {n for n in present & wanted.keys() if _is_same(wanted[n] / n, target / n)}
        updated = stamp.stat().st_mtime if stamp.exists() else math.inf
        if edited := [n for n in present - same if (target / n).stat().st_mtime > updated]:
            refuge = Path(mkdtemp(dir=target.parent, prefix="edited-"))
            copy_files(target, edited, refuge)
            warn(f"files edited in {target} are replaced; see {refuge}")
        for name in present - same:
            (target / name).unlink()
        for name in wanted.keys() - same:
            copy_files(wanted[name], [name], target)
    stamp.write_text(_digest(patches))


def _is_same(first: Path, second: Path) -> bool:
    same_mode = not (first.stat().st_mode ^ second.stat().st_mode) & 0o100
    return same_mode and filecmp.cmp(first, second, shallow=False)


def _digest(patches: Sequence[Patch]) -> str:
    return hashlib.sha256(ascii([patch.diffs for patch in patches]).encode()).hexdigest()
